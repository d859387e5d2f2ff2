"""Rewrites that make a plan faster on the ordinary kernels, for sessions that have Grappler turned off."""

from collections import Counter

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.private_api import XLA_COMPILE_ATTRIBUTE

# A layer is a product, and then perhaps its bias and its activation.
Layers = list[list[tf.Operation]]
Pairs = list[tuple[tf.Operation, tf.Operation]]

_PRODUCTS = ("MatMul", "Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")


def layers_of(subgraph: Subgraph, products: list[tf.Operation], activations: tuple[str, ...]) -> Layers:
    """Each product, followed by its bias and then its activation as far as nothing else uses the values between."""
    uses = Counter(item.name for item in [*subgraph.results, *(item for op in subgraph.ops for item in op.inputs)])
    fed = {tensor.name for tensor in subgraph.inputs}
    first_input_of = {op.inputs[0].name: op for op in subgraph.ops if op.inputs}
    layers = [[op] for op in products]
    for layer in layers:
        for types in ("BiasAdd",), activations:
            name = layer[-1].outputs[0].name
            user = first_input_of.get(name)
            if user is None or user.type not in types or uses[name] != 1 or name in fed:
                break
            layer.append(user)
    return layers


def unused_products(subgraph: Subgraph) -> list[tf.Operation]:
    """The products that are only waited for.

    An optimizer has the gradient of a kernel wait for that of the layer's input, even if that is the observation.
    """
    used = {item.name for item in [*subgraph.results, *(item for op in subgraph.ops for item in op.inputs)]}
    return [op for op in subgraph.ops if op.type in _PRODUCTS and not {op.name, op.outputs[0].name} & used]


def skip_products(ops: list[tf.Operation], definition: tf.GraphDef) -> None:
    """Turn each of these products into an identity of its inputs, which keeps the order of the other ops."""
    nodes = {node.name: node for node in definition.node}
    for op in ops:
        node = nodes[op.name]
        node.op = "IdentityN"
        node.ClearField("attr")
        node.attr["T"].list.type.extend(tensor.dtype.base_dtype.as_datatype_enum for tensor in op.inputs)


def casts_of_transposed_bytes(subgraph: Subgraph, config: tf.ConfigProto) -> Pairs:
    """Each transpose of frames of bytes with the cast that follows it, which XLA makes one pass of.

    TensorFlow transposes bytes one at a time, which takes a twentieth of a small CNN's update.
    """
    # The single-threaded executor lacks the switch between a compiled cluster and the ordinary kernels.
    if config.experimental.executor_type:
        return []
    inside = set(subgraph.ops)
    casts = [op for op in subgraph.ops if op.type == "Cast" and op.inputs[0].dtype == tf.uint8]
    pairs = [(cast.inputs[0].op, cast) for cast in casts]
    return [(op, cast) for op, cast in pairs if op.type == "Transpose" and op in inside]


def cluster(pairs: Pairs, definition: tf.GraphDef) -> None:
    """Mark each pair for XLA, which compiles it for the batch sizes that recur. Neither op rounds."""
    names = {op.name for pair in pairs for op in pair}
    for node in definition.node:
        if node.name in names:
            node.attr[XLA_COMPILE_ATTRIBUTE].b = True

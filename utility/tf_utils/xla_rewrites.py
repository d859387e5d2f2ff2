"""Changes that a copied graph needs before XLA compiles it."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from utility.tf_utils.private_api import COLOCATION_ATTRIBUTE, LOWERING_ATTRIBUTE, XLA_BARRIER_OP

_SUFFIX = "_for_xla"


def function_references(node: tf.NodeDef) -> Iterator[Any]:
    for attribute in node.attr.values():
        if attribute.HasField("func"):
            yield attribute.func
        elif attribute.HasField("list"):
            yield from attribute.list.func


def adapt_to_xla(definition: tf.GraphDef, ops: Sequence[tf.Operation]) -> None:
    """`ops` are the originals of the first nodes of `definition`."""
    _keep_control_flow_whole(definition)
    if not tf.config.get_visible_devices("GPU"):
        for op, node in list(zip(ops, definition.node, strict=False)):
            if op.type == "MatMul" and op.get_attr("transpose_a") and not op.get_attr("transpose_b"):
                rows, columns = op.outputs[0].shape.as_list()
                _transpose_beforehand(node, definition, right_is_narrower=(columns or 0) < (rows or 0))


def _keep_control_flow_whole(definition: tf.GraphDef) -> None:
    """The changed functions need new names, as the graph still has the old ones."""
    nodes = list(definition.node)
    for function in definition.library.function:
        function.signature.name += _SUFFIX
        nodes += function.node_def
    for node in nodes:
        node.device = ""  # the loop runs where the variables are, and Grappler fuses placed ops into ones XLA lacks
        node.attr.pop(LOWERING_ATTRIBUTE, None)
        node.attr.pop(COLOCATION_ATTRIBUTE, None)
        for reference in function_references(node):
            reference.name += _SUFFIX


def _transpose_beforehand(product: tf.NodeDef, definition: tf.GraphDef, right_is_narrower: bool) -> None:
    """Every kernel's gradient is a product aᵀb, which misses XLA's fast CPU routine. So transpose a, or take (bᵀa)ᵀ."""
    dtype = product.attr["T"].type

    def add(op: str, *inputs: str) -> Any:
        return definition.node.add(name=f"{product.name}/{op}_{len(definition.node)}", op=op, input=inputs)

    def typed(op: str, *inputs: str) -> str:
        node = add(op, *inputs)
        node.attr["T"].type = dtype
        return node.name

    def constant(values: list[int]) -> str:
        node = add("Const")
        node.attr["dtype"].type = tf.int32.as_datatype_enum
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values))
        return node.name

    def pinned(matrix: str) -> str:
        """XLA folds a transpose into the product, or into a layout, unless the matrix passes a barrier as a vector."""
        barrier = add(XLA_BARRIER_OP, typed("Reshape", matrix, constant([-1])))
        barrier.attr["T"].list.type.append(dtype)
        return typed("Reshape", barrier.name, typed("Shape", matrix))

    left, right, *waits = product.input
    if right_is_narrower:
        left, right = right, left
    result = typed("MatMul", pinned(typed("Transpose", left, constant([1, 0]))), right)
    if right_is_narrower:
        result = typed("Transpose", pinned(result), constant([1, 0]))
    product.op, product.input[:] = "Identity", [result, *waits]
    product.ClearField("attr")
    product.attr["T"].type = dtype

"""Changes that a copied graph needs before XLA compiles it."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import function_references
from basic_model.execution.xla_products import faster_product, is_real_product
from basic_model.graph.private_api import COLOCATION_ATTRIBUTE, LOWERING_ATTRIBUTE

_SUFFIX = "_for_xla"


def adapt_to_xla(definition: tf.GraphDef, ops: Sequence[tf.Operation], has_threads: bool) -> None:
    """`ops` are the originals of the first nodes of `definition`. `has_threads`: whether an op may use several."""
    _keep_control_flow_whole(definition)
    if not tf.config.get_visible_devices("GPU"):
        for op, node in list(zip(ops, definition.node, strict=False)):
            if is_real_product(op):
                _rewrite_product(op, node, definition, has_threads)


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


def _rewrite_product(op: tf.Operation, node: tf.NodeDef, definition: tf.GraphDef, has_threads: bool) -> None:
    """The new ops are built in a graph of their own, whose placeholders then become the node's inputs."""
    with tf.Graph().as_default() as scratch, tf.name_scope(f"{op.name}/for_xla/"):
        left, right = (tf.placeholder(item.dtype, item.shape) for item in op.inputs)
        result = faster_product(op, left, right, has_threads)
    if result is not None:
        added = list(scratch.as_graph_def().node)
        for placeholder, source in zip(added[:2], node.input, strict=False):
            _make_identity(placeholder, [source], result.dtype)
        definition.node.extend(added)
        _make_identity(node, [result.name, *node.input[2:]], result.dtype)


def _make_identity(node: tf.NodeDef, inputs: list[str], dtype: tf.DType) -> None:
    node.op, node.input[:] = "Identity", inputs
    node.ClearField("attr")
    node.attr["T"].type = dtype.as_datatype_enum

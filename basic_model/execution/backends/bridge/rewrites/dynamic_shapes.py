"""Refuses shapes that depend on the data.

XLA would pad them to a bound, where many ops see the padding, or else compile again for each new value of the data.
"""

from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.node_defs import data_inputs, input_names, node_name

# The arguments that XLA must know while compiling, by the names that TensorFlow's ops give them.
_SHAPING = """
    shape dims dim axis dimension reduction_indices perm multiples paddings shift depth k num_segments s0 s1
    start limit delta begin end strides size size_splits split_dim concat_dim num_rows num_cols padding_value alg
    num_elements max_num_elements element_shape input_sizes filter_sizes orig_input_shape
"""
_SHAPING_ARGUMENTS = frozenset(_SHAPING.split())
_CONDS = ("If", "StatelessIf", "Case", "StatelessCase")
# The ops whose shaping arguments aren't those above.
_EXCEPTIONS: dict[str, set[str]] = {
    "DynamicStitch": {"indices"},
    "InvertPermutation": {"x"},
    "ListDiff": {"x", "y"},
    # Its `delta` is the gradient.
    "ResourceApplyGradientDescent": set(),
    # `subscripts.py` deals with the other arguments of these two.
    "StridedSlice": {"strides"},
    "StridedSliceGrad": {"shape", "strides"},
}
# TensorFlow's optimizers sum the gradients of equal ids. XLA gets that right, as the sums only go into a scatter.
_AFTER_UNIQUE = frozenset(
    ["Shape", "StridedSlice", "UnsortedSegmentSum", "Mul", "Neg", "Cast", "Identity", "ResourceScatterAdd"]
)


def rewrite(node: Node) -> None:
    if node.type == "Unique" and not _only_merges_gradients(node):
        raise DeclinedError(f"the shape of its {node} depends on the data, which XLA doesn't follow")
    if node.type in _CONDS:
        node.require(partial(_have_fixed_shapes, node), "branches of different shapes", with_outputs=True)
    shaping = _EXCEPTIONS.get(node.type, _SHAPING_ARGUMENTS)
    for name, is_fixed in zip(input_names(node.definition), node.is_fixed, strict=False):
        if name in shaping and not is_fixed:
            raise DeclinedError(f"the `{name}` of its {node} depends on the data, which XLA doesn't follow")


def _have_fixed_shapes(cond: Node, *tensors: tf.Tensor) -> tf.Tensor | None:
    """Whether each output of a cond has one shape in all branches. None if the graph already says so.

    XLA pads the smaller branch to the larger, and takes the padded shape where it needs a constant one.
    """
    declared = dict(enumerate(cond.attribute("output_shapes").list.shape))
    shapes = [
        tf.shape(output)
        for index, output in enumerate(tensors[len(cond.is_fixed) :])
        if output.dtype not in (tf.resource, tf.variant) and not tf.TensorShape(declared.get(index)).is_fully_defined()
    ]
    unpadded = [tf.equal(shape, tf.broadcast_dynamic_shape(shape, [1])) for shape in shapes]
    return tf.concat(unpadded, 0) if unpadded else None


def _only_merges_gradients(unique: Node) -> bool:
    """Whether all results of a `Unique` op end in a scatter, by way of a few ops that are known to be right."""
    reached, unused = {unique.definition.name}, {unique.definition.name}
    for node in unique.body.nodes:
        sources = set(map(node_name, data_inputs(node)))
        if sources & reached:
            if node.op not in _AFTER_UNIQUE:
                return False
            reached.add(node.name)
            unused = (unused - sources) | ({node.name} if node.op != "ResourceScatterAdd" else set())
    return not unused and not any(node_name(name) in reached for name in unique.body.results)

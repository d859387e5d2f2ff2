"""Ops that XLA compiles for a CPU, or simplifies, in a way that loses NaN or an infinity."""

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.node_defs import output_types
from basic_model.graph.private_api import xla_barrier


def extremes(node: Node) -> None:
    """Keep NaN in maxima and minima, which XLA drops. Its own switch for that would affect the whole process."""
    if node.type not in ("Maximum", "Minimum", "Relu", "Relu6", "Max", "Min") or not node.dtype.is_floating:
        return
    match node.type:
        case "Maximum":
            node.replace(lambda x, y: tf.where_v2((x > y) | tf.is_nan(x), x, y))
        case "Minimum":
            node.replace(lambda x, y: tf.where_v2((x < y) | tf.is_nan(x), x, y))
        case "Relu":
            node.replace(_relu)
        case "Relu6":
            node.replace(lambda x: tf.where_v2(x > 6, tf.constant(6, x.dtype), _relu(x)))
        case "Max" | "Min":
            node.replace(lambda x, axes: _reduced(node, x, axes))


def _relu(x: tf.Tensor) -> tf.Tensor:
    return tf.where_v2(x <= 0, tf.constant(0, x.dtype), x)


def _reduced(node: Node, x: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    keeps = node.attribute("keep_dims").b
    extreme = (tf.reduce_max if node.type == "Max" else tf.reduce_min)(x, axes, keeps)
    return tf.where_v2(tf.reduce_any(tf.is_nan(x), axes, keeps), tf.constant(np.nan, x.dtype), extreme)


def logarithms(node: Node) -> None:
    """Keep XLA from simplifying `log(a ** b)` and `log(exp(a))`, which would lose a NaN or an overflow."""
    if node.type == "Log" and not node.is_fixed[0]:
        node.replace(lambda x: tf.log(xla_barrier(x)))


def masks(node: Node) -> None:
    """Keep the NaN of 0 × NaN or infinity, which XLA loses by turning `cast(mask) * x` into a choice."""
    if node.type == "Cast" and node.dtype == tf.bool and (dtype := output_types(node.definition)[0]).is_floating:
        node.replace(lambda mask: tf.where_v2(mask, tf.constant(1, dtype), tf.constant(0, dtype)))

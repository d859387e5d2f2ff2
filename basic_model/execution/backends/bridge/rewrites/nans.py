"""Ops whose HLO treats NaN or an infinity differently from their kernels."""

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.backends.interface import DeclinedError

_SELU_SCALE = 1.0507009873554805
_SELU_SCALE_ALPHA = 1.7580993408473768


def gradients(node: Node) -> None:
    """Give gradient ops the special cases that their kernels have, and XLA's versions lack."""
    match node.type:
        # A gradient of 0 stays so where the slope is infinite.
        case "SqrtGrad" | "RsqrtGrad" | "ReciprocalGrad":
            op = getattr(tf.raw_ops, node.type)
            node.replace(lambda y, dy: tf.where_v2(tf.equal(dy, 0), dy, op(y=y, dy=dy)))
        case "ReluGrad" if node.dtype.is_floating:
            node.replace(lambda dy, x: _masked(dy, x > 0))
        case "Relu6Grad" if node.dtype.is_floating:
            node.replace(lambda dy, x: _masked(dy, (x > 0) & (x < 6)))
        # NaN counts as positive.
        case "EluGrad":
            node.replace(lambda dy, y: tf.where_v2(y < 0, (y + 1) * dy, dy))
        # 0 counts as positive.
        case "SeluGrad":
            node.replace(lambda dy, y: tf.where_v2(y >= 0, _SELU_SCALE * dy, (y + _SELU_SCALE_ALPHA) * dy))


def orders(node: Node) -> None:
    """Have the ops that rank values, such as `top_k` and `argmax`, rank them as their kernels do."""
    if node.type == "TopKV2" and not node.attribute("sorted").b:
        raise DeclinedError(f"its {node} isn't sorted, and XLA would give another order")
    if node.type == "TopKV2" and node.dtype.is_floating:
        node.require(lambda x, _: _has_one_order(x), "NaN, or zeros of both signs")
    if node.type in ("ArgMax", "ArgMin") and node.dtype.is_floating:
        node.replace(lambda x, axis: _position(node, x, axis))


def _masked(gradient: tf.Tensor, passes: tf.Tensor) -> tf.Tensor:
    """The gradient where it `passes`, and elsewhere 0 times the gradient, which is NaN for an infinity.

    The kernels multiply by 0. Grappler and XLA would both simplify such a product, so this subtracts.
    """
    return tf.where_v2(passes, gradient, gradient - gradient)


def _position(node: Node, x: tf.Tensor, axis: tf.Tensor) -> tf.Tensor:
    """`argmax` or `argmin`, with NaN treated as the kernels treat it.

    They start at entry 0 with the worst finite value, and move on only to a better one, so never to NaN.
    """
    output_type = tf.as_dtype(node.attribute("output_type").type)
    if node.type == "ArgMax":
        return tf.argmax(tf.where_v2(x > x.dtype.min, x, x.dtype.min), axis, output_type=output_type)
    return tf.argmin(tf.where_v2(x < x.dtype.max, x, x.dtype.max), axis, output_type=output_type)


def _has_one_order(x: tf.Tensor) -> tf.Tensor:
    """Whether each row has neither NaN nor zeros of both signs. XLA sorts by the bits, so -0 comes before 0."""
    is_zero = tf.equal(x, 0)
    has_sign = tf.bitcast(x, tf.as_dtype(f"int{8 * x.dtype.size}")) < 0
    has_both = tf.reduce_any(is_zero & has_sign, -1) & tf.reduce_any(is_zero & ~has_sign, -1)
    return ~(has_both | tf.reduce_any(tf.is_nan(x), -1))

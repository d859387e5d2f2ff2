"""Values outside an op's domain, where the ordinary kernels raise or make a choice of their own."""

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.node_defs import output_types
from basic_model.graph.private_api import uses_onednn

_PHILOX = 1
# XLA looks at only six bits of an integer exponent.
_INTEGER_EXPONENTS = 64


def check_divisor(node: Node) -> None:
    if node.type in ("Div", "FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod") and node.dtype.is_integer:
        node.require(lambda _, divisor: tf.not_equal(divisor, 0), "an integer division by zero")


def rewrite(node: Node) -> None:
    check_divisor(node)
    match node.type:
        case "Pow" if node.dtype.is_integer:
            node.require(lambda _, y: (y >= 0) & (y < _INTEGER_EXPONENTS), "a negative or large integer exponent")
        case "LeftShift" | "RightShift":
            node.require(lambda x, y: (y >= 0) & (y < 8 * x.dtype.size), "a shift out of range")
        case "Cast" if node.dtype.is_floating and (target := output_types(node.definition)[0]).is_integer:
            node.require(lambda x: _fits(x, target), f"a value that isn't within {target.name}")
        case "StatelessRandomUniformFullIntV2":
            node.require(lambda *inputs: tf.equal(inputs[-1], _PHILOX), "another algorithm than Philox")
        # A label of 0 times a logit of -inf is NaN in the kernel only.
        case "SoftmaxCrossEntropyWithLogits":
            node.require(_are_finite, "NaN or an infinity")
        # Its gradient is never compiled, as XLA picks another of two equal entries.
        case "MaxPool":
            node.require(_are_finite, "NaN or an infinity")
        # The kernel gives NaN for an infinity.
        case "Erf" if node.dtype == tf.float64:
            node.require(_are_finite, "NaN or an infinity")
        # oneDNN's kernel makes only a part of such a row NaN.
        case "Softmax" if node.dtype == tf.float32 and uses_onednn():
            node.require(lambda _, shares: ~tf.is_nan(shares), "NaN or an infinity", with_outputs=True)
        case "ResourceApplyRMSProp" | "ResourceApplyCenteredRMSProp":
            node.require(_has_finite_mean_square, "NaN or an infinity")
        case "Cholesky" | "MatrixTriangularSolve":
            node.require(_are_finite, "a matrix that it can't factor or solve", with_outputs=True)


def _fits(x: tf.Tensor, target: tf.DType) -> tf.Tensor:
    x = x if x.dtype == tf.float64 else tf.cast(x, tf.float32)
    return (x > float(target.min - 1)) & (x < float(target.max + 1))


def _has_finite_mean_square(*inputs: tf.Tensor) -> tf.Tensor | None:
    """Whether RMSProp's mean square stays finite. XLA keeps an infinity there, where the kernel makes NaN."""
    mean_square, gradient = inputs[-7], inputs[-1]
    return _are_finite(tf.raw_ops.ReadVariableOp(resource=mean_square, dtype=gradient.dtype), tf.square(gradient))


def _are_finite(*tensors: tf.Tensor) -> tf.Tensor | None:
    checks = [tf.reduce_all(tf.is_finite(tensor)) for tensor in tensors if tensor.dtype.is_floating]
    return tf.stack(checks) if checks else None

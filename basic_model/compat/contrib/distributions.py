"""`contrib.distributions` was the classes of `tf.distributions`, and those that went to TensorFlow Probability.

There the two kinds were one family, which programs mix. This module lets them meet again.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat import probability
from basic_model.compat.lookalike import Missing, lookalike

__all__ = ["Mixture", "MixtureSameFamily", "MultivariateNormalDiagWithSoftplusScale", "WishartCholesky", "WishartFull"]

successors = probability.module().distributions
stats = probability.module().stats
_bijectors = probability.module().bijectors
_SoftmaxCentered: Any = _bijectors.SoftmaxCentered
_Mixture: Any = successors.Mixture
_MixtureSameFamily: Any = successors.MixtureSameFamily

tf.distributions.Distribution.register(successors.Distribution)
tf.distributions.RegisterKL(successors.Distribution, successors.Distribution)(successors.kl_divergence)
successors.RegisterKL(tf.distributions.Distribution, tf.distributions.Distribution)(tf.distributions.kl_divergence)


class Mixture(_Mixture):
    def __init__(self, cat: Any, components: Sequence[Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(_choice(cat), components, *args, **kwargs)


class MixtureSameFamily(_MixtureSameFamily):
    def __init__(self, mixture_distribution: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(_choice(mixture_distribution), *args, **kwargs)


def _choice(categorical: Any) -> Any:
    if isinstance(categorical, tf.distributions.Categorical):
        return successors.Categorical(categorical.logits, dtype=categorical.dtype)
    return categorical


def MultivariateNormalDiagWithSoftplusScale(loc: Any, scale_diag: Any, *args: Any, **options: Any) -> Any:
    return successors.MultivariateNormalDiag(loc, tf.nn.softplus(scale_diag), None, *args, **options)


def WishartCholesky(df: Any, scale: Any, cholesky_input_output_matrices: bool = False, **options: Any) -> Any:
    return successors.Wishart(df, scale_tril=scale, input_output_cholesky=cholesky_input_output_matrices, **options)


def WishartFull(df: Any, scale: Any, cholesky_input_output_matrices: bool = False, **options: Any) -> Any:
    return successors.Wishart(df, scale, input_output_cholesky=cholesky_input_output_matrices, **options)


class _PlainSoftmaxCentered(_SoftmaxCentered):
    """Contrib's Jacobian left out the constant for the slope of the simplex."""

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(tf.concat([x, tf.zeros_like(x[..., :1])], -1))
        return tf.reduce_sum(log_probs, -1)

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(tf.log(y), -1)


_BIJECTORS = "tensorflow.contrib.distributions.bijectors"
_OTHER_BIJECTORS = {
    "ConditionalBijector": _bijectors.Bijector,
    "SoftmaxCentered": _PlainSoftmaxCentered,
    # Its successor has another Jacobian.
    "MatrixInverseTriL": Missing.named(f"{_BIJECTORS}.MatrixInverseTriL"),
}
bijectors = lookalike(_BIJECTORS, _OTHER_BIJECTORS, _bijectors)

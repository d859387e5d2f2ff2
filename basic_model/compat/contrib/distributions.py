"""`contrib.distributions`: the classes of `tf.distributions`, and those that went to TensorFlow Probability.

On 1.15 they were one family, and programs mix them. Today each library takes only its own classes, so this module
converts a distribution of `tf.distributions` wherever the two meet.
"""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat import probability
from basic_model.compat.lookalike import Missing, lookalike

_COMPOSITES = ("BatchReshape", "Independent", "Mixture", "MixtureSameFamily", "QuantizedDistribution")

__all__ = [
    *_COMPOSITES,
    "Kumaraswamy",
    "MultivariateNormalDiagWithSoftplusScale",
    "OneHotCategorical",
    "TransformedDistribution",
    "normal_conjugates_known_scale_posterior",
    "normal_conjugates_known_scale_predictive",
]

successors = probability.module().distributions
stats = probability.module().stats
_bijectors = probability.module().bijectors
_Kumaraswamy: Any = successors.Kumaraswamy
_OneHotCategorical: Any = successors.OneHotCategorical
_FillTriangular: Any = _bijectors.FillTriangular
_SoftmaxCentered: Any = _bijectors.SoftmaxCentered

tf.distributions.Distribution.register(successors.Distribution)


def _successor(value: Any) -> Any:
    """TensorFlow Probability's equal of a distribution of `tf.distributions`, or of each in a list.

    Any other value is returned as it is.
    """
    if isinstance(value, list):
        return [_successor(item) for item in value]
    name = type(value).__name__
    if type(value) is getattr(tf.distributions, name, None):
        return getattr(successors, name)(**value.parameters)
    return value


def _divergence(first: Any, second: Any, name: str | None = None) -> tf.Tensor:
    return successors.kl_divergence(_successor(first), _successor(second), name=name)


tf.distributions.RegisterKL(successors.Distribution, successors.Distribution)(_divergence)
tf.distributions.RegisterKL(successors.Distribution, tf.distributions.Distribution)(_divergence)
tf.distributions.RegisterKL(tf.distributions.Distribution, successors.Distribution)(_divergence)


def _taking_either_kind(name: str) -> Any:
    """A subclass of TensorFlow Probability's class `name`, whose arguments may be distributions of either library."""
    base = getattr(successors, name)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self, *map(_successor, args), **{key: _successor(value) for key, value in kwargs.items()})

    return type(base)(name, (base,), {"__init__": __init__, "__module__": __name__})


globals().update({name: _taking_either_kind(name) for name in _COMPOSITES})
_Transformed: Any = _taking_either_kind("TransformedDistribution")


class TransformedDistribution(_Transformed):
    def __init__(self, distribution: Any, bijector: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(distribution, bijector or _bijectors.Identity(), *args, **kwargs)


class Kumaraswamy(_Kumaraswamy):
    def _entropy(self) -> tf.Tensor:
        """Contrib's formula, which isn't the true entropy. `tfp.distributions.Kumaraswamy` has the true one."""
        a, b = self.concentration1, self.concentration0
        harmonic_number = tf.digamma(b + 1) - tf.digamma(tf.ones_like(b))
        return (1 - 1 / a) + (1 - 1 / b) * harmonic_number + tf.log(a) + tf.log(b)


class OneHotCategorical(_OneHotCategorical):
    def _entropy(self) -> tf.Tensor:
        """Contrib's formula, which differs from TensorFlow Probability's where `probs` don't sum to 1."""
        return -tf.reduce_sum(tf.nn.log_softmax(self.logits_parameter()) * self.probs_parameter(), -1)


def MultivariateNormalDiagWithSoftplusScale(loc: Any, scale_diag: Any, *args: Any, **options: Any) -> Any:
    return successors.MultivariateNormalDiag(loc, tf.nn.softplus(scale_diag), None, *args, **options)


def normal_conjugates_known_scale_posterior(prior: Any, scale: Any, s: Any, n: Any) -> Any:
    return successors.normal_conjugates_known_scale_posterior(_successor(prior), scale, s, n)


def normal_conjugates_known_scale_predictive(prior: Any, scale: Any, s: Any, n: Any) -> Any:
    return successors.normal_conjugates_known_scale_predictive(_successor(prior), scale, s, n)


class _PlainSoftmaxCentered(_SoftmaxCentered):
    """`SoftmaxCentered` with contrib's Jacobian, which leaves out the constant for the slope of the simplex."""

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        log_probs = tf.nn.log_softmax(tf.concat([x, tf.zeros_like(x[..., :1])], -1))
        return tf.reduce_sum(log_probs, -1)

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(tf.log(y), -1)


class _BatchedFillTriangular(_FillTriangular):
    """`FillTriangular` with contrib's log Jacobian, which is a 0 for each item of the batch and not a single 0."""

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        return tf.zeros_like(x[..., 0])


_BIJECTORS = "tensorflow.contrib.distributions.bijectors"
_OTHER_BIJECTORS = {
    "ConditionalBijector": _bijectors.Bijector,
    "FillTriangular": _BatchedFillTriangular,
    "SoftmaxCentered": _PlainSoftmaxCentered,
    # Its successor has another Jacobian.
    "MatrixInverseTriL": Missing.named(f"{_BIJECTORS}.MatrixInverseTriL"),
}
bijectors = lookalike(_BIJECTORS, _OTHER_BIJECTORS, _bijectors)

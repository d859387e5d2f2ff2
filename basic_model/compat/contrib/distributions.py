"""`contrib.distributions` is TensorFlow Probability's. Here is what that has changed since."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load, lookalike

successors = load("tensorflow_probability:distributions")
_bijectors = load("tensorflow_probability:bijectors")
_FROM_LOGITS_OR_PROBS = (
    *("Bernoulli", "Binomial", "Categorical", "Geometric", "Multinomial", "OneHotCategorical"),
    *("RelaxedBernoulli", "RelaxedOneHotCategorical"),
)

__all__ = [
    *_FROM_LOGITS_OR_PROBS,
    *("MultivariateNormalDiagWithSoftplusScale", "NormalWithSoftplusScale", "bijectors", "fill_triangular"),
    *("kl_divergence", "percentile", "softplus_inverse"),
]

kl_divergence = tf.distributions.kl_divergence
fill_triangular = load("tensorflow_probability:math.fill_triangular")
percentile = load("tensorflow_probability:stats.percentile")
softplus_inverse = load("tensorflow_probability:math.softplus_inverse")


def _with_both_parameters(name: str) -> type:
    """`logits` and `probs` both had a value, whichever of them was given."""
    members = {
        "logits": property(lambda self: self.logits_parameter()),
        "probs": property(lambda self: self.probs_parameter()),
        "__module__": __name__,
    }
    base = getattr(successors, name)
    return type(base)(name, (base,), members)


globals().update({name: _with_both_parameters(name) for name in _FROM_LOGITS_OR_PROBS})


def NormalWithSoftplusScale(loc: Any, scale: Any, *args: Any, **kwargs: Any) -> Any:
    return successors.Normal(loc, tf.nn.softplus(scale), *args, **kwargs)


def MultivariateNormalDiagWithSoftplusScale(loc: Any, scale_diag: Any, *args: Any, **kwargs: Any) -> Any:
    return successors.MultivariateNormalDiag(loc, tf.nn.softplus(scale_diag), *args, **kwargs)


def _affine_scalar(shift: Any = None, scale: Any = None, validate_args: bool = False, name: str | None = None) -> Any:
    return _chain(name, (_bijectors.Shift, shift), (_bijectors.Scale, scale))


def _affine(shift: Any = None, *, scale_diag: Any = None, scale_tril: Any = None, name: str | None = None) -> Any:
    if scale_diag is not None and scale_tril is not None:
        scale_diag, scale_tril = None, scale_tril + tf.linalg.diag(scale_diag)
    scales = (_bijectors.ScaleMatvecDiag, scale_diag), (_bijectors.ScaleMatvecTriL, scale_tril)
    return _chain(name, (_bijectors.Shift, shift), *scales)


def _chain(name: str | None, *links: tuple[Any, Any]) -> Any:
    return _bijectors.Chain([kind(value) for kind, value in links if value is not None], name=name)


bijectors = lookalike(
    "tensorflow.contrib.distributions.bijectors", {"Affine": _affine, "AffineScalar": _affine_scalar}, _bijectors
)


def _divergence(first: Any, second: Any, name: str | None = None) -> tf.Tensor:
    """In 1.15 `tf.distributions` had the same classes, so programs mix the two."""
    return successors.kl_divergence(_successor(first), _successor(second), name=name)


def _successor(distribution: Any) -> Any:
    if isinstance(distribution, successors.Distribution):
        return distribution
    return getattr(successors, type(distribution).__name__)(**distribution.parameters)


tf.distributions.RegisterKL(successors.Distribution, successors.Distribution)(_divergence)
tf.distributions.RegisterKL(successors.Distribution, tf.distributions.Distribution)(_divergence)
tf.distributions.RegisterKL(tf.distributions.Distribution, successors.Distribution)(_divergence)

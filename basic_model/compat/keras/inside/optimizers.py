"""The optimizers of 1.15's `tf.keras` clip gradients as they compute them. tf-keras clips them as it applies them."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

_OPTIMIZER = load("tf_keras.src.optimizers.legacy.optimizer_v2").OptimizerV2
_get_gradients, _compute_gradients = _OPTIMIZER.get_gradients, _OPTIMIZER._compute_gradients

GradientsAndVariables = Sequence[tuple[tf.Tensor, tf.Variable]]


def restore() -> None:
    _OPTIMIZER.get_gradients = get_gradients
    _OPTIMIZER._compute_gradients = _compute_clipped_gradients
    _OPTIMIZER._transform_gradients = _unclipped
    load("tf_keras.src.optimizers.legacy.adagrad").Adagrad.from_config = classmethod(_adagrad_from_config)


def _adagrad_from_config(cls: Any, config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
    """Make the Adagrad that the name "adagrad" stands for. Its sums start at 0, where the class's default is 0.1."""
    return _OPTIMIZER.from_config.__func__(cls, {"initial_accumulator_value": 0.0, **config}, custom_objects)


def get_gradients(optimizer: Any, loss: tf.Tensor, params: Sequence[tf.Variable]) -> list[tf.Tensor]:
    """The gradients of `loss`, within the optimizer's `clipnorm` and `clipvalue`."""
    pairs = zip(_get_gradients(optimizer, loss, params), tf.nest.flatten(params), strict=True)
    return [gradient for gradient, _ in _clip(optimizer, list(pairs))]


def _compute_clipped_gradients(optimizer: Any, *args: Any, **kwargs: Any) -> GradientsAndVariables:
    return _clip(optimizer, _compute_gradients(optimizer, *args, **kwargs))


def _clip(optimizer: Any, pairs: GradientsAndVariables) -> GradientsAndVariables:
    """Clip gradients first by norm and then by value. tf-keras has the other order."""
    if optimizer.clipnorm is not None:
        pairs = optimizer._clipnorm_fn(pairs)
    if optimizer.global_clipnorm is not None:
        pairs = optimizer._global_clipnorm_fn(pairs)
    if optimizer.clipvalue is not None:
        pairs = optimizer._clipvalue_fn(pairs)
    return pairs


def _unclipped(optimizer: Any, pairs: GradientsAndVariables) -> GradientsAndVariables:
    for transform in optimizer.gradient_transformers:
        pairs = transform(pairs)
    return pairs

"""Contrib's regularizers. One with a scale of 0 gives None, which TensorFlow takes for no penalty."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.errors import InputError

__all__ = ["apply_regularization", "l1_l2_regularizer", "l1_regularizer", "l2_regularizer", "sum_regularizer"]

Regularizer = Callable[[tf.Tensor], tf.Tensor | None]


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    return _scaled(scale, lambda weights: tf.reduce_sum(tf.abs(weights)), scope or "l1_regularizer")


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """A regularizer whose penalty is `scale` × half the sum of squares."""
    return _scaled(scale, tf.nn.l2_loss, scope or "l2_regularizer")


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Regularizer:
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Iterable[Regularizer | None], scope: str | None = None) -> Regularizer:
    regularizers = list(filter(None, regularizer_list))

    def penalty(weights: tf.Tensor) -> tf.Tensor | None:
        parts = [part for regularizer in regularizers if (part := regularizer(weights)) is not None]
        return tf.add_n(parts, scope or "sum_regularizer") if parts else None

    return penalty


def apply_regularization(regularizer: Regularizer, weights_list: Iterable[tf.Tensor] | None = None) -> tf.Tensor:
    """The sum of the penalties, which also goes to `REGULARIZATION_LOSSES`."""
    weights = list(weights_list or ()) or tf.get_collection(tf.GraphKeys.WEIGHTS)
    if not weights:
        raise InputError("There are no weights to regularise. Pass weights_list.")
    parts = [part for part in map(regularizer, weights) if part is not None]
    total = tf.add_n(parts or [tf.constant(0.0)], "get_regularization_penalty")
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total


def _scaled(scale: Any, size: Callable[[tf.Tensor], tf.Tensor], name: str) -> Regularizer:
    if isinstance(scale, numbers.Real) and float(scale) < 0:
        raise InputError(f"A regularizer's scale must be at least 0, not {scale}.")
    if isinstance(scale, numbers.Real) and scale == 0:
        return lambda weights: None
    return lambda weights: tf.multiply(tf.cast(scale, weights.dtype.base_dtype), size(weights), name)

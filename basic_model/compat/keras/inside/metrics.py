"""The metrics of 1.15's `tf.keras` that tf-keras defines otherwise."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.keras.inside.replacing import replace
from basic_model.compat.lookalike import load

_METRICS = load("tf_keras.src.metrics")
_in_top_k = _METRICS.sparse_top_k_categorical_accuracy


def restore() -> None:
    replace(_in_top_k, sparse_top_k_categorical_accuracy)
    load("tf_keras.src.metrics.confusion_metrics").SensitivitySpecificityBase._find_max_under_constraint = _at_nearest


def sparse_top_k_categorical_accuracy(y_true: tf.Tensor, y_pred: tf.Tensor, k: int = 5) -> tf.Tensor:
    """Whether each label is in the top `k`, with one result for each prediction even if the labels are a column."""
    return tf.reshape(_in_top_k(y_true, y_pred, k), tf.shape(y_pred)[:-1])


def _at_nearest(metric: Any, constrained: tf.Tensor, dependent: tf.Tensor, _: Callable[..., Any]) -> tf.Tensor:
    """The `dependent` rate at the threshold where the `constrained` rate is nearest to the metric's target."""
    return tf.gather(dependent, tf.argmin(tf.abs(constrained - metric.value)))

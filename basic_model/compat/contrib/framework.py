"""The checks of shapes in `contrib.framework`."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

__all__ = ["reduce_sum_n", "remove_squeezable_dimensions", "with_same_shape", "with_shape"]


def reduce_sum_n(tensors: Sequence[Any], name: str | None = None) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(tensor) for tensor in tensors], name or "reduce_sum_n")


def remove_squeezable_dimensions(predictions: Any, labels: Any, name: str | None = None) -> tuple[Any, Any]:
    """Drop a last axis of 1 that only one of the two has. TensorFlow's function takes them in the other order."""
    remove = load("tensorflow.python.ops.confusion_matrix:remove_squeezable_dimensions")
    labels, predictions = remove(labels, predictions, name=name)
    return predictions, labels


def with_shape(expected_shape: Any, tensor: tf.Tensor) -> tf.Tensor:
    known = tf.get_static_value(expected_shape) if tf.is_tensor(expected_shape) else expected_shape
    if known is not None:
        return tf.ensure_shape(tensor, known)
    with tf.control_dependencies([tf.assert_equal(tf.shape(tensor), expected_shape, message="Wrong shape.")]):
        return tf.identity(tensor)


def with_same_shape(expected_tensor: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(with_shape(tf.shape(expected_tensor), tensor), expected_tensor.shape)

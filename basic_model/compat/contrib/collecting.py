"""The collections that contrib's layers put their variables and outputs in."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf


def model_variable(
    name: str, shape: Any, dtype: tf.DType, initializer: Any, regularizer: Any, collections: Any, trainable: bool
) -> tf.Variable:
    """`collections` is a list, or a mapping from variable names to lists."""
    own = collections.get(name) if isinstance(collections, Mapping) else collections
    keys = list(dict.fromkeys([tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES, *(own or ())]))
    return tf.get_variable(name, shape, dtype.base_dtype, initializer, regularizer, trainable, keys)


def finished(y: tf.Tensor, activation: Any, collections: Any) -> tf.Tensor:
    y = y if activation is None else activation(y)
    if collections:
        tf.add_to_collections(collections, y)
    return y

"""The functions that only the separate Keras's backend had."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.private_api import keras

__all__ = ["function", "image_dim_ordering", "is_tensor", "logsumexp", "set_image_dim_ordering", "slice"]

_FORMATS = {"tf": "channels_last", "th": "channels_first"}

is_tensor, slice = tf.is_tensor, tf.slice


def image_dim_ordering() -> str:
    return "tf" if keras().backend.image_data_format() == _FORMATS["tf"] else "th"


def set_image_dim_ordering(dim_ordering: str) -> None:
    keras().backend.set_image_data_format(data_format(dim_ordering))


def data_format(dim_ordering: str) -> str | None:
    return None if dim_ordering == "default" else _FORMATS.get(dim_ordering, dim_ordering)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> tf.Tensor:
    return tf.reduce_logsumexp(x, axis, keepdims)


def function(inputs: Any, outputs: Any, updates: Any = None, **kwargs: Any) -> Callable[[Any], Any]:
    """It could have updates alone."""
    if not isinstance(outputs, list | tuple) or outputs:
        return keras().backend.function(inputs, outputs, updates, **kwargs)
    update = keras().backend.function(inputs, [tf.constant(0)], updates, **kwargs)
    return lambda values: update(values)[:0]

"""The functions that only the separate Keras's backend had."""

from collections.abc import Callable
from typing import Any

import numpy as np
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
    """It could have updates alone or ops as outputs, and took a list for an array, not for several inputs."""
    wanted = list(outputs) if isinstance(outputs, list | tuple) else []
    if ops := [item for item in wanted if isinstance(item, tf.Operation)]:
        outputs, updates = [item for item in wanted if not isinstance(item, tf.Operation)], [*(updates or ()), *ops]
    has_outputs = not isinstance(outputs, list | tuple) or bool(outputs)
    call = keras().backend.function(inputs, outputs if has_outputs else [tf.constant(0)], updates, **kwargs)

    def old(values: Any) -> Any:
        if isinstance(inputs, list | tuple) and isinstance(values, list | tuple):
            values = [np.asarray(value) if isinstance(value, list | tuple) else value for value in values]
        results = call(values)
        if ops:
            return [None if isinstance(item, tf.Operation) else results.pop(0) for item in wanted]
        return results if has_outputs else []

    return old

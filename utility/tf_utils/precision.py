"""The type in which layers multiply."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow.compat.v1 as tf

_precision: ContextVar[tf.DType] = ContextVar("precision", default=tf.float32)


@contextmanager
def computing_in(dtype: tf.DType) -> Iterator[None]:
    token = _precision.set(dtype)
    try:
        yield
    finally:
        _precision.reset(token)


def current_precision() -> tf.DType:
    return _precision.get()


def product(multiply: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`multiply(x, kernel)` in the current precision. Float32 comes back as float32, so no graph has to change."""
    x, dtype = tf.convert_to_tensor(x), _precision.get()
    if x.dtype != tf.float32 or dtype == tf.float32:
        return multiply(x, kernel)
    return tf.cast(multiply(tf.cast(x, dtype), tf.cast(kernel, dtype)), tf.float32)

"""Custom getters that change how a variable is stored."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

Getter = Callable[..., Any]


def float32_variable_storage_getter(
    getter: Getter, name: str, shape: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """A trainable float16 or bfloat16 variable is stored as float32, and cast on use."""
    if dtype not in (tf.float16, tf.bfloat16) or kwargs.get("trainable") is False:
        return getter(name, shape, dtype, *args, **kwargs)
    if tf.is_tensor(kwargs.get("initializer")):
        kwargs["initializer"] = tf.cast(kwargs["initializer"], tf.float32)
    return tf.cast(getter(name, shape, tf.float32, *args, **kwargs), dtype)


def weight_norm_getter(getter: Getter, name: str, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """A `kernel` is `kernel_g` × the unit columns of `kernel_v` (Salimans and Kingma 2016). It starts as it would."""
    if name.rpartition("/")[2] != "kernel":
        return getter(name, shape, dtype, **kwargs)
    direction = getter(f"{name}_v", shape, dtype, **{**kwargs, "regularizer": None})
    axes = list(range(direction.shape.rank - 1))

    def first_lengths(*_: Any, **__: Any) -> tf.Tensor:
        stored = next(item for item in tf.global_variables() if item.op.name == f"{name}_v")
        value = tf.cond(tf.is_variable_initialized(stored), stored.read_value, lambda: stored.initial_value)
        return tf.sqrt(tf.reduce_sum(tf.square(value), axes))

    # The lengths have the kernel's sum of squares, so its penalty goes to them.
    lengths = getter(f"{name}_g", direction.shape[-1:], dtype, **{**kwargs, "initializer": first_lengths})
    return lengths * tf.nn.l2_normalize(direction, axes)


def chained(*getters: Getter | None) -> Getter:
    """One custom getter that goes through all of these. The last is nearest to the variable."""

    def get(getter: Getter, *args: Any, **kwargs: Any) -> Any:
        for outer in filter(None, reversed(getters)):
            getter = functools.partial(outer, getter)
        return getter(*args, **kwargs)

    return get

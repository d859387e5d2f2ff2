"""Custom getters that change how a variable is stored."""

import functools
import re
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

Getter = Callable[..., Any]


def float32_variable_storage_getter(
    getter: Getter, name: str, shape: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """A custom getter for mixed precision, which stores trainable float16 and bfloat16 variables as float32.

    Give it as the `custom_getter` of `tf.variable_scope`, and TensorFlow passes the arguments.

    Args:
        getter: The getter that it wraps.
        name: The variable's full name.
        shape: Its shape.
        dtype: The dtype that was asked for.
        *args: Passed to `getter`.
        **kwargs: Passed to `getter`. With `trainable=False`, the variable is stored in `dtype`.

    Returns:
        The float32 variable cast to `dtype`; or, for any other variable, what `getter` returns.
    """
    if dtype not in (tf.float16, tf.bfloat16) or kwargs.get("trainable") is False:
        return getter(name, shape, dtype, *args, **kwargs)
    if tf.is_tensor(kwargs.get("initializer")):
        kwargs["initializer"] = tf.cast(kwargs["initializer"], tf.float32)
    return tf.cast(getter(name, shape, tf.float32, *args, **kwargs), dtype)


def weight_norm_getter(
    getter: Getter,
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    **kwargs: Any,
) -> Any:
    """A custom getter for weight normalisation (Salimans and Kingma 2016) of variables whose names end in `kernel`.

    `kernel` is then `kernel_g` × the unit columns of `kernel_v`, and starts at the value that it would have had. Give
    this as the `custom_getter` of `tf.variable_scope`, and TensorFlow passes the arguments.

    Args:
        getter: The getter that it wraps.
        name: The variable's full name.
        shape: Its shape, `[..., units]`, which is that of `kernel_v`. `kernel_g` has shape `[units]`.
        dtype: The dtype of both variables.
        initializer: Initialises `kernel_v`. `kernel_g` starts as the norms of its columns.
        regularizer: Applied to `kernel_g` alone, which has the kernel's sum of squares.
        trainable: Whether both variables are trainable.
        **kwargs: Passed to `getter`.

    Returns:
        The kernel as a tensor; or, for any other variable, what `getter` returns.
    """
    options = {"initializer": initializer, "regularizer": regularizer, "trainable": trainable, **kwargs}
    return splitting_getter(".*kernel")(getter, name, shape, dtype, **options)


def splitting_getter(names: str) -> Getter:
    """A custom getter for the weight norm of the variables whose names, without their scopes, match `names`."""

    def get(getter: Getter, name: str, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        if re.fullmatch(names, name.rpartition("/")[2]):
            return _split(getter, name, shape, dtype, **kwargs)
        return getter(name, shape, dtype, **kwargs)

    return get


def _split(getter: Getter, name: str, shape: Any, dtype: Any, **kwargs: Any) -> tf.Tensor:
    """Make the two variables of a weight-normalised kernel, and give their product."""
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

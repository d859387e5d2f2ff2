"""Shapes, and small functions of tensors."""

import math
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from utility.errors import InputError


def shape_list(x: Any) -> list[Any]:
    """Each size as an int where it is known, and else as a tensor."""
    x = tf.convert_to_tensor(x)
    if x.shape.rank is None:
        return tf.shape(x)
    sizes = x.shape.as_list()
    dynamic = tf.shape(x) if None in sizes else sizes
    return [dynamic[axis] if size is None else size for axis, size in enumerate(sizes)]


def var_shape(tensor: tf.Tensor) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise InputError(f"{tensor.name} needs a fully known shape, but has {tensor.shape}. Try shape_list.")
    return tensor.shape.as_list()


def numel(tensor: tf.Tensor) -> int:
    return intprod(var_shape(tensor))


def intprod(tensor: Iterable[Any]) -> int:
    return int(math.prod(tensor))


def flattenallbut0(tensor: tf.Tensor) -> tf.Tensor:
    """[batch, ...] as [batch, n]."""
    if tensor.shape.rank == 2:
        return tensor
    size = tensor.shape[1:].num_elements()
    return tf.reshape(tensor, [tf.shape(tensor)[0], -1] if size is None else [-1, size])


def switch(condition: Any, then: Any, otherwise: Any) -> tf.Tensor:
    """One of two tensors, by a scalar that is true or not 0."""
    then, otherwise = tf.convert_to_tensor(then), tf.convert_to_tensor(otherwise)
    return tf.cond(tf.cast(condition, tf.bool), lambda: then, lambda: otherwise)


def leaky_relu(x: tf.Tensor, leak: float = 0.2) -> tf.Tensor:
    return 0.5 * (1 + leak) * x + 0.5 * (1 - leak) * tf.abs(x)


def huber_loss(x: Any, delta: float = 1.0) -> tf.Tensor:
    """x² / 2 within `delta` of 0, and a straight line beyond, for each entry."""
    size = tf.abs(x)
    quadratic = tf.minimum(size, delta)
    return 0.5 * tf.square(quadratic) + delta * (size - quadratic)


def n_step_target(reward: Any, done: Any, nth_value: Any, gamma: float, steps: Any) -> tf.Tensor:
    """reward + gamma^steps × (1 - done) × nth_value, with no gradient."""
    nth_value = tf.convert_to_tensor(nth_value)
    reward, done, steps = (tf.cast(item, nth_value.dtype) for item in (reward, done, steps))
    return tf.stop_gradient(reward + gamma**steps * (1 - done) * nth_value, name="n_step_target")


def stats_summary(
    name: str,
    data: Any,
    mean: bool = True,
    std: bool = False,
    max: bool = False,
    min: bool = False,
    hist: bool = False,
) -> None:
    """Scalar summaries `<name>_mean_` and so on, and with `hist` a histogram `<name>_` of the finite values."""
    reductions = {"mean": tf.reduce_mean, "std": tf.math.reduce_std, "max": tf.reduce_max, "min": tf.reduce_min}
    data = tf.cast(data, tf.float32)
    for (label, reduce), wanted in zip(reductions.items(), (mean, std, max, min), strict=True):
        if wanted:
            tf.summary.scalar(f"{name}_{label}_", reduce(data))
    if hist:
        finite_histogram(f"{name}_", data)


def finite_histogram(name: str, values: tf.Tensor) -> None:
    """TensorFlow's histogram raises on a NaN."""
    flat = tf.reshape(values, [-1])
    tf.summary.histogram(name, tf.boolean_mask(flat, tf.is_finite(flat)))

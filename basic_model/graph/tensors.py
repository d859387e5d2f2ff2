"""Shapes, and small functions of tensors."""

import math
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.errors import InputError
from basic_model.support.keywords import also_taking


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


@also_taking(tensor="x")
def huber_loss(x: Any, delta: float = 1.0) -> tf.Tensor:
    """x² / 2 within `delta` of 0, and a straight line beyond, for each entry."""
    size = tf.abs(x)
    quadratic = tf.minimum(size, delta)
    return 0.5 * tf.square(quadratic) + delta * (size - quadratic)


def finite_histogram(name: str, values: tf.Tensor) -> None:
    """TensorFlow's histogram raises on a NaN."""
    flat = tf.reshape(values, [-1])
    tf.summary.histogram(name, tf.boolean_mask(flat, tf.is_finite(flat)))


def input_width(x: tf.Tensor) -> int:
    width = tf.dimension_value(x.shape[-1]) if x.shape.rank else None
    if width is None:
        raise InputError(f"A layer must know the size of its input's last axis, but the shape is {x.shape}.")
    return width

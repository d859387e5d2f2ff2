"""Padding, upsampling and convolving NHWC images."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from utility.errors import InputError, suggest
from utility.tf_utils.tensors import shape_list

Size: TypeAlias = int | Sequence[int]

PADDING_MODES = ("constant", "reflect", "symmetric")


def pair(size: Any, name: str) -> tuple[int, int]:
    """A size for the height and the width, from one number or two."""
    sizes: list[Any] = [size] * 2 if isinstance(size, numbers.Number) else list(size)
    if len(sizes) != 2 or not all(isinstance(item, numbers.Integral) and int(item) > 0 for item in sizes):
        raise InputError(f"{name} must be a whole number above 0, or two of them, but is {size!r}.")
    return int(sizes[0]), int(sizes[1])


def padding_name(name: str, valid: Sequence[str] = ("same", "valid", *PADDING_MODES)) -> str:
    if str(name).lower() not in valid:
        raise InputError(f"Unknown padding {name!r}. {suggest(name, valid)}")
    return name.lower()


def padding(
    x: tf.Tensor, kernel_size: Size, strides: Size, mode: str = "constant", centered: bool = False
) -> tf.Tensor:
    """Add t = kernel - stride to each axis: t // stride before and the rest after, or with `centered`, half and half.

    The first is off-centre, and trained weights depend on it.
    """
    widths = []
    for kernel, stride in zip(pair(kernel_size, "kernel_size"), pair(strides, "strides"), strict=True):
        total = max(kernel - stride, 0)
        before = total // (2 if centered else stride)
        widths.append([before, total - before])
    return tf.pad(x, [[0, 0], *widths, [0, 0]], padding_name(mode, PADDING_MODES).upper())


def upsample(x: tf.Tensor) -> tf.Tensor:
    """Twice the height and width, by nearest neighbour. XLA has no gradient for TensorFlow's own resize."""
    batch, height, width, channels = shape_list(x)
    wide = tf.reshape(tf.concat([x, x], 3), [batch, height, 2 * width, channels])
    return tf.reshape(tf.concat([wide, wide], 2), [batch, 2 * height, 2 * width, channels])


def conv2d(
    x: tf.Tensor,
    num_filters: int,
    name: str,
    filter_size: Size = (3, 3),
    stride: Size = (1, 1),
    pad: str = "SAME",
    dtype: tf.DType = tf.float32,
    collections: Sequence[str] | None = None,
    summary_tag: str | None = None,
) -> tf.Tensor:
    """A convolution with the variables `W` and `b`. `summary_tag` adds an image summary of its first ten filters."""
    size, channels = pair(filter_size, "filter_size"), int(x.shape[3])
    limit = math.sqrt(6 / (math.prod(size) * (channels + num_filters)))
    with tf.variable_scope(name):
        uniform, zeros = tf.random_uniform_initializer(-limit, limit), tf.zeros_initializer()
        kernel = tf.get_variable("W", [*size, channels, num_filters], dtype, uniform, collections=collections)
        bias = tf.get_variable("b", [1, 1, 1, num_filters], dtype, zeros, collections=collections)
        if summary_tag is not None:
            tf.summary.image(summary_tag, tf.transpose(tf.reshape(kernel, [*size, -1, 1]), [2, 0, 1, 3]), 10)
        return tf.nn.conv2d(x, kernel, pair(stride, "stride"), padding_name(pad, ("same", "valid")).upper()) + bias

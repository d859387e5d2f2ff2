"""Padding and upsampling NHWC images."""

import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.graph.tensors import shape_list
from basic_model.support.errors import InputError, suggest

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
    x: tf.Tensor,
    kernel_size: Size,
    strides: Size,
    mode: str = "constant",
    centered: bool | str | None = False,
    name: str | None = None,
) -> tf.Tensor:
    """Add t = kernel - stride to each axis: t // stride before and the rest after, or with `centered`, half and half.

    The first is off-centre, and trained weights depend on it. Text in the place of `centered` is the `name`.
    """
    if isinstance(centered, str):
        name, centered = centered, False
    widths = []
    for kernel, stride in zip(pair(kernel_size, "kernel_size"), pair(strides, "strides"), strict=True):
        total = max(kernel - stride, 0)
        before = total // (2 if centered else stride)
        widths.append([before, total - before])
    return tf.pad(x, [[0, 0], *widths, [0, 0]], padding_name(mode, PADDING_MODES).upper(), name)


def upsample(x: tf.Tensor) -> tf.Tensor:
    """Twice the height and width, by nearest neighbour. XLA has no gradient for TensorFlow's own resize."""
    batch, height, width, channels = shape_list(x)
    wide = tf.reshape(tf.concat([x, x], 3), [batch, height, 2 * width, channels])
    return tf.reshape(tf.concat([wide, wide], 2), [batch, 2 * height, 2 * width, channels])

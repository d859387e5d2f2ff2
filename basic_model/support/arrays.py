"""Arithmetic that is written once, and then serves NumPy arrays and the tensors of a graph alike."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

# A NumPy array or a tensor.
Array: TypeAlias = Any
Axes: TypeAlias = int | Sequence[int] | None
ALIGNMENT = 64


def is_tensor(value: object) -> bool:
    """Whether a value is a tensor, of a graph or eager. Asking doesn't load TensorFlow."""
    return not isinstance(value, np.ndarray) and hasattr(type(value), "graph")


def namespace(x: Array) -> ModuleType:
    """NumPy, or for a tensor TensorFlow, for the functions that both call by one name.

    Among them are `where`, `minimum`, `maximum`, `sqrt`, `square`, `abs`, `cumsum`, `reshape`, `concat` and `shape`.
    """
    if is_tensor(x):
        import tensorflow.compat.v2 as tf

        return tf
    return np


def shape_of(x: Array) -> tuple[int, ...]:
    return tuple(x.shape.as_list()) if is_tensor(x) else np.shape(x)


def cast(x: Array, dtype: npt.DTypeLike) -> Array:
    return namespace(x).cast(x, dtype) if is_tensor(x) else np.asarray(x, dtype)


def is_finite(x: Array) -> Array:
    return namespace(x).math.is_finite(x) if is_tensor(x) else np.isfinite(x)


def total(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return namespace(x).reduce_sum(x, axis, keepdims) if is_tensor(x) else x.sum(axis, keepdims=keepdims)


def average(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return namespace(x).reduce_mean(x, axis, keepdims) if is_tensor(x) else x.mean(axis, keepdims=keepdims)


def largest(x: Array, axis: Axes = None) -> Array:
    return namespace(x).reduce_max(x, axis) if is_tensor(x) else x.max(axis)


def clip(x: Array, limit: float) -> Array:
    """Clip `x` to ±`limit`."""
    xp = namespace(x)
    return xp.minimum(xp.maximum(x, -limit), limit)


def scan(step: Callable[..., Array], start: Array, *sequences: Array, reverse: bool = False) -> Array:
    """The values of `carry = step(carry, *rows)` along the first axis of the sequences, stacked in their order."""
    xp = namespace(sequences[0])
    if xp is not np:
        return xp.scan(lambda carry, rows: step(carry, *rows), sequences, start, reverse=reverse)
    carry = start
    stacked = np.empty((len(sequences[0]), *start.shape), start.dtype)
    times = range(len(stacked))
    for time in reversed(times) if reverse else times:
        carry = stacked[time] = step(carry, *(sequence[time] for sequence in sequences))
    return stacked


def aligned_empty(n_bytes: int) -> np.ndarray:
    """Bytes that start on a cache line. Vector loads are faster there, and TensorFlow borrows only such an array."""
    space = np.empty(n_bytes + ALIGNMENT, np.uint8)
    start = -space.ctypes.data % ALIGNMENT
    return space[start : start + n_bytes]


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy

"""Turning what a caller passes into arrays that fit a computation's inputs. A back end checks nothing itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Computation, Loop
from basic_model.support.errors import InputError

Shape = tuple[int, ...]


def dtypes_of(computation: Computation) -> list[np.dtype]:
    return [np.dtype(spec.dtype.as_numpy_dtype) for spec in computation.input_specs]


def as_array(value: Any, spec: tf.TensorSpec, dtype: np.dtype) -> np.ndarray:
    try:
        # NumPy would turn None into NaN.
        if value is None:
            raise TypeError("it is None")
        return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(f"The value for {spec.name!r} isn't a {spec.dtype.name} array: {error}") from None


def check_shapes(computation: Computation, shapes: Sequence[Shape]) -> None:
    if isinstance(computation, Loop) and (n_stacked := computation.n_stacked):
        specs = computation.body.input_specs
        # Empty stacks have no slices that could be wrong.
        if common_length(specs[:n_stacked], shapes[:n_stacked]):
            for spec, shape in zip(specs, slice_shapes(computation, shapes), strict=True):
                check_shape(spec, shape, "each slice of its value")
        return
    for spec, shape in zip(computation.input_specs, shapes, strict=True):
        check_shape(spec, shape)


def slice_shapes(loop: Loop, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """The shapes of one step's inputs in a `repeat`, given those of the stacks and constants."""
    stacks, _, constants = loop.split(shapes)
    return (*(shape[1:] for shape in stacks), *constants)


def check_shape(spec: tf.TensorSpec, shape: Shape | tf.TensorShape, what: str = "its value") -> None:
    if not spec.shape.is_compatible_with(shape):
        raise InputError(f"{spec.name!r} takes shape {spec.shape}, but {what} has shape {shape}.")


def common_length(specs: Sequence[tf.TensorSpec], shapes: Sequence[Shape | tf.TensorShape]) -> int:
    """The number of slices in the stacks for `repeat`."""
    lengths = [next(iter(shape), None) for shape in shapes]
    if len(set(lengths)) != 1 or lengths[0] is None:
        named = {spec.name: length for spec, length in zip(specs, lengths, strict=True)}
        raise InputError(f"repeat needs inputs stacked along a first axis of one length, but got {named}.")
    return int(lengths[0])

"""Turning what a caller passes into arrays that fit the fed tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.execution.rows import Rows
from basic_model.support.errors import InputError

Shape = tuple[int, ...]


class Feeds:
    """A direct callable checks nothing itself. `accepted` is the last shape that passed, for each tensor."""

    def __init__(self, tensors: Sequence[tf.Tensor]) -> None:
        self._tensors = tensors
        self.dtypes = [np.dtype(object if item.dtype == tf.string else item.dtype.as_numpy_dtype) for item in tensors]
        self.accepted: list[Shape | None] = [None] * len(tensors)

    def arrays(self, values: Sequence[npt.ArrayLike], copy: bool = False, keep_rows: bool = False) -> list[Any]:
        return [
            value
            if (type(value) is np.ndarray and value.dtype is dtype and not copy) or (keep_rows and type(value) is Rows)
            else self._as_array(index, value, copy)
            for index, (value, dtype) in enumerate(zip(values, self.dtypes, strict=True))
        ]

    def check(self, shapes: Sequence[Shape], n_stacked: int = 0) -> None:
        """The first `n_stacked` are those of slices of stacks."""
        for index, (tensor, shape) in enumerate(zip(self._tensors, shapes, strict=True)):
            if shape != self.accepted[index] and not tensor.shape.is_compatible_with(shape):
                what = "each slice of its value" if index < n_stacked else "its value"
                raise InputError(f"{tensor.op.name!r} takes shape {tensor.shape}, but {what} has shape {shape}.")
            self.accepted[index] = shape

    def common_length(self, stacks: Sequence[np.ndarray]) -> int:
        lengths = [len(stack) if stack.shape else None for stack in stacks]
        if len(set(lengths)) != 1 or None in lengths:
            named = {tensor.op.name: length for tensor, length in zip(self._tensors, lengths, strict=False)}
            raise InputError(f"repeat needs inputs stacked along a first axis of one length, but got {named}.")
        return len(stacks[0])

    def _as_array(self, index: int, value: npt.ArrayLike | None, copy: bool) -> np.ndarray:
        try:
            if value is None:  # NumPy would make it NaN
                raise TypeError("it is None")
            return np.asarray(value, self.dtypes[index], copy=copy or None)
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            tensor = self._tensors[index]
            raise InputError(f"The value for {tensor.op.name!r} isn't a {tensor.dtype.name} array: {error}") from None

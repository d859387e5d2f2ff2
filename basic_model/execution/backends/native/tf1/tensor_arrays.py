"""The `TensorArray`s and stacks of 1.x loops as plain collections of tensors, for loops that are unrolled.

Whatever their kernels would raise for is declined, so that the session raises it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.graph.private_api import constant_value


def is_array_op(op: tf.Operation) -> bool:
    return op.type.startswith(("TensorArray", "Stack"))


def known(tensor: tf.Tensor, op: tf.Operation) -> np.ndarray:
    """The value of an input of `op`, which must follow from constants and shapes."""
    value = constant_value(tensor)
    if value is None:
        raise DeclinedError(f"the course of its 1.x loop depends on the data, at {op.name!r}")
    return value


def outputs_of(op: tf.Operation, inputs: Sequence[Any]) -> list[Any]:
    """Does the op's work on these inputs, in the default graph. A `flow` is a number that only gives an order."""
    match op.type, *inputs:
        case "StackV2", _:
            return [[]]
        case "StackPushV2", stack, value:
            stack.append(value)
            return [value]
        case "StackPopV2", stack if stack:
            return [stack.pop()]
        case "TensorArrayV3", size:
            return [_Array(op, int(known(size, op))), tf.zeros([])]
        case "TensorArrayGradV3", array, flow:
            return [array.gradient(op.get_attr("source")), flow]
        case "TensorArraySizeV3", array, _:
            return [tf.constant(array.size)]
        case "TensorArrayReadV3", array, index, _:
            return [array.read(int(known(index, op)))]
        case "TensorArrayWriteV3", array, index, value, flow:
            array.write(int(known(index, op)), value)
            return [flow]
        case "TensorArrayGatherV3", array, indices, _ if positions := known(indices, op).tolist():
            return [tf.stack([array.read(index) for index in positions])]
        case "TensorArrayScatterV3", array, indices, values, flow if positions := known(indices, op).tolist():
            for index, value in zip(positions, tf.unstack(values, len(positions)), strict=True):
                array.write(index, value)
            return [flow]
    raise DeclinedError(f"native code can't do its {op.type} op {op.name!r}")


class _Array:
    """The `TensorArray` that `op` makes."""

    def __init__(self, op: tf.Operation, size: int) -> None:
        self.size = size
        self.items: dict[int, tf.Tensor] = {}
        self._op = op
        self._shape = tf.TensorShape(op.get_attr("element_shape"))
        self._was_read: set[int] = set()
        self._gradients: dict[bytes, _Gradient] = {}
        self._require(size >= 0)

    def read(self, index: int) -> tf.Tensor:
        is_cleared = index in self._was_read and self._op.get_attr("clear_after_read")
        self._require(index in self.items and not is_cleared)
        self._was_read.add(index)
        return self.items[index]

    def write(self, index: int, value: tf.Tensor) -> None:
        if self._op.get_attr("dynamic_size"):
            self.size = max(self.size, index + 1)
        self._require(0 <= index < self.size and index not in self.items)
        self._require(value.shape.is_fully_defined() and self._shape.is_compatible_with(value.shape))
        if self._op.get_attr("identical_element_shapes"):
            self._shape = value.shape
        self.items[index] = value

    def gradient(self, source: bytes) -> "_Gradient":
        """The array's gradient for a `source`. Each call of `tf.gradients` is a source of its own."""
        return self._gradients.setdefault(source, _Gradient(self))

    def _require(self, holds: bool) -> None:
        if not holds:
            raise DeclinedError(f"{self._op.name!r} isn't written once and then read, within its size and shape")


class _Gradient:
    """The gradient of an array. It starts as zeros, and adds up what is written."""

    def __init__(self, array: _Array) -> None:
        self.size = array.size
        self._array = array
        self._sums: dict[int, tf.Tensor] = {}

    def read(self, index: int) -> tf.Tensor:
        if index in self._sums:
            return self._sums[index]
        return tf.zeros_like(self._array.items[index])

    def write(self, index: int, value: tf.Tensor) -> None:
        if index in self._sums:
            value = self._sums[index] + value
        self._sums[index] = value

    def gradient(self, source: bytes) -> "_Gradient":
        raise DeclinedError("native code has no second derivative of a TensorArray")

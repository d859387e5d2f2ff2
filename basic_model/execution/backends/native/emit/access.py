"""The value of a kernel's element at one point of its loops, and loading and storing there."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from basic_model.execution.backends.native.affine import Affine
from basic_model.execution.backends.native.emit.arithmetic import compute
from basic_model.execution.backends.native.emit.code import POINTER, Code, Value, constant, type_name
from basic_model.execution.backends.native.kernels import Buffer, Element, Place, Store
from basic_model.execution.backends.native.nodes import BOOL, INT64

_BYTE = np.dtype(np.uint8)

# For some axes: a loop's counter, and how far past that. Any other axis is at 0.
Positions = Mapping[int, tuple[Value, int]]


class Setting(NamedTuple):
    """What all the points of a kernel share.

    Attributes:
        start_of: Gives the pointer to a buffer's first element.
        changing: A buffer that the kernel both reads and writes, so that its loads can't be moved.
        origins: Where a thread's part of an axis starts.
    """

    code: Code
    start_of: Callable[[Buffer], Value]
    changing: Buffer | None = None
    origins: Mapping[int, Value] = MappingProxyType({})


class Point:
    """A place in a kernel's loops. It is at `positions`, and covers `lanes` elements from there along `axis`."""

    def __init__(self, setting: Setting, positions: Positions, axis: int | None = None, lanes: int = 1) -> None:
        self.positions = positions
        self.lanes = lanes
        self.known: dict[Element, Value] = {}
        self._setting = setting
        self._code = setting.code
        self._axis = axis

    def moved(self, positions: Positions) -> "Point":
        return self.along(self._axis, self.lanes, positions)

    def along(self, axis: int | None, lanes: int, positions: Positions) -> "Point":
        return Point(self._setting, {**self.positions, **positions}, axis, lanes)

    def make(self, stores: Sequence[Store]) -> None:
        """Make these stores. All is loaded before anything is stored, as a target may overlap a source."""
        values = [self.value(store.value) for store in stores]
        for store, value in zip(stores, values, strict=True):
            self.store(store.place, value)

    def value(self, element: Element) -> Value:
        """The value of an element at this point. It is a scalar if it is the same in all lanes."""
        if element not in self.known:
            self.known[element] = self._computed(element)
        return self.known[element]

    def _computed(self, element: Element) -> Value:
        code = self._code
        operands = [self.value(operand) for operand in element.operands]
        match element.op:
            case "constant":
                return constant(np.frombuffer(element.detail, element.dtype)[0], element.dtype)
            case "same":
                return operands[0]
            case "load":
                return self.load(element.detail)
            case "position":
                return self._position(element.detail)
            case "start":
                wide = compute(code, "convert", operands, INT64)
                return code.intrinsic("smin", code.intrinsic("smax", wide, 0), element.detail)
        return compute(code, element.op, operands, element.dtype, element.detail)

    def _position(self, position: Affine) -> Value:
        code = self._code
        terms, offset = self._terms(position)
        step = position.factor(self._axis) if self.lanes > 1 else 0
        result = constant(offset, INT64)
        if step:
            steps = ", ".join(f"i64 {offset + lane * step}" for lane in range(self.lanes))
            result = Value(f"<{steps}>", INT64, self.lanes)
        for value, factor in terms:
            result = code.binary("add", result, code.binary("mul", value, factor))
        return result

    def load(self, place: Place) -> Value:
        code = self._code
        dtype = _stored_type(place.buffer)
        pointers, lanes = self._pointers(place)
        stays = place.buffer is self._setting.changing
        texts = [f"load {type_name(dtype, lanes)}, {pointer}, align {dtype.itemsize}" for pointer in pointers]
        parts = [
            code.value(text, dtype, lanes, [pointer], stays) for text, pointer in zip(texts, pointers, strict=True)
        ]
        result = code.vector(parts)
        return code.binary("icmp ne", result, 0) if place.buffer.dtype == BOOL else result

    def store(self, place: Place, value: Value) -> None:
        code = self._code
        dtype = _stored_type(place.buffer)
        value = code.cast("zext", value, dtype)
        pointers, lanes = self._pointers(place)
        for number, pointer in enumerate(pointers):
            part = code.spread(value, lanes) if lanes > 1 else code.lane(value, number)
            code.write(f"store {part}, {pointer}, align {dtype.itemsize}")

    def _pointers(self, place: Place) -> tuple[list[Value], int]:
        """The pointers for an access, and the number of elements behind each.

        There is one pointer if the lanes are adjacent or all the same, and otherwise one for each lane.
        """
        terms, offset = self._terms(place.address)
        step = place.address.factor(self._axis) if self.lanes > 1 else 0
        dtype = _stored_type(place.buffer)
        base = self._advanced(
            self._setting.start_of(place.buffer), dtype, [term for term in terms if term[0].lanes == 1]
        )
        varying = [term for term in terms if term[0].lanes > 1]
        is_together = not varying and step in (0, 1)
        pointers = []
        for lane in range(1 if is_together else self.lanes):
            own = [(self._code.lane(value, lane), factor) for value, factor in varying]
            pointers.append(self._advanced(base, dtype, [*own, (constant(offset + lane * step, INT64), 1)]))
        return pointers, self.lanes if is_together and step else 1

    def _advanced(self, pointer: Value, dtype: np.dtype, terms: Sequence[tuple[Value, int]]) -> Value:
        for value, factor in terms:
            if value.name != "0":
                count = value if factor == 1 else self._code.binary("mul", value, factor)
                text = f"getelementptr {type_name(dtype)}, {pointer}, {count}"
                pointer = self._code.value(text, POINTER, 1, [pointer, count])
        return pointer

    def _terms(self, affine: Affine) -> tuple[list[tuple[Value, int]], int]:
        """An index's values with their factors, those of the outer loops first, and its constant part."""
        terms = []
        offset = affine.constant
        for term, factor in affine.terms:
            if isinstance(term, Element):
                terms.append((self.value(term), factor))
            if term in self._setting.origins:
                terms.append((self._setting.origins[term], factor))
            if term in self.positions:
                counter, past = self.positions[term]
                offset += past * factor
                if not counter.is_constant:
                    terms.append((counter, factor))
        return sorted(terms, key=lambda term: term[0].depth), offset


def _stored_type(buffer: Buffer) -> np.dtype:
    return _BYTE if buffer.dtype == BOOL else buffer.dtype

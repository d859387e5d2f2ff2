"""Writing LLVM's instructions. Each goes to the outermost loop that has its operands, and is written there once."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from basic_model.execution.backends.native.nodes import BOOL, INT64

POINTER = np.dtype(object)


class Value(NamedTuple):
    """A scalar, or a vector of several `lanes`. It is known within the loops down to `depth`."""

    name: str
    dtype: np.dtype
    lanes: int = 1
    depth: int = 0

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    @property
    def is_constant(self) -> bool:
        return self.name[0] not in "%@"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "float" if dtype.itemsize == 4 else "double"
    else:
        scalar = {"b": "i1", "O": "ptr"}.get(dtype.kind, f"i{8 * dtype.itemsize}")
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def constant(number: Any, dtype: np.dtype) -> Value:
    if dtype.kind == "f":
        # LLVM writes a float as the bits of the equal double.
        return Value("0x" + struct.pack(">d", dtype.type(number)).hex(), dtype)
    if dtype == BOOL:
        return Value("true" if number else "false", dtype)
    return Value(str(int(number)), dtype)


@dataclass
class _Level:
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)


@dataclass
class Counter:
    """A loop that is being written. Set `following` to the next values of `carried`, which it has after the loop."""

    index: Value
    carried: list[Value]
    following: list[Value]


class Code:
    """Collects the text of one function after another. `declarations` has the functions that they call."""

    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self._levels = [_Level()]
        self._numbers = itertools.count()

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def write(self, *lines: str) -> None:
        self._levels[-1].lines += lines

    def take_lines(self) -> list[str]:
        """Take out all that has been written. None of its values is reused, as memory may change meanwhile."""
        [level] = self._levels
        self._levels = [_Level()]
        return level.lines

    def value(self, text: str, dtype: np.dtype, lanes: int, operands: Sequence[Value], stays: bool = False) -> Value:
        """The result of an instruction. One that `stays` is made at this very place, as a load after a store must."""
        depth = len(self._levels) - 1 if stays else max([operand.depth for operand in operands], default=0)
        level = self._levels[depth]
        if stays or text not in level.known:
            level.known[text] = Value(f"%v{next(self._numbers)}", dtype, lanes, depth)
            level.lines.append(f"{level.known[text].name} = {text}")
        return level.known[text]

    @contextmanager
    def loop(self, end: int, step: int = 1, firsts: Sequence[Value] = ()) -> Iterator[Counter]:
        """Write a loop from 0 to `end`, which is a positive multiple of `step`. It carries values from `firsts` on."""
        if end == step:
            once = Counter(constant(0, INT64), list(firsts), [])
            yield once
            return
        depth = len(self._levels)
        index, *carried = (
            Value(f"%v{next(self._numbers)}", first.dtype, first.lanes, depth)
            for first in [constant(0, INT64), *firsts]
        )
        counter = Counter(index, carried, [])
        self._levels.append(_Level())
        yield counter
        body = self._levels.pop().lines

        entry, start, latch, done = (self.label() for _ in range(4))
        self.write(f"br label %{entry}", f"{entry}:", f"br label %{start}", f"{start}:")
        self.write(f"{index.name} = phi i64 [0, %{entry}], [{index.name}.next, %{latch}]")
        for value, first, following in zip(carried, firsts, counter.following, strict=True):
            self.write(f"{value.name} = phi {value.type} [{first.name}, %{entry}], [{following.name}, %{latch}]")
        self.write(*body, f"br label %{latch}", f"{latch}:")
        self.write(f"{index.name}.next = add nuw nsw {index}, {step}")
        self.write(f"{index.name}.more = icmp ne i64 {index.name}.next, {end}")
        self.write(f"br i1 {index.name}.more, label %{start}, label %{done}", f"{done}:")
        counter.following = [value._replace(depth=depth - 1) for value in counter.following]

    def spread(self, value: Value, lanes: int) -> Value:
        """A scalar in each of these lanes."""
        if value.lanes == lanes:
            return value
        if value.is_constant:
            return Value(f"splat ({value})", value.dtype, lanes)
        vector = type_name(value.dtype, lanes)
        first = self.value(f"insertelement {vector} poison, {value}, i64 0", value.dtype, lanes, [value])
        text = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.value(text, value.dtype, lanes, [first])

    def alike(self, *operands: Value | float) -> list[Value]:
        """The operands with one number of lanes. A Python number gets the type of the last value among them."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max(value.lanes for value in values)
        typed = [item if isinstance(item, Value) else constant(item, values[-1].dtype) for item in operands]
        return [self.spread(value, lanes) for value in typed]

    def binary(self, instruction: str, left: Value | float, right: Value | float) -> Value:
        one, other = self.alike(left, right)
        dtype = BOOL if "cmp" in instruction else one.dtype
        return self.value(f"{instruction} {one}, {other.name}", dtype, one.lanes, [one, other])

    def select(self, condition: Value, then: Value | float, otherwise: Value | float) -> Value:
        one, other = (self.spread(value, max(value.lanes, condition.lanes)) for value in self.alike(then, otherwise))
        return self.value(f"select {condition}, {one}, {other}", one.dtype, one.lanes, [condition, one, other])

    def cast(self, instruction: str, value: Value, dtype: np.dtype) -> Value:
        target = type_name(dtype, value.lanes)
        if target == value.type:
            return value._replace(dtype=dtype)
        return self.value(f"{instruction} {value} to {target}", dtype, value.lanes, [value])

    def call(self, function: str, operands: Sequence[Value], dtype: np.dtype, lanes: int) -> Value:
        result = type_name(dtype, lanes)
        self.declarations[f"declare {result} @{function}({', '.join(item.type for item in operands)})"] = None
        return self.value(f"call {result} @{function}({', '.join(map(str, operands))})", dtype, lanes, operands)

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        """One of LLVM's own functions, whose operands and result have one type."""
        values = self.alike(*operands)
        return self.call(f"llvm.{name}.{suffix(values[0])}", values, values[0].dtype, values[0].lanes)

    def lane(self, value: Value, number: int) -> Value:
        if value.lanes == 1:
            return value
        return self.value(f"extractelement {value}, i64 {number}", value.dtype, 1, [value])

    def vector(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        result = Value("poison", scalars[0].dtype, len(scalars))
        for number, scalar in enumerate(scalars):
            text = f"insertelement {result}, {scalar}, i64 {number}"
            result = self.value(text, result.dtype, result.lanes, [result, scalar])
        return result

    def shuffle(self, one: Value, other: Value, lanes: Sequence[int]) -> Value:
        """A vector of these lanes of the two. The lanes of `other` are numbered after those of `one`."""
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.value(
            f"shufflevector {one}, {other}, <{len(lanes)} x i32> <{mask}>", one.dtype, len(lanes), [one, other]
        )


def suffix(value: Value) -> str:
    """The suffix for a value's type in the name of an intrinsic, such as `v8f32`."""
    scalar = f"f{8 * value.dtype.itemsize}" if value.dtype.kind == "f" else type_name(value.dtype)
    return scalar if value.lanes == 1 else f"v{value.lanes}{scalar}"

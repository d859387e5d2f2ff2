"""A program after fusion: statements that read and write buffers. Most are kernels, which are nests of loops."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from basic_model.execution.backends.native.affine import Affine, Shape


@dataclass(eq=False)
class Buffer:
    """Room for `size` elements. `lay_out` gives an `offset` in the arena to those that are scratch, input or output."""

    dtype: np.dtype
    size: int
    kind: Literal["scratch", "input", "output", "variable", "table"] = "scratch"
    # A variable's position among the variables, or a table's bytes.
    source: Any = None
    offset: int = 0
    merged_into: "Buffer | None" = None
    # In the order of making, so that the layout is the same in each process.
    number: int = field(default_factory=itertools.count().__next__)

    @property
    def n_bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def home(self) -> "Buffer":
        """The buffer whose memory it uses."""
        buffer = self
        while buffer.merged_into:
            buffer = buffer.merged_into
        return buffer


class Place(NamedTuple):
    buffer: Buffer
    address: Affine


@dataclass(eq=False)
class Element:
    """One value within a kernel's loops. Besides the elementwise ops, these are the kinds, with their `detail`:

    constant   Its bytes.
    load       The `Place` that it reads.
    same       Nothing: it is its operand.
    position   An `Affine` of the kernel's axes.
    start      The largest value to which its operand is clamped. It is a term of an address.
    total      Nothing: it is a reduction's result so far.
    """

    op: str
    dtype: np.dtype
    operands: Sequence["Element"] = ()
    detail: Any = None


class Store(NamedTuple):
    place: Place
    value: Element


class Totals(NamedTuple):
    """What a kernel accumulates over some of its axes: each total, its first value, and its value after a step.

    If the order of the steps is free, `commutative` names their op, and `terms` has what it takes besides the total.
    """

    axes: tuple[int, ...]
    totals: Sequence[Element]
    firsts: Sequence[Element]
    steps: Sequence[Element]
    vector_axis: int | None
    commutative: str | None
    terms: Sequence[Element]


@dataclass(eq=False)
class Kernel:
    """A nest of loops that makes its stores for each position within `sizes`.

    It overwrites its buffers entirely, unless it `is_partial`.
    """

    sizes: Shape
    stores: Sequence[Store]
    totals: Totals | None = None
    is_partial: bool = False

    @cached_property
    def elements(self) -> list[Element]:
        waiting = [store.value for store in self.stores]
        waiting += [start for store in self.stores for start in starts_in(store.place)]
        if self.totals:
            waiting += [*self.totals.firsts, *self.totals.steps]
        found: dict[Element, None] = {}
        while waiting:
            element = waiting.pop()
            if element not in found:
                found[element] = None
                waiting += starts_in(element.detail) if element.op == "load" else element.operands
        return list(found)

    @property
    def is_elementwise(self) -> bool:
        """Whether it writes each element of its buffers once, and all of them at one address."""
        return self.totals is None and not self.is_partial and self.stores[0].place.buffer.size == math.prod(self.sizes)

    @property
    def is_product(self) -> bool:
        """Whether it multiplies matrices. Its axes are then the batch, the rows, the columns and the depth."""
        return self.totals is not None and self.totals.steps[0].op == "multiply-add"

    @cached_property
    def loads(self) -> list[Place]:
        return [element.detail for element in self.elements if element.op == "load"]


class Copy(NamedTuple):
    """Copies one buffer to another. It costs nothing if `lay_out` can merge the two."""

    target: Buffer
    source: Buffer


class Loop(NamedTuple):
    """Runs `test`, ends unless `flag` is then true, runs `body`, and starts again."""

    test: list["Statement"]
    flag: Buffer
    body: list["Statement"]


class Switch(NamedTuple):
    choice: Buffer
    branches: list[list["Statement"]]


class ReturnIf(NamedTuple):
    """Ends the call with the number in `unmet`, unless that is 0."""

    unmet: Buffer


Statement = Kernel | Copy | Loop | Switch | ReturnIf


class Array(NamedTuple):
    """An input or an output. Its strides count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape


@dataclass
class Routine:
    inputs: list[Array]
    outputs: list[Array]
    variables: list[Buffer]
    statements: list[Statement] = field(default_factory=list)


def starts_in(place: Place) -> list[Element]:
    return [term for term, _ in place.address.terms if isinstance(term, Element)]


def kernels_in(statements: Sequence[Statement]) -> Iterator[Kernel]:
    for statement in statements:
        match statement:
            case Kernel():
                yield statement
            case Loop():
                yield from kernels_in([*statement.test, *statement.body])
            case Switch():
                yield from kernels_in([item for branch in statement.branches for item in branch])

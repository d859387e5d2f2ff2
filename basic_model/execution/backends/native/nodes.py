"""The few kinds of nodes to which HLO's ops come down. All shapes are static.

    input, variable, table   Arrays that are there before the call. A table is a constant that isn't a scalar.
    constant, iota           A scalar, and the positions along an axis.
    add, tanh, select, ...   Elementwise ops, under HLO's names.
    view                     Its operand at a `Window`: a broadcast, transpose, slice, reverse or gather.
    copy, flat               Its operand in a buffer of its own; and such a buffer as one axis.
    concatenate, update      Arrays side by side; and an array with a `Window` of it overwritten.
    reduce, loop, switch     These have several values, each of which is a node of the kind `result`.
    carried, exit_unless     A variable of a loop, and the place where the loop may end.

Any index that comes from the data is clamped, so no node can fail, and none has an effect.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from basic_model.execution.backends.native.affine import Index, Shape

BOOL = np.dtype(bool)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)

Item = TypeVar("Item")


@dataclass(eq=False)
class Region:
    """The whole program, the body of a loop, or a branch."""

    depth: int = 0
    is_loop: bool = False
    nodes: list["Node"] = field(default_factory=list)
    results: Sequence["Node"] = ()


@dataclass(eq=False)
class Node:
    """An array. `strides` are those that it has if it gets a buffer. `number` counts nodes in the order of making."""

    op: str
    dtype: np.dtype
    shape: Shape
    operands: tuple["Node", ...]
    detail: Any
    strides: Shape
    region: Region
    number: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Maker(Protocol[Item]):
    """Makes elementwise ops, on whole arrays or on single elements."""

    def constant(self, value: Any, dtype: np.dtype) -> Item: ...

    def apply(self, op: str, operands: Sequence[Item], dtype: np.dtype | None = None, detail: Any = None) -> Item: ...


# A function of scalars, such as the sum of a reduction. It takes a maker and its arguments.
ScalarFunction = Callable[[Maker[Any], Sequence[Any]], list[Any]]


class Window(NamedTuple):
    """Where each element of one array lies in a larger one.

    Attributes:
        positions: The element's index in the larger array, before any start is added.
        starts: The node's last operands are offsets, which are known only at run time. This has the axis that each one
            moves, and its largest value.
    """

    positions: Index
    starts: tuple[tuple[int, int], ...] = ()


class Update(NamedTuple):
    """The `detail` of an `update` node, whose operands are the array, the inputs and the starts.

    `combine(old, *inputs)` gives a new element. Without it, the first input does.
    """

    window: Window
    combine: ScalarFunction | None = None


class Reduction(NamedTuple):
    """The `detail` of a `reduce` node, whose operands are the inputs and then each result's first value.

    `combine(*results, *inputs)` is one step.

    Attributes:
        vector_axis: The axis of the inputs whose elements are taken several at a time.
        commutative: The name of the one op that `combine` is, if the order of its steps is free.
    """

    axes: tuple[int, ...]
    n_inputs: int
    combine: ScalarFunction
    vector_axis: int | None
    commutative: str | None = None


class Repetition(NamedTuple):
    """The `detail` of a `loop` node. Its operands are the first values of `carried`, and `body` gives the next."""

    carried: Sequence[Node]
    body: Region
    exit: Node


class Graph(NamedTuple):
    """A whole program. Unless `unmet` is 0 it ends early, and leaves the variables as they were."""

    inputs: list[Node]
    variables: list[Node]
    region: Region
    outputs: list[Node]
    new_values: list[Node]
    unmet: Node

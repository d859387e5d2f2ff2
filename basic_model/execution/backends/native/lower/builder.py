"""Makes nodes. It reuses an equal one, drops those that change nothing, and moves out of a loop what stays the same."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from basic_model.execution.backends.native.affine import (
    Affine,
    Index,
    Shape,
    address,
    along,
    strides_for,
    vector_axis,
    weighted_sum,
    whole_index,
)
from basic_model.execution.backends.native.nodes import BOOL, Node, Region, ScalarFunction, Update, Window

# For some axes of an array: the node that says where a window starts, and the largest start that fits.
Starts = Sequence[tuple[int, Node, int]]


class Builder:
    def __init__(self) -> None:
        self.regions = [Region()]
        self._known: dict[tuple[Any, ...], Node] = {}
        self._numbers = itertools.count()

    @contextmanager
    def region(self, is_loop: bool) -> Iterator[Region]:
        self.regions.append(Region(len(self.regions), is_loop))
        yield self.regions[-1]
        self.regions.pop()

    def new(
        self,
        op: str,
        dtype: np.dtype,
        shape: Shape,
        operands: Sequence[Node] = (),
        detail: Any = None,
        strides: Shape | None = None,
        region: Region | None = None,
    ) -> Node:
        """A new node, which is never shared. By default it lies in the innermost region."""
        region = region or self.regions[-1]
        strides = strides or strides_for(shape, vector_axis(shape))
        node = Node(op, dtype, shape, tuple(operands), detail, strides, region, next(self._numbers))
        region.nodes.append(node)
        return node

    def node(
        self,
        op: str,
        dtype: np.dtype,
        shape: Shape,
        operands: Sequence[Node] = (),
        detail: Any = None,
        strides: Shape | None = None,
    ) -> Node:
        """A node that depends on nothing but these arguments. An equal one is reused, and it is moved out of loops."""
        if 0 in shape:
            op, operands, detail = "table", (), b""
        # Nothing is moved out of a branch, as the branch may never be taken.
        branch = next(region for region in reversed(self.regions) if not region.is_loop)
        region = max([branch, *(operand.region for operand in operands)], key=lambda region: region.depth)
        key = op, dtype, shape, detail, strides, region, *operands
        if key not in self._known:
            self._known[key] = self.new(op, dtype, shape, operands, detail, strides, region)
        return self._known[key]

    def constant(self, value: Any, dtype: np.dtype) -> Node:
        """A constant array. Its node keeps the bytes, since NaN doesn't equal itself and -0 equals 0."""
        array = np.asarray(value, dtype)
        data = array.tobytes()
        if not array.size or data != data[: dtype.itemsize] * array.size:
            return self.node("table", dtype, array.shape, detail=data, strides=strides_for(array.shape))
        return self.broadcast(self.node("constant", dtype, (), detail=data[: dtype.itemsize]), array.shape)

    def iota(self, dtype: np.dtype, shape: Shape, axis: int) -> Node:
        return self.node("iota", dtype, shape, detail=axis)

    def apply(self, op: str, operands: Sequence[Node], dtype: np.dtype | None = None, detail: Any = None) -> Node:
        """An elementwise op. Scalars among its operands are broadcast. By default it has its last operand's type."""
        dtype = dtype or operands[-1].dtype
        shape = max((operand.shape for operand in operands), key=len)
        operands = [self.broadcast(operand, shape) for operand in operands]
        if op in ("convert", "bitcast-convert") and operands[0].dtype == dtype:
            return operands[0]
        if op == "select" and (condition := value_of(operands[0])) is not None:
            return operands[1] if condition else operands[2]
        if op == "select" and operands[1] is operands[2]:
            return operands[1]
        scalars = [scalar for scalar in map(repeated_scalar, operands) if scalar]
        if shape and len(scalars) == len(operands):
            return self.broadcast(self.apply(op, scalars, dtype, detail), shape)
        return self.node(op, dtype, shape, operands, detail)

    def compare(self, left: Node, direction: str, right: Node) -> Node:
        return self.apply("compare", [left, right], BOOL, direction)

    def view(self, source: Node, shape: Shape, index: Index, starts: Starts = ()) -> Node:
        """The array whose element at some position is `source` at `index` of that position."""
        if not source.size:
            return self.broadcast(self.constant(0, source.dtype), shape)
        window, offsets = self._window(shape, index, starts)
        if not offsets:
            if shape == source.shape and window.positions == whole_index(shape):
                return source
            if is_plain_view(source):
                composed = tuple(position.at(window.positions) for position in source.detail.positions)
                return self.view(source.operands[0], shape, composed)
            if source.op == "concatenate" and (part := _part_of(source, shape, window.positions)):
                return self.view(part[0], shape, part[1])
        return self.node("view", source.dtype, shape, [source, *offsets], window)

    def broadcast(self, source: Node, shape: Shape, axes: Sequence[int] | None = None) -> Node:
        """`source`, spread over `shape`. `axes` says which axis each of its own becomes; by default, the last ones."""
        if axes is None:
            if source.shape == shape:
                return source
            axes = range(len(shape) - len(source.shape), len(shape))
        index = [along(axis) if size > 1 else Affine() for axis, size in zip(axes, source.shape, strict=True)]
        return self.view(source, shape, tuple(index))

    def transpose(self, source: Node, order: Sequence[int]) -> Node:
        shape = tuple(source.shape[axis] for axis in order)
        return self.broadcast(source, shape, [list(order).index(axis) for axis in range(len(order))])

    def take(self, source: Node, axis: int, position: int) -> Node:
        """`source` at one position of an axis, without that axis."""
        shape = source.shape[:axis] + source.shape[axis + 1 :]
        index = list(whole_index(shape))
        index.insert(axis, Affine(position))
        return self.view(source, shape, tuple(index))

    def reshape(self, source: Node, shape: Shape) -> Node:
        """`source` in another shape. Splitting axes is a view, while merging them needs a row-major buffer."""
        if not source.size or repeated_scalar(source):
            return self.view(source, shape, (Affine(),) * len(source.shape))
        index = _split_index(source.shape, shape)
        if index is not None:
            return self.view(source, shape, index)
        place = _row_major(shape)
        if is_plain_view(source) and source.size == source.operands[0].size:
            inner = source.operands[0]
            is_reshape = address(source.detail.positions, strides_for(inner.shape)) == _row_major(source.shape)
            if is_reshape:
                return self.reshape(inner, shape)
        if source.strides != strides_for(source.shape):
            source = self.copy(source, None)
        return self.view(self.node("flat", source.dtype, (source.size,), [source]), shape, (place,))

    def copy(self, source: Node, innermost: int | None) -> Node:
        return self.node("copy", source.dtype, source.shape, [source], strides=strides_for(source.shape, innermost))

    def concatenate(self, parts: Sequence[Node], axis: int) -> Node:
        first = parts[0]
        length = sum(part.shape[axis] for part in parts)
        parts = [part for part in parts if part.size]
        if len(parts) == 1:
            return parts[0]
        return self.node(
            "concatenate", first.dtype, (*first.shape[:axis], length, *first.shape[axis + 1 :]), parts, axis
        )

    def update(
        self,
        array: Node,
        inputs: Sequence[Node],
        index: Index,
        starts: Starts = (),
        combine: ScalarFunction | None = None,
    ) -> Node:
        """`array`, with the elements of `inputs` put where `index` says, one after another."""
        if not inputs[0].size:
            return array
        window, offsets = self._window(inputs[0].shape, index, starts)
        return self.node("update", array.dtype, array.shape, [array, *inputs, *offsets], Update(window, combine))

    def _window(self, shape: Shape, index: Index, starts: Starts) -> tuple[Window, list[Node]]:
        """The window, and the nodes of its starts. A start that is known while compiling goes into the index."""
        whole = whole_index(shape)
        positions = [position.at(whole) for position in index]
        limits, offsets = [], []
        for axis, start, most in starts:
            known = value_of(start) if most else 0
            if known is None:
                limits.append((axis, most))
                offsets.append(self.broadcast(start, shape))
            else:
                positions[axis] = positions[axis].shifted(min(max(int(known), 0), most))
        return Window(tuple(positions), tuple(limits)), offsets


def value_of(node: Node) -> float | None:
    """The one value of all of a node's elements, if that is known while compiling."""
    scalar = repeated_scalar(node)
    if scalar is None or scalar.op != "constant":
        return None
    return np.frombuffer(scalar.detail, scalar.dtype).item()


def is_plain_view(node: Node) -> bool:
    return node.op == "view" and len(node.operands) == 1


def repeated_scalar(node: Node) -> Node | None:
    if is_plain_view(node):
        node = node.operands[0]
    return None if node.shape else node


def _row_major(shape: Shape) -> Affine:
    return address(whole_index(shape), strides_for(shape))


def _split_index(old: Shape, new: Shape) -> Index | None:
    """The index for a reshape, if it merges no axes."""
    axes = [axis for axis, size in enumerate(new) if size > 1]
    index = []
    for size in old:
        parts = []
        while size > 1:
            axis = axes.pop(0)
            size, rest = divmod(size, new[axis])
            if rest:
                return None
            parts.append((along(axis), size))
        index.append(weighted_sum(parts))
    return tuple(index)


def _part_of(joined: Node, shape: Shape, index: Index) -> tuple[Node, Index] | None:
    """The part of a concatenation in which a whole view lies, if there is one, and the index there."""
    axis = joined.detail
    position = index[axis]
    reaches = [factor * (shape[term] - 1) for term, factor in position.terms]
    lowest = position.constant + sum(reach for reach in reaches if reach < 0)
    highest = position.constant + sum(reach for reach in reaches if reach > 0)
    start = 0
    for part in joined.operands:
        if start <= lowest and highest < start + part.shape[axis]:
            return part, (*index[:axis], position.shifted(-start), *index[axis + 1 :])
        start += part.shape[axis]
    return None


def product_of(shape: Shape, axes: Sequence[int]) -> int:
    return math.prod(shape[axis] for axis in axes)

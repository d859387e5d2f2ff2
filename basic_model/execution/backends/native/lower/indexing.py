"""The ops that move elements, as views and updates. XLA's "Operation semantics" defines each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from basic_model.execution.backends.native.affine import Affine, Shape, along, whole_index
from basic_model.execution.backends.native.lower.builder import Builder
from basic_model.execution.backends.native.lower.hlo import lacking
from basic_model.execution.backends.native.nodes import BOOL, INT64, Maker, Node, ScalarFunction
from basic_model.graph.private_api import HloInstruction


def sliced(build: Builder, source: Node, shape: Shape, instruction: HloInstruction) -> Node:
    ranges = enumerate(instruction.slice_dimensions)
    return build.view(source, shape, tuple(along(axis, item.stride, item.start) for axis, item in ranges))


def reverse(build: Builder, source: Node, axes: Sequence[int]) -> Node:
    index = list(whole_index(source.shape))
    for axis in axes:
        index[axis] = along(axis, -1, source.shape[axis] - 1)
    return build.view(source, source.shape, tuple(index))


def padded(build: Builder, source: Node, filler: Node, padding: Sequence[tuple[int, int, int]]) -> Node:
    """`source`, padded with `filler`.

    `padding` has, for each axis, how much goes before, after and between the elements. A negative amount cuts.
    """
    if not any(map(any, padding)):
        return source
    whole_shape, shape, placing, cutting = [], [], [], []
    for axis, (size, (before, after, between)) in enumerate(zip(source.shape, padding, strict=True)):
        spread = size + max(size - 1, 0) * between
        whole_shape.append(max(before, 0) + spread + max(after, 0))
        shape.append(before + spread + after)
        placing.append(along(axis, between + 1, max(before, 0)))
        cutting.append(along(axis, 1, max(-before, 0)))
    whole = build.update(build.broadcast(filler, tuple(whole_shape)), [source], tuple(placing))
    return build.view(whole, tuple(shape), tuple(cutting))


def dynamic_slice(build: Builder, source: Node, starts: Sequence[Node], shape: Shape) -> Node:
    limited = [(axis, start, source.shape[axis] - shape[axis]) for axis, start in enumerate(starts)]
    return build.view(source, shape, whole_index(shape), limited)


def dynamic_update_slice(build: Builder, array: Node, part: Node, starts: Sequence[Node]) -> Node:
    if part.shape == array.shape:
        return part
    limited = [(axis, start, array.shape[axis] - part.shape[axis]) for axis, start in enumerate(starts)]
    return build.update(array, [part], whole_index(part.shape), limited)


def gather(build: Builder, source: Node, indices: Node, shape: Shape, instruction: HloInstruction) -> Node:
    axes = instruction.gather_dimension_numbers
    batches = zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True)
    windows = Windows(source.shape, shape, axes.offset_dims, axes.collapsed_slice_dims, dict(batches))
    return build.view(source, shape, *windows.place(build, indices, axes.index_vector_dim, axes.start_index_map))


def scatter(build: Builder, operands: Sequence[Node], instruction: HloInstruction, combine: ScalarFunction) -> Node:
    """`operands[0]` with the updates combined into it. A window that doesn't lie wholly within it is left out."""
    if len(operands) != 3:
        raise lacking("scatter into several arrays")
    array, indices, values = operands
    axes = instruction.scatter_dimension_numbers
    batches = zip(axes.input_batching_dims, axes.scatter_indices_batching_dims, strict=True)
    windows = Windows(array.shape, values.shape, axes.update_window_dims, axes.inserted_window_dims, dict(batches))
    index, starts = windows.place(build, indices, axes.index_vector_dim, axes.scatter_dims_to_operand_dims)

    def combine_if_inside(maker: Maker[Any], arguments: Sequence[Any]) -> list[Any]:
        old, new, *flat = arguments
        is_inside = maker.constant(True, BOOL)
        for start, (_, _, most) in zip(flat, starts, strict=True):
            start = maker.apply("convert", [start], INT64)
            for direction, bound in ("GE", 0), ("LE", most):
                fits = maker.apply("compare", [start, maker.constant(bound, INT64)], BOOL, direction)
                is_inside = maker.apply("and", [is_inside, fits])
        return [maker.apply("select", [is_inside, *combine(maker, [old, new]), old])]

    return build.update(array, [values, *(start for _, start, _ in starts)], index, starts, combine_if_inside)


class Windows:
    """The windows of an array that a gather takes out, or a scatter puts in. Together they have the shape `stacked`.

    Args:
        window_axes: The axes of `stacked` that run within a window. The others count the windows, as the indices' do.
        dropped: The axes of the array along which a window has the size 1, and that `stacked` lacks.
        batches: For more such axes, the axis of the indices that runs along with each.
    """

    def __init__(
        self, array: Shape, stacked: Shape, window_axes: Sequence[int], dropped: Sequence[int], batches: dict[int, int]
    ) -> None:
        self._array = array
        self._stacked = stacked
        self._batches = batches
        self._counting = [axis for axis in range(len(stacked)) if axis not in window_axes]
        kept = [axis for axis in range(len(array)) if axis not in dropped and axis not in batches]
        self._within = dict(zip(kept, window_axes, strict=True))

    def place(
        self, build: Builder, indices: Node, vector_axis: int, indexed_axes: Sequence[int]
    ) -> tuple[tuple[Affine, ...], list[tuple[int, Node, int]]]:
        """The index and the starts. Along `vector_axis`, `indices` has a start for each of `indexed_axes`."""
        index = [Affine()] * len(self._array)
        for axis, stacked_axis in self._within.items():
            index[axis] = along(stacked_axis)
        for axis, axis_of_indices in self._batches.items():
            index[axis] = along(self._counting[axis_of_indices - (axis_of_indices > vector_axis)])

        starts = []
        for position, axis in enumerate(indexed_axes):
            start = indices
            if vector_axis < len(indices.shape):
                start = build.take(indices, vector_axis, position)
            size = self._stacked[self._within[axis]] if axis in self._within else 1
            starts.append((axis, build.broadcast(start, self._stacked, self._counting), self._array[axis] - size))
        return tuple(index), starts


def bitcast(build: Builder, source: Node, dtype: np.dtype, shape: Shape) -> Node:
    """A bitcast between types of different sizes. The narrower array has a last axis for the parts, lowest first."""
    old, new = (np.dtype(f"u{item.itemsize}") for item in (source.dtype, dtype))
    bits = build.apply("bitcast-convert", [source], old)
    if new.itemsize < old.itemsize:
        shifts = build.apply(
            "multiply", [build.iota(old, shape, len(shape) - 1), build.constant(8 * new.itemsize, old)]
        )
        repeated = build.broadcast(bits, shape, range(len(source.shape)))
        result = build.apply("convert", [build.apply("shift-right-logical", [repeated, shifts])], new)
    else:
        result = build.constant(0, new)
        for position in range(source.shape[-1]):
            part = build.apply("convert", [build.take(bits, len(shape), position)], new)
            shifted = build.apply("shift-left", [part, build.constant(8 * old.itemsize * position, new)])
            result = build.apply("or", [result, shifted])
    return build.apply("bitcast-convert", [result], dtype)

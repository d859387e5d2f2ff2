"""The ops that combine many elements into one: reductions, matrix products, windows and sorting."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.affine import (
    Affine,
    Shape,
    address,
    along,
    vector_axis,
    weighted_sum,
    whole_index,
)
from basic_model.execution.backends.native.lower.builder import Builder, is_plain_view, product_of
from basic_model.execution.backends.native.lower.hlo import in_total_order, lacking
from basic_model.execution.backends.native.lower.indexing import padded
from basic_model.execution.backends.native.nodes import BOOL, INT32, Maker, Node, Reduction, ScalarFunction
from basic_model.graph.private_api import HloInstruction

# So few terms are written out as elementwise ops, which then fuse with their neighbours.
_MOST_WRITTEN_OUT = 4
# A longer sum of float32 values would lose digits that TensorFlow's tree of sums keeps.
_MOST_SINGLE_PRECISION_TERMS = 8192
# A long sum along the vector axis is kept in at least so many parts.
_FEWEST_LANES = 16
# Sorting and running sums pair each element with all others, which is quick only for so many.
_MOST_PAIRED = 1024
_FLOAT64 = np.dtype(np.float64)


def reduce(
    build: Builder,
    inputs: Sequence[Node],
    firsts: Sequence[Node],
    axes: Sequence[int],
    combine: ScalarFunction,
    commutative: str | None = None,
    along_axis: int | None = None,
) -> list[Node]:
    """Reduce `inputs` over `axes`, from the values `firsts`, with `combine` as the step.

    `along_axis` is for inputs that are better read along another axis than their shape suggests.
    """
    whole = inputs[0].shape
    kept = [axis for axis in range(len(whole)) if axis not in axes]
    shape = tuple(whole[axis] for axis in kept)
    n_terms = product_of(whole, axes)
    if n_terms <= _MOST_WRITTEN_OUT or 0 in shape:
        return _written_out(build, inputs, firsts, axes, combine)
    dtype = inputs[0].dtype
    axis = vector_axis(whole) if along_axis is None else along_axis
    n_sums = min(whole[axis or 0], _FEWEST_LANES) if axis in axes else 1
    if commutative == "add" and dtype == np.float32 and n_terms > n_sums * _MOST_SINGLE_PRECISION_TERMS:
        wide, first = (build.apply("convert", [node], _FLOAT64) for node in (*inputs, *firsts))
        [result] = reduce(build, [wide], [first], axes, _add, commutative, along_axis)
        return [build.apply("convert", [result], dtype)]

    if axis in axes and not commutative:
        axis = None if vector_axis(shape) is None else kept[vector_axis(shape) or 0]
    detail = Reduction(tuple(sorted(axes)), len(inputs), combine, axis, commutative)
    reduction = build.node("reduce", dtype, whole, [*inputs, *firsts], detail)
    return [build.node("result", first.dtype, shape, [reduction], position) for position, first in enumerate(firsts)]


def total(build: Builder, terms: Node, axes: Sequence[int], along_axis: int | None = None) -> Node:
    return reduce(build, [terms], [build.constant(0, terms.dtype)], axes, _add, "add", along_axis)[0]


def _written_out(
    build: Builder, inputs: Sequence[Node], firsts: Sequence[Node], axes: Sequence[int], combine: ScalarFunction
) -> list[Node]:
    """A short reduction, as one elementwise op for each term."""
    whole = inputs[0].shape
    axes = sorted(axes)
    shape = tuple(size for axis, size in enumerate(whole) if axis not in axes)
    results = list(firsts)
    if 0 not in shape:
        for positions in itertools.product(*(range(whole[axis]) for axis in axes)):
            index = list(whole_index(shape))
            for axis, position in zip(axes, positions, strict=True):
                index.insert(axis, Affine(position))
            results = combine(build, [*results, *(build.view(node, shape, tuple(index)) for node in inputs)])
    return [build.broadcast(result, shape) for result in results]


def dot(build: Builder, left: Node, right: Node, shape: Shape, instruction: HloInstruction) -> Node:
    """A matrix product is a reduction over `[batch, rows, columns, depth]`, whose inputs are broadcasts."""
    axes = instruction.dot_dimension_numbers
    left = _as_matrices(build, left, axes.lhs_batch_dimensions, axes.lhs_contracting_dimensions)
    right = _as_matrices(build, right, axes.rhs_batch_dimensions, axes.rhs_contracting_dimensions)
    batch, rows, depth = left.shape
    whole = batch, rows, right.shape[1], depth
    zero = build.constant(0, left.dtype)

    def spread(left: Node, right: Node) -> list[Node]:
        return [build.broadcast(left, whole, [0, 1, 3]), build.broadcast(right, whole, [0, 2, 3])]

    axis = vector_axis(whole[:3])
    matrix = left if rows > 1 else right
    if 1 in whole[1:3] and depth > _MOST_WRITTEN_OUT and _stride(matrix, 2) == 1:
        # A matrix times a vector, whose rows can be read as they lie.
        return build.reshape(total(build, build.apply("multiply", spread(left, right)), [3], along_axis=3), shape)
    if axis == 1 and _stride(left, 1) != 1:
        left = build.copy(left, innermost=1)
    if axis == 2 and _stride(right, 1) != 1:
        right = build.copy(right, innermost=1)
    return build.reshape(reduce(build, spread(left, right), [zero], [3], _multiply_add, along_axis=axis)[0], shape)


def _as_matrices(build: Builder, source: Node, batch: Sequence[int], summed: Sequence[int]) -> Node:
    """An operand of a product, in the shape `[batch, rows, depth]`."""
    free = [axis for axis in range(len(source.shape)) if axis not in batch and axis not in summed]
    shape = tuple(product_of(source.shape, axes) for axes in (batch, free, summed))
    return build.reshape(build.transpose(source, [*batch, *free, *summed]), shape)


def _stride(node: Node, axis: int) -> int:
    """How far apart the elements along an axis lie in the buffer from which they will be read."""
    if is_plain_view(node):
        return address(node.detail.positions, node.operands[0].strides).factor(axis)
    return node.strides[axis]


def _add(maker: Maker[Any], arguments: Sequence[Any]) -> list[Any]:
    return [maker.apply("add", arguments)]


def _multiply_add(maker: Maker[Any], arguments: Sequence[Any]) -> list[Any]:
    so_far, left, right = arguments
    return [maker.apply("multiply-add", [left, right, so_far])]


def reduce_window(
    build: Builder, operands: Sequence[Node], shape: Shape, instruction: HloInstruction, combine: ScalarFunction
) -> list[Node]:
    """Pooling and running sums: a reduction over further axes, which run within the window."""
    count = len(operands) // 2
    inputs, firsts = operands[:count], operands[count:]
    window = instruction.window.dimensions
    if any(item.window_reversal for item in window):
        raise lacking("reversed windows")
    if math.prod(item.size for item in window) > _MOST_PAIRED:
        raise DeclinedError("it has a long running sum, or a large window", is_slower=True)
    rank = len(shape)
    padding = [(item.padding_low, item.padding_high, item.base_dilation - 1) for item in window]
    index = tuple(
        weighted_sum([(along(axis), item.stride), (along(rank + axis), item.window_dilation)])
        for axis, item in enumerate(window)
    )
    whole = (*shape, *(item.size for item in window))
    pairs = zip(inputs, firsts, strict=True)
    windows = [build.view(padded(build, node, first, padding), whole, index) for node, first in pairs]
    return reduce(build, windows, firsts, range(rank, 2 * rank), combine)


def sort(build: Builder, operands: Sequence[Node], axis: int, is_before: ScalarFunction) -> list[Node]:
    """A stable sort for short arrays. An element's new place is the number of elements that precede it."""
    shape = operands[0].shape
    if shape[axis] > _MOST_PAIRED:
        raise DeclinedError("it sorts a long array", is_slower=True)
    rank = len(shape)
    pairs = (*shape, shape[axis])
    other_axes = [rank if number == axis else number for number in range(rank)]
    own = [build.broadcast(node, pairs, range(rank)) for node in operands]
    other = [build.broadcast(node, pairs, other_axes) for node in operands]
    [is_less] = is_before(build, [node for pair in zip(other, own, strict=True) for node in pair])
    [is_greater] = is_before(build, [node for pair in zip(own, other, strict=True) for node in pair])
    is_earlier = build.compare(build.iota(INT32, pairs, rank), "LT", build.iota(INT32, pairs, axis))
    # Some comparisons hold both ways for equal elements.
    is_tie = build.compare(is_less, "EQ", is_greater)
    precedes = build.apply("convert", [build.apply("select", [is_tie, is_earlier, is_less])], INT32)
    places = total(build, precedes, [rank])
    index = list(whole_index(shape))
    index[axis] = Affine()
    return [build.update(node, [node], tuple(index), [(axis, places, shape[axis] - 1)]) for node in operands]


def top_k(build: Builder, source: Node, shape: Shape, is_largest: bool) -> list[Node]:
    def is_before(maker: Maker[Any], arguments: Sequence[Any]) -> list[Any]:
        values = arguments[:2]
        if source.dtype.kind == "f":
            values = [in_total_order(maker, value) for value in values]
        return [maker.apply("compare", values, BOOL, "GT" if is_largest else "LT")]

    last = len(shape) - 1
    results = sort(build, [source, build.iota(INT32, source.shape, last)], last, is_before)
    return [build.view(node, shape, whole_index(shape)) for node in results]

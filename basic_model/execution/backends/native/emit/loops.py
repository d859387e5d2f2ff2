"""A kernel's loops. The innermost goes by vectors, and a reduction keeps a tile of totals in registers."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from basic_model.execution.backends.native.emit.access import Point, Positions, Setting
from basic_model.execution.backends.native.emit.arithmetic import across_lanes, compute, neutral
from basic_model.execution.backends.native.emit.code import Value, constant
from basic_model.execution.backends.native.kernels import Kernel, Totals, starts_in
from basic_model.execution.backends.native.machine import Processor
from basic_model.execution.backends.native.nodes import INT64

_ZERO = constant(0, INT64)
_MOST_TILE_ROWS = 8
_SMALLEST_BLOCK = 8
_LONG_SUM = 1024

# A loop's counter, how far past that, and a number of elements.
Span = tuple[Value, int, int]
# Gives the next totals at these positions.
Step = Callable[[Positions, list[Value]], list[Value]]


class Loops:
    """Writes a kernel's loops, over `sizes` if those are only a thread's part."""

    def __init__(self, setting: Setting, kernel: Kernel, sizes: Sequence[int], processor: Processor) -> None:
        self._code = setting.code
        self._origin = Point(setting, {})
        self._kernel = kernel
        self._registers = processor.registers
        self._sizes = list(sizes)
        self._target = kernel.stores[0].place
        self._lanes = processor.vector_bytes // max(self._target.buffer.dtype.itemsize, 4)

    def write(self) -> None:
        totals = self._kernel.totals
        axes = [axis for axis, size in enumerate(self._sizes) if size > 1 and not (totals and axis in totals.axes)]
        # In the order of the target's memory. Axes that don't move in it, as a scatter's, keep their order.
        axes.sort(key=lambda axis: -abs(self._target.address.factor(axis)))
        if totals is None:
            self._elementwise(self._merged(axes))
        elif totals.vector_axis in totals.axes:
            self._across_vectors(axes, totals)
        else:
            axes = self._merged(sorted(axes, key=lambda axis: axis == totals.vector_axis))
            self._tiled([axis for axis in axes if axis != totals.vector_axis], totals)

    def _merged(self, axes: list[int]) -> list[int]:
        """These axes, with two merged into one loop wherever they are contiguous in all that is read and written."""
        affines = [place.address for place in [*self._kernel.loads, self._target]]
        affines += [element.detail for element in self._kernel.elements if element.op == "position"]
        merged = axes[:1]
        for inner in axes[1:]:
            outer = merged[-1]
            if all(affine.factor(outer) == affine.factor(inner) * self._sizes[inner] for affine in affines):
                self._sizes[inner] *= self._sizes[merged.pop()]
            merged.append(inner)
        return merged

    def _elementwise(self, axes: list[int]) -> None:
        stores = self._kernel.stores
        place, element = stores[0]
        axis = next((axis for axis in reversed(axes) if place.address.factor(axis) == 1), None)
        is_copy = len(stores) == 1 and element.op == "load"
        if is_copy and axis is not None and element.detail.address.factor(axis) not in (0, 1):
            if self._transposed(axes, axis):
                return
            # Moving scattered elements gains nothing from vectors.
            axis = None
        for positions in self._each([other for other in axes if other != axis]):
            for counter, past, lanes in self._spans(axis, self._lanes):
                self._origin.along(axis, lanes, {**positions, **_at(axis, counter, past)}).make(stores)

    def _transposed(self, axes: list[int], axis: int) -> bool:
        """Write a copy that swaps two axes by square blocks. Returns False if it is no such copy, or none fits."""
        [(place, element)] = self._kernel.stores
        source = element.detail
        across = next((other for other in axes if source.address.factor(other) == 1), None)
        if across is None or starts_in(source) or starts_in(place):
            return False
        sizes = self._sizes[axis], self._sizes[across]
        block = next((size for size in (self._lanes, _SMALLEST_BLOCK) if sizes[0] % size == sizes[1] % size == 0), None)
        if block is None:
            return False

        code = self._code
        half = block // 2
        interleavings = [[lane + start + side for lane in range(half) for side in (0, block)] for start in (0, half)]
        for positions in self._each([other for other in axes if other not in (axis, across)]):
            with code.loop(sizes[1], block) as row, code.loop(sizes[0], block) as column:
                corner = self._origin.moved({**positions, across: (row.index, 0), axis: (column.index, 0)})
                vectors = [
                    corner.along(across, block, {axis: (column.index, past)}).load(source) for past in range(block)
                ]
                # Each round moves one bit of the vector's number into the lane's.
                for _ in range(block.bit_length() - 1):
                    pairs = zip(vectors[:half], vectors[half:], strict=True)
                    vectors = [code.shuffle(*pair, lanes) for pair in pairs for lanes in interleavings]
                for past, vector in enumerate(vectors):
                    corner.along(axis, block, {across: (row.index, past)}).store(place, vector)
        return True

    def _tiled(self, axes: list[int], totals: Totals) -> None:
        """Write a reduction in which each lane has its own total. A tile's rows and vectors share their loads."""
        axis = totals.vector_axis
        # Unless some load is the same for all rows, there is nothing to share.
        shared = [row for row in axes[-1:] if any(not place.address.factor(row) for place in self._kernel.loads)]
        row_axis = shared[0] if shared else None
        n_rows, n_vectors = self._tile_shape(row_axis, axis, len(totals.totals))

        for positions in self._each([other for other in axes if other != row_axis]):
            for column, first_column, width in self._spans(axis, n_vectors * self._lanes):
                for row, first_row, height in self._spans(row_axis, n_rows):
                    points = []
                    for down, right in itertools.product(range(height), range(0, width, self._lanes)):
                        corner = {**_at(row_axis, row, first_row + down), **_at(axis, column, first_column + right)}
                        points.append(
                            self._origin.along(axis, min(self._lanes, width - right), {**positions, **corner})
                        )
                    self._tile(points, totals)

    def _tile_shape(self, row_axis: int | None, axis: int | None, n_totals: int) -> tuple[int, int]:
        """The rows and vectors of a tile. It leaves registers for the operands, and prefers rows that divide evenly."""
        rows, columns = (1 if item is None else self._sizes[item] for item in (row_axis, axis))
        room = self._registers * 3 // 4 // n_totals
        widest = self._registers // 8 if rows > 2 else room // 3
        n_vectors = max(min(-(-columns // self._lanes), widest), 1)
        most = max(min(room // n_vectors, _MOST_TILE_ROWS, rows), 1)
        n_rows = next((count for count in range(most, most * 2 // 3 - 1, -1) if count and rows % count == 0), most)
        return n_rows, n_vectors

    def _tile(self, points: Sequence[Point], totals: Totals) -> None:
        code = self._code
        count = len(totals.totals)

        def step(positions: Positions, values: list[Value]) -> list[Value]:
            following = []
            for number, point in enumerate(points):
                moved = point.moved(positions)
                moved.known.update(zip(totals.totals, values[number * count :], strict=False))
                following += [code.spread(moved.value(element), point.lanes) for element in totals.steps]
            return following

        firsts = [code.spread(point.value(first), point.lanes) for point in points for first in totals.firsts]
        results = self._accumulated(totals.axes, {}, firsts, step)
        for number, point in enumerate(points):
            point.known.update(zip(totals.totals, results[number * count :], strict=False))
            point.make(self._kernel.stores)

    def _across_vectors(self, axes: list[int], totals: Totals) -> None:
        """Write a reduction along the vector axis. The lanes share one total, so they are combined at the end."""
        [total], [first] = totals.totals, totals.firsts
        op = str(totals.commutative)
        reduced = sorted(totals.axes, key=lambda axis: axis == totals.vector_axis)
        reduced = [axis for axis in reduced if self._sizes[axis] > 1]
        # Whether axes can be merged depends on what is fused, and a sum must round alike whatever that is.
        if total.dtype.kind != "f" or op in ("maximum", "minimum"):
            reduced = self._merged(reduced)
        size = self._sizes[reduced[-1]]
        # Several vectors side by side round less, and each step needn't wait for the one before it.
        is_long = math.prod(self._sizes[axis] for axis in reduced) >= _LONG_SUM
        widths = [4 * self._lanes, self._lanes] if is_long else [self._lanes]
        for positions in self._each(axes):
            point = self._origin.moved(positions)
            result = point.value(first)
            for starts in _pieces(size, widths):
                part = self._partial_total(point, totals, reduced, starts)
                result = compute(self._code, op, [result, part], total.dtype)
            point.known[total] = result
            point.make(self._kernel.stores)

    def _partial_total(self, point: Point, totals: Totals, axes: Sequence[int], starts: range) -> Value:
        """The total of the vectors at `starts` along the last of these axes, over all of the others."""
        code = self._code
        op = str(totals.commutative)
        *others, axis = axes
        lanes = starts.step
        [term] = totals.terms

        def step(positions: Positions, values: list[Value]) -> list[Value]:
            with code.loop(len(starts) * lanes, lanes, values) as loop:
                value = point.along(axis, lanes, {**positions, axis: (loop.index, starts.start)}).value(term)
                loop.following = [compute(code, op, [*loop.carried, value], term.dtype)]
            return loop.following

        [vector] = self._accumulated(others, {}, [code.spread(neutral(op, term.dtype), lanes)], step)
        return across_lanes(code, op, vector)

    def _accumulated(self, axes: Sequence[int], positions: Positions, values: list[Value], step: Step) -> list[Value]:
        if not axes:
            return step(positions, values)
        with self._code.loop(self._sizes[axes[0]], 1, values) as loop:
            loop.following = self._accumulated(axes[1:], {**positions, axes[0]: (loop.index, 0)}, loop.carried, step)
        return loop.following

    def _each(self, axes: Sequence[int]) -> Iterator[Positions]:
        """Yields once, within a loop for each of these axes."""
        if not axes:
            yield {}
            return
        with self._code.loop(self._sizes[axes[0]]) as loop:
            for inner in self._each(axes[1:]):
                yield {axes[0]: (loop.index, 0), **inner}

    def _spans(self, axis: int | None, step: int) -> Iterator[Span]:
        """Yields within a loop over the whole steps along an axis, and then for what is left."""
        whole, rest = divmod(1 if axis is None else self._sizes[axis], step)
        if whole:
            with self._code.loop(whole * step, step) as loop:
                yield loop.index, 0, step
        if rest:
            yield _ZERO, whole * step, rest


def _pieces(size: int, widths: Sequence[int]) -> Iterator[range]:
    """The starts of as many vectors of each width as fit, and then of one for what is left."""
    start = 0
    for width in [*widths, size % widths[-1]]:
        if width and (count := (size - start) // width):
            yield range(start, start + count * width, width)
            start += count * width


def _at(axis: int | None, counter: Value, past: int) -> Positions:
    return {} if axis is None else {axis: (counter, past)}

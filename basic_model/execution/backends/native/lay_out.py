"""Gives each buffer its memory, as a compiler gives out registers.

Two buffers conflict if one is written while the other is still needed. The two sides of a copy become one buffer
unless they conflict, which is how a variable comes to be updated in place. The rest share one arena.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from basic_model.execution.backends.native.kernels import (
    Buffer,
    Copy,
    Element,
    Kernel,
    Loop,
    Place,
    ReturnIf,
    Routine,
    Statement,
    Switch,
    kernels_in,
)
from basic_model.support.arrays import ALIGNMENT

Buffers = set[Buffer]


def lay_out(routine: Routine) -> int:
    """Set each buffer's `merged_into` and `offset`, and give the arena's size in bytes."""
    for kernel in kernels_in(routine.statements):
        for place in [*kernel.loads, *(store.place for store in kernel.stores)]:
            _check_bounds(kernel, place)
    liveness = _Liveness(routine)
    for pair in [*liveness.copies, *liveness.in_place]:
        liveness.merge(*pair)

    placed: Buffers = set()
    size = 0
    for buffer in sorted(liveness.neighbours, key=lambda buffer: buffer.number):
        if buffer.merged_into or buffer.kind in ("variable", "table"):
            continue
        buffer.offset = _first_gap(buffer, {other.home for other in liveness.neighbours[buffer]} & placed)
        placed.add(buffer)
        size = max(size, buffer.offset + buffer.n_bytes)
    return size


def _check_bounds(kernel: Kernel, place: Place) -> None:
    """Proves that an access stays within its buffer, whatever the data are."""
    if 0 in kernel.sizes:
        return
    lowest = highest = place.address.constant
    for term, factor in place.address.terms:
        most = term.detail if isinstance(term, Element) else kernel.sizes[term] - 1
        lowest += min(factor * most, 0)
        highest += max(factor * most, 0)
    if not 0 <= lowest <= highest < place.buffer.size:
        raise AssertionError(f"A kernel would reach from {lowest} to {highest} in a buffer of {place.buffer.size}.")


def _first_gap(buffer: Buffer, others: Buffers) -> int:
    """The lowest offset in the arena at which `buffer` overlaps none of `others`."""
    # A small one is aligned only to its own size, so that scalars share a cache line.
    alignment = min(ALIGNMENT, 1 << max(buffer.n_bytes - 1, 0).bit_length())
    offset = 0
    for start, n_bytes in sorted((other.offset, other.n_bytes) for other in others):
        if offset + buffer.n_bytes <= start:
            break
        end = start + n_bytes
        offset = max(offset, end + -end % alignment)
    return offset


class _Liveness:
    """Goes backwards through a routine, knowing at each statement which buffers are still needed.

    Attributes:
        neighbours: For each buffer, those that it may not overlap. It may still be merged with one of them, unless
            that is also among its conflicts.
        copies: The two sides of each copy, those in the deepest loops first.
        in_place: Pairs in which a kernel reads each element of one just before it writes that element of the other.
    """

    def __init__(self, routine: Routine) -> None:
        self.neighbours: dict[Buffer, Buffers] = defaultdict(set)
        self.in_place: list[tuple[Buffer, Buffer]] = []
        self._conflicts: dict[Buffer, Buffers] = defaultdict(set)
        self._copies: list[tuple[int, Copy]] = []
        self._depth = 0
        self._variables = set(routine.variables)

        outputs = {array.buffer for array in routine.outputs}
        needed = self._before(routine.statements, outputs | self._variables, records=True)
        # The caller writes all the inputs, needed or not.
        inputs = [array.buffer for array in routine.inputs]
        for buffer in inputs:
            self._add_conflicts(buffer, needed | set(inputs))
        self.copies = [copy for _, copy in sorted(self._copies, key=lambda item: -item[0])]

    def merge(self, one: Buffer, other: Buffer) -> None:
        """Make two buffers one, if that changes no result."""
        one, other = one.home, other.home
        if one.kind == "scratch":
            one, other = other, one
        if one is other or one.kind == "table" or other.kind != "scratch" or one.n_bytes != other.n_bytes:
            return
        if any(buffer.home is one for buffer in self._conflicts[other]):
            return
        other.merged_into = one
        self._conflicts[one] |= self._conflicts[other]
        self.neighbours[one] |= self.neighbours[other]

    def _before(self, statements: Sequence[Statement], after: Buffers, records: bool) -> Buffers:
        """The buffers that are needed before these statements."""
        needed = set(after)
        for statement in reversed(statements):
            match statement:
                case Kernel():
                    targets = {store.place.buffer for store in statement.stores}
                    if records:
                        self._record_kernel(statement, needed | targets)
                    needed = needed | targets if statement.is_partial else needed - targets
                    needed.update(place.buffer for place in statement.loads)
                case Copy(target, source):
                    if records:
                        self._add_conflicts(target, needed - {source})
                        self._add_neighbours(target, [source])
                        self._copies.append((self._depth, statement))
                    needed.discard(target)
                    needed.add(source)
                case Loop():
                    # The first pass finds what one turn needs from the turn before it.
                    before_turn = self._before_turn(statement, needed, set(), records=False)
                    needed = self._before_turn(statement, needed, before_turn, records)
                case Switch(choice, branches):
                    needed = {choice}.union(*(self._before(branch, needed, records) for branch in branches))
                case ReturnIf(unmet):
                    needed |= {unmet, *self._variables}
        return needed

    def _before_turn(self, loop: Loop, after_loop: Buffers, before_next_turn: Buffers, records: bool) -> Buffers:
        self._depth += 1
        before_body = self._before(loop.body, before_next_turn, records)
        needed = self._before(loop.test, before_body | after_loop | {loop.flag}, records)
        self._depth -= 1
        return needed

    def _record_kernel(self, kernel: Kernel, needed: Buffers) -> None:
        for (target, address), _ in kernel.stores:
            self._add_conflicts(target, needed)
            for source, source_address in kernel.loads:
                is_same_place = source_address == address and source.dtype.itemsize == target.dtype.itemsize
                if kernel.is_elementwise and is_same_place:
                    self._add_neighbours(target, [source])
                    self.in_place.append((target, source))
                else:
                    self._add_conflicts(target, [source])

    def _add_conflicts(self, buffer: Buffer, others: Iterable[Buffer]) -> None:
        self._conflicts[buffer].update(others)
        for other in others:
            self._conflicts[other].add(buffer)
        self._add_neighbours(buffer, others)

    def _add_neighbours(self, buffer: Buffer, others: Iterable[Buffer]) -> None:
        self.neighbours[buffer].update(others)
        for other in others:
            self.neighbours[other].add(buffer)

"""Joins elementwise kernels that go over the same elements, such as the three of Adam's update, into one loop."""

from collections import Counter
from collections.abc import Iterator, Sequence

from basic_model.execution.backends.native.kernels import (
    Buffer,
    Copy,
    Kernel,
    Loop,
    ReturnIf,
    Routine,
    Statement,
    Switch,
    kernels_in,
)

_FARTHEST_MOVE = 16
# A longer loop would run out of registers.
_MOST_ELEMENTS = 100


def merge(routine: Routine) -> None:
    _merge_within(routine.statements)
    # What a loop only passes from one of its parts to the next needs no buffer any more.
    n_reads = Counter(_all_reads(routine.statements))
    for kernel in kernels_in(routine.statements):
        kernel.stores = [store for store in kernel.stores if n_reads[store.place.buffer]] or kernel.stores


def _merge_within(statements: list[Statement]) -> None:
    merged: list[Statement] = []
    for statement in statements:
        match statement:
            case Loop():
                _merge_within(statement.test)
                _merge_within(statement.body)
            case Switch():
                for branch in statement.branches:
                    _merge_within(branch)
            case Kernel() if statement.is_elementwise:
                while (position := _partner(merged, statement)) is not None:
                    statement = _joined(merged.pop(position), statement)  # type: ignore[arg-type]
        merged.append(statement)
    statements[:] = merged


def _partner(before: Sequence[Statement], kernel: Kernel) -> int | None:
    """The position of an earlier kernel that can be moved down to this one, and joined with it."""
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    for position in reversed(range(max(len(before) - _FARTHEST_MOVE, 0), len(before))):
        other = before[position]
        if not isinstance(other, Kernel | Copy):
            return None
        reads, writes = _reads(other), _writes(other)
        can_move = writes.isdisjoint(read | written) and reads.isdisjoint(written)
        if can_move and isinstance(other, Kernel) and _fit_together(other, kernel):
            return position
        read |= reads
        written |= writes
    return None


def _fit_together(first: Kernel, second: Kernel) -> bool:
    """Whether the second kernel reads results of the first, each only at the place where it is written."""
    address = first.stores[0].place.address
    if not first.is_elementwise or (first.sizes, address) != (second.sizes, second.stores[0].place.address):
        return False
    if len(first.elements) + len(second.elements) > _MOST_ELEMENTS or not _reads(first).isdisjoint(_writes(second)):
        return False
    passed = [place for place in second.loads if place.buffer in _writes(first)]
    return bool(passed) and all(place.address == address for place in passed)


def _joined(first: Kernel, second: Kernel) -> Kernel:
    made = dict(first.stores)
    for element in second.elements:
        if element.op == "load" and element.detail in made:
            element.op, element.operands = "same", [made[element.detail]]
    return Kernel(first.sizes, [*first.stores, *second.stores])


def _reads(statement: Kernel | Copy) -> set[Buffer]:
    if isinstance(statement, Copy):
        return {statement.source}
    return {place.buffer for place in statement.loads}


def _writes(statement: Kernel | Copy) -> set[Buffer]:
    if isinstance(statement, Copy):
        return {statement.target}
    return {store.place.buffer for store in statement.stores}


def _all_reads(statements: Sequence[Statement]) -> Iterator[Buffer]:
    for statement in statements:
        match statement:
            case Loop(test, flag, body):
                yield from [flag, *_all_reads([*test, *body])]
            case Switch(choice, branches):
                yield from [choice, *(buffer for branch in branches for buffer in _all_reads(branch))]
            case ReturnIf(unmet):
                yield unmet
            case _:
                yield from _reads(statement)

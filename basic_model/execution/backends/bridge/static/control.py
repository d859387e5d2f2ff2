"""Loops and conds in a draft, over values of any layout."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.static.draft import Control, Draft, Region, static_shape
from basic_model.execution.backends.bridge.static.values import Items, Value, layout, leaves, rebuilt, widened
from basic_model.execution.backends.interface import DeclinedError

Values = tuple[Value, ...]

# A body shows which arrays it fills and which variables it changes only once it is built, so it is built again.
_MOST_ATTEMPTS = 6


class Loop(NamedTuple):
    """A loop to be built.

    Attributes:
        steps: For the position of each counter, what a turn adds to it.
        unchanged: The positions of the values that the body only passes on.
    """

    name: str
    condition: Callable[[Values], tf.Tensor]
    body: Callable[[Values], Values]
    steps: dict[int, int]
    unchanged: set[int]


def cond(draft: Draft, name: str, selector: tf.Tensor, branches: Sequence[Callable[[], Values]]) -> Values:
    """Build a cond, and give its results.

    A boolean `selector` takes the first branch if it is true. An integer is a branch's number, and one that is out of
    range takes the last branch.
    """
    if (known := draft.known(selector)) is not None:
        number = int(not known) if selector.dtype == tf.bool else int(known)
        return branches[number if 0 <= number < len(branches) else -1]()

    regions = [Region(draft.region) for _ in branches]
    found: list[Value] = []
    for region, branch in zip(regions, branches, strict=True):
        with draft.inside(region):
            found.append(branch())
    for position, region in enumerate(regions):
        with draft.inside(region):
            for other in list(found):
                found[position] = widened(draft, found[position], other)
    if any(layout(value) != layout(found[0]) for value in found):
        raise DeclinedError(f"the branches of its cond {name!r} give different shapes, which XLA doesn't follow")

    control = Control(regions, [], [], selector)
    merged = []
    for tensors in zip(*map(leaves, found), strict=True):
        if all(tensor is tensors[0] for tensor in tensors):
            merged.append(tensors[0])
        else:
            merged.append(_like(draft, tensors[0]))
            control.outputs.append(list(tensors))
            control.results.append(merged[-1])
    draft.add_control(control, name)
    return rebuilt(found[0], iter(merged))


def loop(draft: Draft, definition: Loop, firsts: Values) -> Values:
    """Build a loop that starts from `firsts`, and give its last values.

    The condition is computed before the loop and at the end of each turn, where its ops can be checked.
    """
    starts = definition.condition(firsts)
    if (known := draft.known(starts)) is not None and not known:
        return firsts
    most_turns = _most_turns(draft, definition, firsts)
    written: set[str] = set()
    shares_lengths = True
    for _ in range(_MOST_ATTEMPTS):
        region = Region(draft.region, True, definition.name, most_turns, set(written))
        with draft.inside(region):
            carried = _carried(draft, definition, firsts, shares_lengths)
            _note_ceilings(draft, definition, firsts, carried, None if most_turns is None else most_turns - 1)
            following = widened(draft, definition.body(carried), carried)
            goes_on = definition.condition(following)
        wider = widened(draft, firsts, following)
        if layout(wider) != layout(following):
            raise DeclinedError(f"a shape changes from turn to turn of its loop {definition.name!r}")
        if layout(wider) == layout(firsts) and region.written == written:
            triples = list(zip(leaves(firsts), leaves(carried), leaves(following), strict=True))
            if len({(old.name, new.name) for _, old, new in triples}) == len({old.name for _, old, _ in triples}):
                lasts = rebuilt(firsts, iter(_finished(draft, region, starts, goes_on, triples)))
                _note_ceilings(draft, definition, firsts, lasts, most_turns)
                return lasts
            shares_lengths = False
        firsts, written = wider, region.written
    raise DeclinedError(f"the arrays of its loop {definition.name!r} keep growing")


def _carried(draft: Draft, definition: Loop, firsts: Values, shares_lengths: bool = False) -> Values:
    """The values at the start of any turn. A gradient's many stacks grow in step, so one counter serves them all."""
    lengths: dict[str, tf.Tensor] = {}

    def varying(value: Value) -> Iterator[tf.Tensor]:
        if not isinstance(value, Items):
            yield from (leaf if leaf.dtype == tf.resource else _like(draft, leaf) for leaf in leaves(value))
            return
        yield _like(draft, value.is_written)
        if value.length is not None:
            if not shares_lengths or value.length.name not in lengths:
                lengths[value.length.name] = _like(draft, value.length)
            yield lengths[value.length.name]
        for column, is_shared in zip(value.columns, value.is_shared, strict=True):
            yield column if is_shared else _like(draft, column)

    return tuple(
        value if position in definition.unchanged else rebuilt(value, varying(value))
        for position, value in enumerate(firsts)
    )


def _finished(
    draft: Draft, region: Region, starts: tf.Tensor, goes_on: tf.Tensor, triples: Sequence[tuple[tf.Tensor, ...]]
) -> list[tf.Tensor]:
    """Add the loop to the draft, and give each leaf's last value.

    `triples` has each leaf's first value, its value before a turn, and its value after one.
    """
    with draft.inside(region):
        flag = _like(draft, starts)
    control = Control([region], [], [])
    lasts: dict[str, tf.Tensor] = {}
    for first, old, new in [(starts, flag, goes_on), *triples]:
        if old is first and new is not first:
            raise DeclinedError(f"its loop {region.name!r} changes a handle, or a stack that another loop has filled")
        if old.name not in lasts and old is not first:
            control.firsts.append(first)
            control.carried.append(old)
            control.outputs.append([new])
            control.results.append(_like(draft, first))
            lasts[old.name] = first if new is old else control.results[-1]
    draft.add_control(control, region.name)
    return [lasts.get(old.name, first) for first, old, _ in triples]


def _most_turns(draft: Draft, definition: Loop, firsts: Values) -> int | None:
    """The most turns that the loop can make, by the bounds that its condition puts on counters. None if unknown."""
    with draft.inside(Region(draft.region, is_loop=True)):
        carried = _carried(draft, definition, firsts)
        waiting = [definition.condition(carried)]
    counters = {_counter(carried, at).name: (firsts[at], step) for at, step in definition.steps.items()}
    bounds = []
    while waiting:
        op = waiting.pop().op
        if op.type == "LogicalAnd":
            waiting += op.inputs
        elif op.type in ("Less", "LessEqual", "Greater", "GreaterEqual"):
            low, high = op.inputs if op.type.startswith("Less") else reversed(op.inputs)
            (low, up), (high, down) = (counters.get(side.name, (side, 0)) for side in (low, high))
            lowest, highest = draft.known(low), draft.ceiling(high)
            if up > down and lowest is not None and highest is not None:
                gap = highest - int(lowest) + op.type.endswith("Equal")
                bounds.append(max(1, -(-gap // (up - down))))
    return min(bounds, default=None)


def _note_ceilings(draft: Draft, definition: Loop, firsts: Values, later: Values, turns: int | None) -> None:
    """Record the greatest value that each counter in `later` can have, after at most so many turns."""
    for position, step in definition.steps.items():
        first = draft.ceiling(firsts[position])
        if first is not None and (step <= 0 or turns is not None):
            draft.ceilings[_counter(later, position).name] = first + max(step, 0) * (turns or 0)


def _counter(values: Values, position: int) -> tf.Tensor:
    (counter,) = leaves(values[position])
    return counter


def _like(draft: Draft, tensor: tf.Tensor) -> tf.Tensor:
    return draft.placeholder(tensor.dtype, static_shape(tensor))

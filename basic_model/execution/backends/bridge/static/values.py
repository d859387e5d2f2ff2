"""What an edge of a plan holds, in terms of plain tensors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.static.draft import Draft, static_shape
from basic_model.execution.backends.interface import DeclinedError

_MOST_BYTES = 2**30

# A tuple is an Optional, in which a branch keeps tensors for its gradient. None is one that is empty.
Value: TypeAlias = "tf.Tensor | Items | tuple[Value, ...] | None"


@dataclass(frozen=True, eq=False)
class Items:
    """A TensorArray, or the stack on which a loop keeps a value of each turn for its gradient.

    Attributes:
        room: The most items that it can hold.
        shape: What was declared of an item's shape.
        depth: The depth of the region in which it was made.
        is_written: Whether it has any item. If not, a read needs a declared shape.
        length: The number of items, unless that is always `room`.
        example: A value with the structure of an item, once one has been written.
        columns: For each tensor of an item, those of all items along a first axis. Missing ones are zeros.
        is_shared: For each column, whether it is just one tensor that all items have, such as a shape or a kernel.
        only: The index and the value of its one item that isn't zeros, if it has just one.
    """

    room: int
    shape: tf.TensorShape
    depth: int
    is_written: tf.Tensor
    length: tf.Tensor | None = None
    example: Value = None
    columns: tuple[tf.Tensor, ...] = ()
    is_shared: tuple[bool, ...] = ()
    only: tuple[tf.Tensor, tf.Tensor] | None = None


def leaves(value: Value) -> list[tf.Tensor]:
    match value:
        case None:
            return []
        case tuple():
            return [leaf for part in value for leaf in leaves(part)]
        case Items():
            return [value.is_written, *leaves(value.length), *value.columns]
    return [value]


def rebuilt(value: Value, tensors: Iterator[tf.Tensor]) -> Any:
    """`value`, with these for its leaves."""
    match value:
        case None:
            return None
        case tuple():
            return tuple(rebuilt(part, tensors) for part in value)
        case Items():
            is_written, length = next(tensors), rebuilt(value.length, tensors)
            columns = tuple(next(tensors) for _ in value.columns)
            return replace(value, is_written=is_written, length=length, columns=columns, only=None)
    return next(tensors)


def layout(value: Value) -> object:
    """The structure, types and shapes of a value. Values with equal layouts have leaves that correspond."""
    match value:
        case None:
            return None
        case tuple():
            return list(map(layout, value))
        case Items():
            return value.room, value.length is None, layout(value.example), value.is_shared
    return value.dtype, static_shape(value)


def widened(draft: Draft, value: Value, other: Value) -> Any:
    """`value`, with room for what `other` has. Values that meet after a cond or a turn need one layout."""
    if value is None:
        return rebuilt(other, (_stand_in(draft, leaf) for leaf in leaves(other)))
    if isinstance(value, tuple) and isinstance(other, tuple):
        return tuple(widened(draft, *pair) for pair in zip(value, other, strict=True))
    if not isinstance(value, Items) or not isinstance(other, Items):
        return value
    if other.length is not None or other.room != value.room:
        value = replace(value, length=length_of(draft, value))
    value = with_room(draft, value, other.room)
    if value.example is None and other.example is not None:
        other = with_room(draft, other, value.room)
        columns = tuple(
            _stand_in(draft, column) if is_shared else draft.zeros(column.dtype, static_shape(column))
            for column, is_shared in zip(other.columns, other.is_shared, strict=True)
        )
        value = replace(value, example=other.example, columns=columns, is_shared=other.is_shared)
    elif other.example is not None and layout(value.example) == layout(other.example):
        triples = zip(value.columns, other.columns, other.is_shared, strict=True)
        value = sharing_only(draft, value, [is_shared and ours is theirs for ours, theirs, is_shared in triples])
    return value


def sharing_only(draft: Draft, items: Items, may_share: Sequence[bool]) -> Items:
    """`items`, with a row for each item in every column that may no longer be shared."""
    columns = tuple(
        draft.build(tf.broadcast_to, column, (items.room, *static_shape(column))) if shares and not may else column
        for column, shares, may in zip(items.columns, items.is_shared, may_share, strict=True)
    )
    is_shared = tuple(shares and may for shares, may in zip(items.is_shared, may_share, strict=True))
    return replace(items, columns=columns, is_shared=is_shared)


def length_of(draft: Draft, items: Items) -> tf.Tensor:
    return draft.constant(items.room) if items.length is None else items.length


def with_room(draft: Draft, items: Items, room: int) -> Items:
    if room <= items.room:
        return items
    columns = tuple(
        column if is_shared else draft.build(_joined, column, empty_column(draft, column, room - items.room, 1))
        for column, is_shared in zip(items.columns, items.is_shared, strict=True)
    )
    return replace(items, room=room, length=length_of(draft, items), columns=columns)


def empty_column(draft: Draft, like: tf.Tensor, room: int, first_axis: int = 0) -> tf.Tensor:
    """Zeros for so many tensors, which have the shape of `like` from this axis on."""
    shape = room, *static_shape(like)[first_axis:]
    if math.prod(shape) * like.dtype.size > _MOST_BYTES:
        raise DeclinedError(f"a loop of it would need room for {room} turns. Give that a smaller maximum_iterations")
    return draft.zeros(like.dtype, shape)


def _joined(column: tf.Tensor, more: tf.Tensor) -> tf.Tensor:
    return tf.concat([column, more], 0)


def _stand_in(draft: Draft, tensor: tf.Tensor) -> tf.Tensor:
    """A replacement for a tensor that is never read. One that is visible stays, as a shape must stay a constant."""
    return tensor if draft.is_visible(tensor) else draft.zeros(tensor.dtype, static_shape(tensor))

"""The ops of TensorArrays and of a gradient's stacks, on plain tensors.

Whatever their kernels would raise for is declined, so that the session raises it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.static.draft import Draft, Region, static_shape
from basic_model.execution.backends.bridge.static.values import (
    Items,
    Value,
    empty_column,
    layout,
    leaves,
    length_of,
    rebuilt,
    sharing_only,
    widened,
    with_room,
)
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.node_defs import attribute
from basic_model.graph.private_api import xla_overwrite, xla_row


class ListOp:
    """Builds the work of one node on TensorArrays, stacks or Optionals, from plain tensors."""

    def __init__(self, draft: Draft, node: tf.NodeDef) -> None:
        self._draft = draft
        self._node = node

    def outputs(self, inputs: Sequence[Any]) -> list[Value]:
        draft = self._draft
        match self._node.op, *inputs:
            case "OptionalFromValue", *parts:
                return [tuple(parts)]
            case "OptionalGetValue", tuple(parts):
                return list(parts)
            case ("OptionalNone",):
                return [None]
            case "EmptyTensorList", shape, _:
                return [self.empty(self._shape(shape))]
            case "TensorListReserve", shape, length:
                return [self.reserved(length, self._shape(shape))]
            case "TensorListFromTensor", tensor, shape:
                return [self._holding(self.reserved(self._count(tensor), self._shape(shape)), tensor)]
            case "TensorListLength", items:
                draft.ceilings[length_of(draft, items).name] = items.room
                return [length_of(draft, items)]
            case "TensorListElementShape", items:
                shape = items.example.shape if isinstance(items.example, tf.Tensor) else items.shape
                sizes = -1 if shape.rank is None else [-1 if size is None else size for size in shape.as_list()]
                return [draft.constant(sizes, self._dtype("shape_type"))]
            case "TensorListGetItem", items, index, shape:
                return [self.read(self.readable(items, self._shape(shape)), index)]
            case "TensorListSetItem", items, index, item:
                if attribute(self._node, "resize_if_index_out_of_bounds").b:
                    items = self.grown(items, index)
                return [self.written(items, index, item)]
            case "TensorListPushBack", items, item:
                return [self.pushed(items, item)]
            case "TensorListPopBack", items, shape:
                return list(self.popped(items if items.columns else self.readable(items, self._shape(shape))))
            case "TensorListResize", items, length:
                return [self._resized(items, length)]
            case "TensorListStack", items, shape if attribute(self._node, "num_elements").i in (-1, items.room):
                return [self.stacked(self.readable(items, self._shape(shape)))]
            case "TensorListGather", items, indices, shape:
                return [self.gathered(self.readable(items, self._shape(shape)), indices)]
            case "TensorListScatterIntoExistingList", items, tensor, indices:
                return [self.scattered(items, indices, tensor)]
            case "TensorListConcatV2", items, shape, _:
                rows = self.stacked(self.readable(items, self._shape(shape)))
                room, size, *rest = static_shape(rows)
                return [draft.build(tf.reshape, rows, (room * size, *rest)), draft.constant([size] * room, tf.int64)]
            case "TensorListSplit", tensor, _, lengths if len(set(sizes := self._known(lengths).tolist())) == 1:
                rows = draft.build(tf.reshape, tensor, (len(sizes), sizes[0], *static_shape(tensor)[1:]))
                return [self._holding(self.reserved(self._count(rows), tf.TensorShape(None)), rows)]
            case "ZerosLike", value:
                return [self.zeros_like(value)]
            case "AddN", *terms if all(isinstance(term, Items) for term in terms):
                return [reduce(self.added, terms)]
        raise DeclinedError(f"XLA can't do its {self._node.op} op {self._node.name!r} on these inputs")

    def reserved(self, length: tf.Tensor, shape: tf.TensorShape) -> Items:
        room = self._ceiling(length)
        self._check(room >= 0)
        is_fixed = self._draft.known(length) is not None
        if not is_fixed:
            self._draft.require(self._draft.build(tf.greater_equal, length, 0), self._node.name)
        return Items(
            room, shape, self._draft.region.depth, self._draft.constant(False, tf.bool), None if is_fixed else length
        )

    def empty(self, shape: tf.TensorShape) -> Items:
        return replace(self.reserved(self._draft.constant(0), shape), length=self._draft.constant(0))

    def readable(self, items: Items, shape: tf.TensorShape) -> Items:
        """`items`, ready to be read. An item that was never written is zeros, if its shape is known.

        The shape is known if it was declared, or if another item has been written.
        """
        shape = items.shape.merge_with(shape)
        if not shape.is_fully_defined():
            self._draft.require(items.is_written, self._node.name)
        if items.example is None:
            self._check(shape.is_fully_defined())
            rows = self._draft.zeros(self._dtype("element_dtype"), [items.room, *shape.as_list()])
            return replace(self._holding(items, rows), is_written=items.is_written)
        self._check(isinstance(items.example, tf.Tensor) and shape.is_compatible_with(items.example.shape))
        return items

    def read(self, items: Items, index: tf.Tensor) -> Value:
        self._require_within(items, index)
        pairs = zip(items.columns, items.is_shared, strict=True)
        rows = [column if is_shared else self._draft.build(xla_row, column, index) for column, is_shared in pairs]
        return rebuilt(items.example, iter(rows))

    def written(self, items: Items, index: tf.Tensor, item: Value, may_share: bool = False) -> Items:
        draft, tensors = self._draft, leaves(item)
        self._check(not isinstance(item, tf.Tensor) or items.shape.is_compatible_with(item.shape))
        self._require_within(items, index)
        only = None
        if items.example is None:
            is_shared = tuple(may_share and draft.regions[leaf.op].depth <= items.depth for leaf in tensors)
            columns = tuple(
                leaf if shares else empty_column(draft, leaf, items.room)
                for leaf, shares in zip(tensors, is_shared, strict=True)
            )
            items = replace(items, example=item, columns=columns, is_shared=is_shared)
            only = index, item
        self._check(layout(item) == layout(items.example))
        items = sharing_only(
            draft, items, [column is leaf for column, leaf in zip(items.columns, tensors, strict=True)]
        )
        triples = zip(items.columns, items.is_shared, tensors, strict=True)
        columns = tuple(
            column if shares else draft.build(_with_row, column, index, leaf) for column, shares, leaf in triples
        )
        return replace(items, columns=columns, is_written=draft.constant(True, tf.bool), only=only)

    def grown(self, items: Items, index: tf.Tensor) -> Items:
        length = self._draft.build(tf.maximum, length_of(self._draft, items), self._draft.build(tf.add, index, 1))
        # A gradient writes where the loop has, at an index that it takes from a stack.
        room = items.room if items.room and self._draft.ceiling(index) is None else self._ceiling(index) + 1
        return replace(with_room(self._draft, items, room), length=length)

    def pushed(self, items: Items, item: Value) -> Items:
        draft = self._draft
        loops = [region for region in draft.region.lineage() if region.is_loop and region.depth > items.depth]
        index = length_of(draft, items)
        room = max(math.prod(map(_most_turns, loops)), (draft.ceiling(index) or 0) + 1)
        items = replace(with_room(draft, items, room), length=draft.build(tf.add, index, 1))
        draft.require(draft.build(tf.less, index, items.room), self._node.name)
        return self.written(items, index, item, may_share=bool(loops))

    def popped(self, items: Items) -> tuple[Items, Value]:
        index = self._draft.build(tf.subtract, length_of(self._draft, items), 1)
        return replace(items, length=index, only=None), self.read(items, index)

    def stacked(self, items: Items) -> tf.Tensor:
        """All items as one tensor. An array that grows is required to be full, as the result needs a static shape."""
        self._check(items.is_shared == (False,))
        if items.length is not None:
            is_full = self._draft.build(tf.equal, items.length, items.room)
            self._draft.require(is_full, f"{self._node.name}/has_an_item_for_each_possible_turn")
        return items.columns[0]

    def gathered(self, items: Items, indices: tf.Tensor) -> tf.Tensor:
        self._check(items.is_shared == (False,))
        self._require_within(items, indices)
        return self._draft.build(tf.gather, items.columns[0], indices)

    def scattered(self, items: Items, indices: tf.Tensor, rows: tf.Tensor) -> Items:
        """`items` with `rows` written at `indices`. Those must differ, as XLA writes equal ones in any order."""
        self._require_within(items, indices)
        self._draft.require(self._draft.build(_are_distinct, indices, items.room), self._node.name)
        column = items.columns[0] if items.columns else empty_column(self._draft, rows, items.room, 1)
        self._check(static_shape(rows)[0] > 0)
        return self._holding(items, self._draft.build(_with_rows, column, indices, rows))

    def zeros_like(self, value: Value) -> Value:
        if not isinstance(value, Items):
            return None
        if not isinstance(value.example, tf.Tensor):
            return replace(value, example=None, columns=(), is_shared=(), only=None)
        zeros = self._holding(value, empty_column(self._draft, value.example, value.room))
        return replace(zeros, is_written=value.is_written)

    def added(self, one: Items, other: Items) -> Items:
        """The sum of two arrays. If one has a single item, as the gradient of a read does, only that is added."""
        draft = self._draft
        if one.example is None or (one.only and other.example is not None):
            one, other = other, one
        if other.example is None:
            return one
        one, other = widened(draft, one, other), widened(draft, other, one)
        self._check(one.is_shared == other.is_shared == (False,))
        if other.only:
            index, item = other.only
            return self.written(one, index, draft.build(tf.add, self.read(one, index), item))
        return self._holding(one, draft.build(tf.add, one.columns[0], other.columns[0]))

    def _resized(self, items: Items, length: tf.Tensor) -> Items:
        draft = self._draft
        items = with_room(draft, items, draft.ceiling(length) or 0)
        draft.require(draft.build(_is_within, length, items.room + 1), self._node.name)
        self._check(not any(items.is_shared))
        columns = tuple(draft.build(_cleared_from, column, length) for column in items.columns)
        return replace(items, length=length, columns=columns, only=None)

    def _holding(self, items: Items, rows: tf.Tensor) -> Items:
        example = self._draft.zeros(rows.dtype, static_shape(rows)[1:])
        self._check(items.shape.is_compatible_with(example.shape))
        is_written = self._draft.constant(items.room > 0, tf.bool)
        return replace(items, example=example, columns=(rows,), is_shared=(False,), is_written=is_written, only=None)

    def _require_within(self, items: Items, index: tf.Tensor) -> None:
        self._check(items.room > 0)
        is_within = self._draft.build(_is_within, index, length_of(self._draft, items))
        self._draft.require(is_within, f"{self._node.name}/index_is_in_range")

    def _count(self, rows: tf.Tensor) -> tf.Tensor:
        self._check(bool(static_shape(rows)))
        return self._draft.constant(static_shape(rows)[0])

    def _ceiling(self, tensor: tf.Tensor) -> int:
        ceiling = self._draft.ceiling(tensor)
        if ceiling is not None:
            return ceiling
        if self._draft.region.is_loop:
            _most_turns(self._draft.region)
        raise DeclinedError(
            f"the size of the TensorArray at {self._node.name!r} depends on the data. "
            "Give it a size that follows from the shapes, or bound that with tf.minimum"
        )

    def _known(self, tensor: tf.Tensor) -> Any:
        value = self._draft.known(tensor)
        self._check(value is not None)
        return value

    def _shape(self, tensor: tf.Tensor) -> tf.TensorShape:
        sizes = self._known(tensor)
        return tf.TensorShape([None if size < 0 else size for size in sizes.tolist()] if sizes.ndim else None)

    def _dtype(self, name: str) -> tf.DType:
        return tf.as_dtype(attribute(self._node, name).type)

    def _check(self, holds: bool) -> None:
        if not holds:
            raise DeclinedError(f"the items of the TensorArray at {self._node.name!r} don't have one static shape")


def _most_turns(loop: Region) -> int:
    if loop.most_turns is None:
        raise DeclinedError(
            f"its loop {loop.name!r} keeps values of each turn, and the data decides how many it makes. "
            "Give it a maximum_iterations that is a constant or follows from the shapes"
        )
    return loop.most_turns


def _is_within(index: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
    is_within = (index >= 0) & (index < length)
    return tf.reduce_all(is_within) if index.shape.rank else is_within


def _are_distinct(indices: tf.Tensor, room: int) -> tf.Tensor:
    return tf.reduce_all(tf.reduce_sum(tf.one_hot(indices, room, dtype=tf.int32), 0) <= 1)


def _with_row(column: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    return xla_overwrite(column, tf.expand_dims(row, 0), index)


def _with_rows(column: tf.Tensor, indices: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(column, tf.expand_dims(indices, 1), rows)


def _cleared_from(column: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.range(static_shape(column)[0]) < length, column, tf.zeros_like(column))

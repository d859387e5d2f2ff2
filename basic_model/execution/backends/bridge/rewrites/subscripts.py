"""`x[i]` becomes a gather where `i` comes from the data, as XLA would compile again for each new value of it."""

import itertools
from collections.abc import Iterator
from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.backends.interface import DeclinedError

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def check_range(node: Node) -> None:
    """Require the index of `x[i]` to be in range, as `rewrite` does, but leave the slice itself to XLA."""
    if node.type != "StridedSlice" or all(node.is_fixed[1:]):
        return
    masks = {name: node.attribute(name).i for name in _MASKS}
    if _has_only_indices(masks):
        node.require(partial(_are_in_range, masks), "an index out of range")


def rewrite(node: Node) -> None:
    if node.type not in ("StridedSlice", "StridedSliceGrad") or all(node.is_fixed[1:4]):
        return
    masks = {name: node.attribute(name).i for name in _MASKS}
    if not _has_only_indices(masks):
        raise DeclinedError(f"the shape of its {node} depends on the data, which XLA doesn't follow")
    node.require(lambda _, begin, *__: tf.size(begin) <= _count_plain(masks), "a slice whose size may vary")
    if node.type == "StridedSlice":
        node.require(partial(_are_in_range, masks), "an index out of range")
        node.replace(partial(_gathered, masks))
    else:
        node.require(partial(_lie_within, masks), "an index out of range")
        node.replace(partial(_spread, masks))


def _has_only_indices(masks: dict[str, int]) -> bool:
    """Whether the subscripts have an index, and none up to the last index has a size that depends on its value."""
    return 0 < masks["shrink_axis_mask"] < 2 ** _count_plain(masks)


def _count_plain(masks: dict[str, int]) -> int:
    """How many subscripts come first that give one shape whatever their values, as all of `x[i, :, None]` do."""
    begin, end, ellipsis, new, shrink = masks.values()
    plain = (begin & end) | ellipsis | new | shrink
    return next(position for position in itertools.count() if not plain >> position & 1)


def _indexed_axes(masks: dict[str, int]) -> Iterator[tuple[int, int]]:
    """The position of each subscript that is one index, and its axis."""
    *_, ellipsis, new, shrink = masks.values()
    for position in (position for position in range(shrink.bit_length()) if shrink >> position & 1):
        earlier = 2**position - 1
        if ellipsis & earlier:
            yield position, position - _count_plain(masks) + (new >> position).bit_count()
        else:
            yield position, position - (new & earlier).bit_count()


def _are_in_range(masks: dict[str, int], x: tf.Tensor, begin: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    return _lie_within(masks, tf.shape(x, out_type=begin.dtype), begin)


def _lie_within(masks: dict[str, int], shape: tf.Tensor, begin: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    return tf.stack([(begin[at] >= -shape[axis]) & (begin[at] < shape[axis]) for at, axis in _indexed_axes(masks)])


def _gathered(masks: dict[str, int], x: tf.Tensor, begin: tf.Tensor, _: tf.Tensor, strides: tf.Tensor) -> tf.Tensor:
    for position, axis in _indexed_axes(masks):
        x = tf.gather(x, [begin[position] % tf.shape(x, out_type=begin.dtype)[axis]], axis=axis)
    return tf.strided_slice(x, 0 * strides, 0 * strides + 1, strides, **masks)


def _spread(
    masks: dict[str, int], shape: tf.Tensor, begin: tf.Tensor, _: tf.Tensor, strides: tf.Tensor, gradient: tf.Tensor
) -> tf.Tensor:
    """The gradient of `_gathered`, which is zero but at the indices."""
    axes = tf.range(tf.size(shape))
    is_chosen = tf.constant(True)
    sliced_shape = shape
    for position, axis in _indexed_axes(masks):
        is_this_axis = tf.equal(axes, axis % tf.size(shape))
        is_index = tf.equal(tf.range(shape[axis]), begin[position] % shape[axis])
        is_chosen &= tf.reshape(is_index, tf.where_v2(is_this_axis, shape, 1))
        sliced_shape = tf.where_v2(is_this_axis, tf.ones_like(shape), sliced_shape)
    sliced = tf.raw_ops.StridedSliceGrad(
        shape=sliced_shape, begin=0 * strides, end=0 * strides + 1, strides=strides, dy=gradient, **masks
    )
    return tf.where_v2(is_chosen, sliced, tf.zeros((), gradient.dtype))

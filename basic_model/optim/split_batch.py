"""A loss that is computed on several devices, each on its share of the batch.

The replicas use one set of variables, so the weights can't drift and a checkpoint doesn't depend on their number.
The gradient of their mean loss is the mean of their gradients.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph import trees
from basic_model.graph.getters import chained
from basic_model.graph.scopes import default_names_repeated


def replicated_loss(loss_fn: Callable[[Any], tf.Tensor], batch: Any, devices: Sequence[str]) -> tf.Tensor:
    """The mean of `loss_fn` over the shares, weighted by their sizes."""
    if len(devices) == 1:
        with tf.device(devices[0]):
            return loss_fn(batch)
    batch = trees.map_leaves(tf.convert_to_tensor, batch)
    size = tf.shape(next(leaf for leaf in trees.leaves(batch) if leaf.shape.rank != 0))[0]
    statistics = tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
    earlier = len(statistics)
    losses, weights, updates = [], [], []
    for index, device in enumerate(devices):
        start, end = size * index // len(devices), size * (index + 1) // len(devices)
        with tf.device(device), _sharing_variables(is_first=index == 0, is_last=index == len(devices) - 1):
            # The mean of no rows is NaN, so a replica without a share borrows a row, which has no weight.
            losses.append(loss_fn(_share(batch, start, tf.maximum(end, start + 1))))
        weights.append((end - start) / size)
        # Each replica has added its own updates of moving statistics. They are merged into one set below.
        updates.append(statistics[earlier:])
        del statistics[earlier:]
    statistics.extend(_synced(copies, weights) for copies in zip(*updates, strict=True))
    return _weighted_mean(losses, weights)


def _share(batch: Any, start: tf.Tensor, end: tf.Tensor) -> Any:
    def rows(leaf: tf.Tensor) -> tf.Tensor:
        return leaf if leaf.shape.rank == 0 else leaf[start:end]

    return trees.map_leaves(rows, batch)


@contextmanager
def _sharing_variables(is_first: bool, is_last: bool) -> Iterator[None]:
    """Unnamed layers get the same names in each replica, and only the first makes their variables."""
    scope = tf.get_variable_scope()
    getter = scope.custom_getter
    if not is_first:
        scope.set_custom_getter(chained(lambda get, *args, **kwargs: get(*args, **{**kwargs, "reuse": True}), getter))
    try:
        if is_last:
            yield
        else:
            with default_names_repeated():
                yield
    finally:
        scope.set_custom_getter(getter)


def _synced(copies: Sequence[Any], weights: Sequence[tf.Tensor]) -> Any:
    """One update of a moving statistic: by the replicas' mean change if it is a subtraction, else the first's."""
    ops = [getattr(copy, "op", copy) for copy in copies]
    if any(op.type != "AssignSubVariableOp" for op in ops):
        return copies[0]
    change = _weighted_mean([op.inputs[1] for op in ops], weights)
    return tf.raw_ops.AssignSubVariableOp(resource=ops[0].inputs[0], value=change)


def _weighted_mean(values: Sequence[tf.Tensor], weights: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([value * tf.cast(weight, value.dtype) for value, weight in zip(values, weights, strict=True)])

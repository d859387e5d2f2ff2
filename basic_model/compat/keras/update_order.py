"""Removes the races between the updates of the separate Keras's optimizers.

Keras 2.2.4 changes each variable in place, as soon as its new value is known. So by the luck of the threads, a gradient
may see weights that this step has changed already, and Adam may see the next step's count. TensorFlow 1.15 had the same
races. Here a step always has the result that the algorithm defines.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def read_before_writing(optimizers: Any) -> None:
    base = optimizers.Optimizer
    base.get_gradients = _all_at_once(base.get_gradients)
    for optimizer in base.__subclasses__():
        if optimizer is not optimizers.TFOptimizer:
            optimizer.get_updates = _counting_last(optimizer.get_updates)


def _all_at_once(get_gradients: Callable[..., list[tf.Tensor]]) -> Callable[..., list[tf.Tensor]]:
    """Wrap `get_gradients`, so that no gradient is used before all are computed."""

    @functools.wraps(get_gradients)
    def get_complete_gradients(*args: Any, **kwargs: Any) -> list[tf.Tensor]:
        gradients = get_gradients(*args, **kwargs)
        return tf.tuple(gradients) if gradients else gradients

    return get_complete_gradients


def _counting_last(get_updates: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """Wrap `get_updates`, so that the step count and Nadam's schedule change after all other variables."""

    @functools.wraps(get_updates)
    def get_ordered_updates(optimizer: Any, *args: Any, **kwargs: Any) -> list[Any]:
        # The first update counts the step. Nadam's schedule is a pair of a variable and a value. The rest are ops.
        updates = get_updates(optimizer, *args, **kwargs)
        with tf.control_dependencies([update for update in updates[1:] if not isinstance(update, tuple)]):
            updates[0] = tf.assign_add(optimizer.iterations, 1)
            updates[:] = [tf.assign(*update) if isinstance(update, tuple) else update for update in updates]
        return updates

    return get_ordered_updates

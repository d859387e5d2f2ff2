"""Variable scopes and graphs."""

from collections.abc import Callable
from typing import TypeVar

import tensorflow.compat.v1 as tf

Result = TypeVar("Result")


def wrap_layer(name: str | None, fn: Callable[[], Result]) -> Result:
    """Call `fn` in the variable scope `name`, or in the current one if `name` is None."""
    if not name:
        return fn()
    with tf.variable_scope(name):
        return fn()


def outer_graph() -> tf.Graph:
    """The graph being built, looking through the bodies of conds and loops."""
    with tf.init_scope():
        return tf.get_default_graph()

"""Variable scopes and graphs."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import tensorflow.compat.v1 as tf

from basic_model.support.keywords import also_taking

Result = TypeVar("Result")

_NAME_COUNTERS = ("basic_model", "name_counters")


@also_taking(layer_imp="fn")
def wrap_layer(name: str | None, fn: Callable[[], Result]) -> Result:
    """Build a layer in a variable scope, if it has a name.

    Args:
        name: The scope. If None or empty, the current one is kept.
        fn: Builds the layer. It is called with no arguments.

    Returns:
        What `fn` returns.
    """
    if not name:
        return fn()
    with tf.variable_scope(name):
        return fn()


def cached_in_graph(graph: tf.Graph, key: Hashable, build: Callable[[], Result]) -> Result:
    """`build()`, called in `graph` once for each key, so that using a helper again adds no ops."""
    slot = graph.get_collection_ref(("basic_model", "cache", key))
    if not slot:
        with graph.as_default(), tf.control_dependencies(None):
            slot.append(build())
    return slot[0]


def name_counter() -> Counter[str]:
    """A new counter for the default names of layers, which `default_names_repeated` rewinds."""
    counter: Counter[str] = Counter()
    if not tf.executing_eagerly():
        outer_graph().add_to_collection(_NAME_COUNTERS, counter)
    return counter


@contextmanager
def default_names_repeated() -> Iterator[None]:
    """After this block, layers without a name get the names that those in it got."""
    counts = [(counter, counter.copy()) for counter in outer_graph().get_collection(_NAME_COUNTERS)]
    with tf.variable_scope(tf.get_variable_scope(), auxiliary_name_scope=False):
        yield
    for counter, before in counts:
        counter.clear()
        counter.update(before)


def outer_graph() -> tf.Graph:
    """The graph being built, looking through the bodies of conds and loops."""
    with tf.init_scope():
        return tf.get_default_graph()

"""Whether a graph's weights were trained under release 0.1. It is a variable, so it goes wherever they go."""

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import host_session, state_variable
from basic_model.graph.scopes import cached_in_graph, outer_graph
from basic_model.support.errors import InputError

NAME = "compatibility/v0_1"
_BUILT_COMPATIBLE = ("basic_model", "built_compatible")
_DIFFERENCES = ("basic_model", "differences_from_0_1")


def build_compatible() -> None:
    """Have the current graph built as that release built it."""
    outer_graph().add_to_collection(_BUILT_COMPATIBLE, True)


def is_built_compatible() -> bool:
    return bool(outer_graph().get_collection(_BUILT_COMPATIBLE))


def is_compatible() -> tf.Variable:
    """A bool that starts as `is_built_compatible`, and is true after that release's weights are restored."""

    def make() -> tf.Variable:
        with tf.variable_scope(tf.VariableScope(False), auxiliary_name_scope=False):
            return state_variable(NAME, np.array(is_built_compatible()))

    return cached_in_graph(outer_graph(), (NAME, id(host_session())), make)  # Models may share a graph


def note_difference(former_way: str) -> None:
    """The current graph is being built otherwise than that release built it."""
    outer_graph().add_to_collection(_DIFFERENCES, former_way)


def refuse_differences(graph: tf.Graph) -> None:
    """Before that release's weights are loaded. In a graph that is built otherwise they would be another policy."""
    if differences := dict.fromkeys(graph.get_collection(_DIFFERENCES)):
        raise InputError(
            f"These weights were trained with release 0.1, where {' and '.join(differences)}. Build the agent with "
            "compatibility='v0.1', or in a config set train.compatibility: v0.1."
        )

"""`Network`: layers that are used more than once, and their target copies."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import TRAINABLE, VARIABLES, Owner, own
from basic_model.graph.scopes import default_names_repeated
from basic_model.graph.variables import assign_values, read_values

COPIES = ("basic_model", "network_copies")  # the key under which a Module owns (copy, source) pairs


class Network:
    """Calls `build` in the variable scope `name`, with the same variables each time."""

    def __init__(self, name: str, build: Callable[..., Any], trainable: bool = True) -> None:
        self._name, self._build, self._trainable = name, build, trainable
        self._parent, self._owner, self._is_built = tf.get_variable_scope(), Owner(), False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with (
            self._owner.recording(),
            default_names_repeated(),
            tf.variable_scope(self._parent, auxiliary_name_scope=False),
            tf.variable_scope(
                self._name, reuse=self._is_built or None, custom_getter=None if self._trainable else _frozen
            ),
        ):
            self._is_built = True
            return self._build(*args, **kwargs)

    @property
    def trainable_variables(self) -> list[tf.Variable]:
        return self._owner.owned(TRAINABLE)

    def copy(self, name: str) -> "Network":
        """The same layers with variables of their own, which aren't trainable. In an Agent they start as ours."""
        twin = Network(name, self._build, trainable=False)
        own(COPIES, [(twin, self)])
        return twin

    def follow(self, source: "Network", rate: float = 1.0) -> tf.Operation:
        """An op that moves each variable this share of the way to the source's. Call both networks first."""
        pairs = zip(self._owner.owned(VARIABLES), source._owner.owned(VARIABLES), strict=True)
        return tf.group([mine.assign(other if rate == 1 else mine + rate * (other - mine)) for mine, other in pairs])


def start_copies(session: tf.Session, pairs: Iterable[tuple[Network, Network]]) -> None:
    for twin, source in pairs:
        if twin._is_built and source._is_built:
            values = read_values(session, source._owner.owned(VARIABLES))
            assign_values(session, zip(twin._owner.owned(VARIABLES), values, strict=True))


def _frozen(getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return getter(*args, **{**kwargs, "trainable": False, "regularizer": None})

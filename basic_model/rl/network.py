"""`Network`: layers that are used more than once, and their target copies."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from utility.tf_utils.ownership import TRAINABLE, VARIABLES, Owner
from utility.tf_utils.scopes import default_names_repeated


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
        """The same layers with variables of their own, which aren't trainable. `follow` sets them."""
        return Network(name, self._build, trainable=False)

    def follow(self, source: "Network", rate: float = 1.0) -> tf.Operation:
        """An op that moves each variable this share of the way to the source's. Call both networks first."""
        pairs = zip(self._owner.owned(VARIABLES), source._owner.owned(VARIABLES), strict=True)
        return tf.group([own.assign(other if rate == 1 else own + rate * (other - own)) for own, other in pairs])


def _frozen(getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return getter(*args, **{**kwargs, "trainable": False, "regularizer": None})

"""The critics of Box actions that `OffPolicyAgent.q_value` and `q_values` build."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.layers.dense import stacked_dense
from basic_model.spaces.observations import Observations, Tensors
from basic_model.support.errors import InputError, suggest


class CriticScopes:
    """Remembers the variable scope of each trained critic, so that a restored agent finds it again by its name."""

    def __init__(self) -> None:
        self._trained: dict[str, tf.VariableScope] = {}

    @contextmanager
    def entering(self, name: str, is_restored: bool) -> Iterator[None]:
        """Outside any scope, a restored agent's critic is the first trained one of this name, and never a target."""
        if not is_restored or tf.get_variable_scope().name:
            scope = tf.variable_scope(name)
        elif name in self._trained:
            scope = tf.variable_scope(self._trained[name], reuse=True)
        else:
            raise InputError(f"This restored agent has no trained critic {name!r}. {suggest(name, self._trained)}")
        count = len(tf.trainable_variables())
        with scope as entered:
            yield
        if len(tf.trainable_variables()) > count:
            self._trained.setdefault(name, entered)


def can_be_stacked(observations: Observations, setting: Callable[[str], Any]) -> bool:
    """Whether the critics that `setting(name)` describes are plain dense layers, as `stacked_q_values` builds them."""
    return (
        not any(leaf.is_picture for leaf in observations.leaves.values())
        and setting("network") in (None, "mlp")
        and not setting("weight_norm")
        and setting("optimizer") != "kfac"
    )


def stacked_q_values(
    agent: Any,
    observations: Observations,
    setting: Callable[[str], Any],
    count: int,
    observation: Tensors,
    action: tf.Tensor,
) -> tf.Tensor:
    """The Q-values of `count` critics, `[batch, count]`. Each layer is one matrix product for all of them."""
    x = observations.features(agent, observations.as_floats(observation))
    x = tf.stack([tf.concat([x, action], 1)] * count)
    layer = partial(stacked_dense, initializer=agent.hidden_initializer, regularizer=agent.l2_regularizer)
    for index, units in enumerate(setting("hidden")):
        activation = getattr(tf.nn, setting("activation"))
        x = activation(layer(x, units, name=f"dense_{index}"))
    return tf.transpose(tf.squeeze(layer(x, 1, name="q"), 2))

"""The layers between an observation and an agent's heads."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.configuration import user_code
from basic_model.configuration.settings import SettingError
from basic_model.graph.building import refuse_fault
from basic_model.graph.initializers import Initializer
from basic_model.graph.norms import Activation, Norm
from basic_model.graph.private_api import OperatorNotAllowedInGraphError
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.spaces.image import CONVOLUTIONAL
from basic_model.spaces.observations import Observations, Tensors
from basic_model.support.errors import InputError, suggest

BUILT_IN_NETWORKS = ("mlp", *CONVOLUTIONAL)
_BATCH_NORM = 'utility.tf_utils.get_norm("batch")(x, training=agent.training)'


def body(
    agent: Any,
    observations: Observations,
    setting: Callable[[str], Any],
    observation: Tensors,
    action: tf.Tensor | None,
    activation: Activation | None = None,
    norm: Norm | None = None,
) -> tf.Tensor:
    """The features of an observation, and of any action, by the layers that `setting(name)` describes."""
    network = setting("network")
    norm = norm or (lambda x: x)
    x = observations.as_floats(observation)
    if network is None or network in BUILT_IN_NETWORKS:
        x = observations.features(agent, x, activation or tf.nn.relu)
    elif action is None:
        return norm(_users_body(agent, network, x))
    elif isinstance(x, tf.Tensor) and x.shape.rank == 2:
        return norm(_users_body(agent, network, tf.concat([x, action], 1)))
    else:
        # An action can't join an image or a nest, so it joins the features, and needs hidden layers after that.
        x = _users_body(agent, network, x)
    if action is not None:
        x = tf.concat([x, action], 1)
    x = norm(x)
    for units in setting("hidden"):
        activation = activation or getattr(tf.nn, setting("activation"))
        x = norm(activation(agent.dense(x, units, kernel_initializer=agent.hidden_initializer)))
    return x


def step_by_step(
    build: Callable[[Tensors, tf.Tensor | None], tf.Tensor], length: int, observation: Tensors, action: tf.Tensor | None
) -> tf.Tensor:
    """Apply layers that take a batch of steps to sequences, `[batch, time, ...]`."""

    def as_rows(steps: tf.Tensor) -> tf.Tensor:
        return tf.reshape(steps, [-1, *steps.shape[2:]])

    if action is not None:
        action = as_rows(action)
    rows = build(tf.nest.map_structure(as_rows, observation), action)
    return tf.reshape(rows, [-1, length, *rows.shape[1:]])


def hidden_initializer(name: str) -> Initializer:
    if name == "orthogonal":
        return tf.orthogonal_initializer(math.sqrt(2))
    return tf.variance_scaling_initializer(1 / 3, distribution="uniform")


def _users_body(agent: Layer, reference: str, x: Tensors) -> tf.Tensor:
    if ":" not in reference:
        advice = f"{suggest(reference, BUILT_IN_NETWORKS)} For your own: file.py:function."
        raise SettingError("agent.network", f"Unknown agent.network {reference!r}. {advice}")
    build = user_code.load(reference, "agent.network")
    with _minding_training_mode():
        features = build(agent, x)
    if not tf.is_tensor(features):
        raise InputError(f"agent.network must return a tensor of features, but returned {features!r:.60}.")
    return flattenallbut0(features)


@contextmanager
def _minding_training_mode() -> Iterator[None]:
    """Refuse a custom network that gets its training mode wrong.

    Keras 3 takes only a Python bool for `training`, and without one a batch norm never updates its averages.
    """
    graph = tf.get_default_graph()
    n_ops = len(graph.get_operations())
    n_updates = len(graph.get_collection(tf.GraphKeys.UPDATE_OPS))
    n_trained = len(tf.trainable_variables())
    try:
        yield
    except OperatorNotAllowedInGraphError as error:
        raise InputError(
            "agent.network used a tensor as a Python value, as Keras's BatchNormalization and Dropout do with "
            f"agent.training. For batch norm use {_BATCH_NORM}, and for any other choice tf.where."
        ) from error
    new_weights = tf.trainable_variables()[n_trained:]
    is_trained = any(item.trainable and item.op.name.endswith("/gamma") for item in new_weights)
    has_batch_norm = any(op.name.endswith("/moving_mean") for op in graph.get_operations()[n_ops:])
    if has_batch_norm and is_trained and len(graph.get_collection(tf.GraphKeys.UPDATE_OPS)) == n_updates:
        problem = "agent.network has a batch norm whose moving averages are never updated"
        refuse_fault(f"{problem}. Use {_BATCH_NORM}, or give it trainable=False if it is meant to be frozen.")

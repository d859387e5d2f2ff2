"""The default parts of an agent's networks."""

import math
from collections.abc import Sequence
from typing import Literal

import tensorflow.compat.v1 as tf
from gymnasium.spaces import Discrete

from basic_model.layer import Layer
from basic_model.rl.spaces import ActionFormat, ObservationFormat
from utility.tf_distributions import Categorical, DiagGaussian, Distribution

ActivationName = Literal["tanh", "relu", "elu", "swish"]


def as_floats(observation: tf.Tensor, format: ObservationFormat) -> tf.Tensor:
    """Discrete observations one-hot, images from 0 to 1, and the rest as they are."""
    if observation.dtype.is_floating:
        return observation
    if isinstance(format.space, Discrete):
        return tf.one_hot(observation - int(format.space.start), int(format.space.n))
    return tf.cast(observation, tf.float32) / 255


def flattened(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, x.shape[1:].num_elements()])


def mlp(layer: Layer, x: tf.Tensor, hidden: Sequence[int], activation: ActivationName) -> tf.Tensor:
    x = flattened(x)
    for units in hidden:
        x = getattr(tf.nn, activation)(
            layer.dense(x, units, kernel_initializer=tf.orthogonal_initializer(math.sqrt(2)))
        )
    return x


def action_distribution(layer: Layer, features: tf.Tensor, format: ActionFormat) -> Distribution:
    small = tf.orthogonal_initializer(0.01)  # so that the first policy hardly depends on the observation
    if isinstance(format.space, Discrete):
        return Categorical(layer.dense(features, int(format.space.n), kernel_initializer=small, name="logits"))
    mean = layer.dense(features, math.prod(format.shape), kernel_initializer=small, name="mean")
    return DiagGaussian((mean, tf.get_variable("logstd", format.shape, initializer=tf.zeros_initializer())))

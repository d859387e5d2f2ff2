"""The inputs, bodies and action heads that an Agent builds for its spaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow.compat.v1 as tf
from gymnasium.spaces import Discrete

from basic_model.graph.distributions import Categorical, DiagGaussian, Distribution, MultiCategorical
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.spaces.formats import ActionFormat, ObservationFormat
from basic_model.support.errors import InputError

ActivationName = Literal["tanh", "relu", "elu", "swish"]

BUILT_IN = ("mlp", "nature", "impala")
_SMALLEST_NATURE_IMAGE = 36


class DictInput(dict[str, tf.Tensor]):
    """The placeholders of a Dict observation. A function takes it as one input."""

    def make_feed_dict(self, value: Any) -> dict[tf.Tensor, Any]:
        return {placeholder: value[key] for key, placeholder in self.items()}


def observation_input(format: ObservationFormat, name: str) -> Any:
    if "" in format.parts:
        return tf.placeholder(format.dtype, [None, *format.shape], name)
    return DictInput({key: observation_input(part, name) for key, part in format.parts.items()})


def as_floats(observation: Any, format: ObservationFormat) -> Any:
    """Discrete observations one-hot, images NHWC from 0 to 1, and the rest as they are."""
    if isinstance(observation, Mapping):
        return {key: as_floats(observation[key], part) for key, part in format.parts.items()}
    if observation.dtype.is_floating:
        return observation
    if isinstance(format.space, Discrete):
        return tf.one_hot(observation - int(format.space.start), int(format.space.n))
    return tf.cast(_channels_last(observation, format.shape), tf.float32) / 255


def encoded(layer: Layer, x: Any, format: ObservationFormat, network: str | None) -> tf.Tensor:
    """`as_floats` as [batch, n]. Images go through `network`; by default Nature's, if they are large enough."""
    if isinstance(x, Mapping):
        return tf.concat([encoded(layer, x[key], part, network) for key, part in format.parts.items()], 1)
    fits_nature = format.is_image and min(x.shape.as_list()[1:3]) >= _SMALLEST_NATURE_IMAGE
    if not format.is_image or network == "mlp" or (network is None and not fits_nature):
        return flattenallbut0(x)
    if network == "impala":
        with tf.variable_scope(None, "impala"):
            return layer.impala_cnn(x, fixup=False)
    if not fits_nature:
        raise InputError(f"The nature network needs images of 36×36 or more, not {format.shape}. Use impala or mlp.")
    for filters, size, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):  # Mnih et al. 2015
        x = tf.nn.relu(layer.conv(x, filters, size, stride, "valid", kernel_initializer=_orthogonal()))
    return mlp(layer, flattenallbut0(x), [512], "relu", _orthogonal())


def mlp(layer: Layer, x: tf.Tensor, hidden: Sequence[int], activation: ActivationName, initializer: Any) -> tf.Tensor:
    for units in hidden:
        x = getattr(tf.nn, activation)(layer.dense(x, units, kernel_initializer=initializer))
    return x


def action_distribution(layer: Layer, features: tf.Tensor, format: ActionFormat, log_std: float) -> Distribution:
    small = tf.orthogonal_initializer(0.01)  # so that the first policy hardly depends on the observation
    if format.dtype.kind == "i":
        logits = layer.dense(features, sum(format.choices), kernel_initializer=small, name="logits")
        return MultiCategorical(tf.split(logits, format.choices, -1)) if format.shape else Categorical(logits)
    mean = layer.dense(features, math.prod(format.shape), kernel_initializer=small, name="mean")
    return DiagGaussian((mean, tf.get_variable("logstd", format.shape, initializer=tf.constant_initializer(log_std))))


def hidden_initializer(name: str) -> Any:
    return _orthogonal() if name == "orthogonal" else tf.variance_scaling_initializer(1 / 3, distribution="uniform")


def _orthogonal() -> Any:
    return tf.orthogonal_initializer(math.sqrt(2))


def _channels_last(images: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """Gymnasium stacks frames on the first axis."""
    if len(shape) == 2:
        return images[..., None]
    if len(shape) == 3:
        return tf.transpose(images, [0, 2, 3, 1]) if shape[0] < shape[2] else images
    frames = tf.reshape(images, [-1, math.prod(shape[:-3]), *shape[-3:]])
    return tf.concat(tf.unstack(frames, axis=1), 3)

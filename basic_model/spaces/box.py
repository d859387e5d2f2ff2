"""Box: numbers between bounds. `image.py` has what is particular to images and boards."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box

from basic_model.graph.distributions import DiagGaussian, Distribution
from basic_model.graph.norms import Activation
from basic_model.layer import Layer
from basic_model.spaces.actions import Actions, actions_of, head_initializer
from basic_model.spaces.image import Picture, is_byte_image, is_picture
from basic_model.spaces.observations import DEFAULT_OPTIONS, ImageOptions, Observations, observations_of

# Environments write the largest float for "no bound".
_PRACTICALLY_INFINITE = 1e30
# The share of a bound by which a value may pass it, if it was clipped in another precision.
_ROUNDING = 1e-5


def scaling_bounds(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The environment's actions for a policy's -1 and 1. An entry that lacks a bound isn't scaled."""
    are_bounded = _are_bounded(low, high)
    return np.where(are_bounded, low, -1), np.where(are_bounded, high, 1)


def _are_bounded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(low), np.abs(high)) < _PRACTICALLY_INFINITE


@observations_of.register(Box)
class BoxObservations(Observations):
    """Numbers become float32 as they are. A uint8 image stays uint8 until it is inside the graph."""

    space: Box

    def __init__(self, space: Box, options: ImageOptions = DEFAULT_OPTIONS) -> None:
        self.is_byte_image = is_byte_image(space)
        super().__init__(space, space.shape, np.dtype(np.uint8 if self.is_byte_image else np.float32))
        low, high = space.low.astype(float), space.high.astype(float)
        is_bounded = bool(_are_bounded(low, high).all())
        self.picture = Picture(space, options, is_bounded) if is_picture(space, options) else None
        self.is_picture = self.picture is not None
        self.has_statistics = not (self.is_picture and is_bounded)
        self.is_flags = space.dtype.kind != "f" and bool((low >= 0).all() and (high <= 1).all())
        self._low = low - _ROUNDING * np.abs(low)
        self._high = high + _ROUNDING * np.abs(high)
        self._holds_any_byte = self.is_byte_image and not low.any() and bool((high == 255).all())

    def as_floats(self, observation: tf.Tensor) -> tf.Tensor:
        if self.picture:
            return self.picture.as_floats(observation)
        return observation

    def features(self, layer: Layer, floats: tf.Tensor, activation: Activation = tf.nn.relu) -> tf.Tensor:
        if self.picture:
            return self.picture.features(layer, floats, activation)
        return super().features(layer, floats)

    def outside(self, values: np.ndarray) -> np.ndarray:
        if self._holds_any_byte:
            return values[:0]
        is_inside = (values >= self._low) & (values <= self._high)
        return values[~is_inside]

    def share_reached(self, values: np.ndarray) -> float:
        if self.has_statistics or not self.is_picture:
            return 1.0
        span = np.where(self._high > self._low, self._high - self._low, 1)
        return float(((values - self._low) / span).max())


@actions_of.register(Box)
class BoxActions(Actions):
    """Continuous actions. The policy's are flat, with -1 and 1 for each entry's bounds."""

    def __init__(self, space: Box) -> None:
        super().__init__(space, (math.prod(space.shape),), np.dtype(np.float32))
        self._low, self._high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
        low, high = scaling_bounds(self._low, self._high)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self.is_bounded = bool(_are_bounded(self._low, self._high).all())
        self._env_shape = (-1, *space.shape)
        self._is_whole = space.dtype.kind != "f"
        self._tiled = [np.empty(0)] * 4
        # With a centre of 0, scaling is one product. Float32 rounds that just as float64 and a cast do, in fewer calls.
        self._is_product = space.dtype == np.float32 and not self.centre.any()

    def head(self, layer: Layer, features: tf.Tensor, log_std: float, mask: tf.Tensor | None = None) -> Distribution:
        with self._starting_inside():
            mean = layer.dense(features, self.shape[0], kernel_initializer=head_initializer(), name="mean")
        logstd = tf.get_variable("logstd", self.shape, initializer=tf.constant_initializer(log_std))
        return DiagGaussian((mean, logstd))

    def uniform(self, fractions: tf.Tensor) -> tf.Tensor:
        return 2 * fractions - 1

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        # On a few numbers, NumPy spends most of its time on broadcasting. So the bounds are kept in the batch's shape.
        tiled = self._tiled
        if tiled[0].shape != actions.shape:
            parts = self.radius, self.centre, self._low, self._high
            dtype = np.float32 if self._is_product else np.float64
            tiled = self._tiled = [np.full(actions.shape, part, dtype) for part in parts]
        radius, centre, low, high = tiled
        if self._is_product and actions.dtype == np.float32:
            return np.minimum(np.maximum(radius * actions, low), high).reshape(self._env_shape)
        scaled = np.minimum(np.maximum(centre + radius * actions.astype(float), low), high)
        if self._is_whole:
            scaled = np.rint(scaled)
        return scaled.astype(self.space.dtype).reshape(self._env_shape)

    def to_env_in_graph(self, actions: tf.Tensor) -> tf.Tensor:
        scaled = tf.clip_by_value(tf.cast(actions, tf.float64) * self.radius + self.centre, self._low, self._high)
        if self._is_whole:
            scaled = tf.rint(scaled)
        return tf.reshape(tf.cast(scaled, self.space.dtype), self._env_shape)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        flat = actions.reshape(-1, *self.shape).astype(float)
        return ((flat - self.centre) / np.where(self.radius > 0, self.radius, 1)).astype(self.dtype)

    def _starting_inside(self) -> AbstractContextManager[object]:
        """Start the mean at the bound of an entry such as 5 to infinity. Around 0 all draws would be clipped alike."""
        start = (np.clip(self.centre, self._low, self._high) - self.centre).astype(np.float32)
        if not start.any():
            return nullcontext()

        def getter(get: Callable[..., tf.Variable], name: str, **options: Any) -> tf.Variable:
            if name.endswith("/bias"):
                options["initializer"] = tf.constant_initializer(start)
            return get(name, **options)

        return tf.variable_scope(tf.get_variable_scope(), custom_getter=getter, auxiliary_name_scope=False)

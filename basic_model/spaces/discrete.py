"""Discrete: one choice."""

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Discrete

from basic_model.spaces.actions import Choices, actions_of
from basic_model.spaces.observations import Observations, Reading, observations_of


@observations_of.register(Discrete)
class DiscreteObservations(Observations):
    """One-hot."""

    def __init__(self, space: Discrete, reading: Reading) -> None:
        super().__init__(space, (), np.dtype(np.int32))
        self._start, self._count = int(space.start), int(space.n)

    def as_floats(self, observation: tf.Tensor) -> tf.Tensor:
        return observation if observation.dtype.is_floating else tf.one_hot(observation - self._start, self._count)

    def outside(self, values: np.ndarray) -> np.ndarray:
        return values[(values < self._start) | (values >= self._start + self._count)]


@actions_of.register(Discrete)
class DiscreteActions(Choices):
    def __init__(self, space: Discrete) -> None:
        super().__init__(space, space.n, space.start)
        self._counts_from_zero = not space.start

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return actions.astype(self.space.dtype) if self._counts_from_zero else super().to_env(actions)

"""`Actions`, the interface of each kind of action space, and `Choices`, the base of the discrete kinds."""

import math
from abc import ABC, abstractmethod
from functools import singledispatch
from typing import Any

import gymnasium as gym
import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.graph.distributions import Categorical, Distribution, MultiCategorical
from basic_model.graph.initializers import Initializer
from basic_model.layer import Layer
from basic_model.spaces.observations import ImageOptions, Tensors, observations_of
from basic_model.spaces.one_hot import check_one_hot
from basic_model.support.errors import InputError


class Actions(ABC):
    """The way from a policy's features to an environment's actions.

    The policy's own actions are `[batch, *shape]` of `dtype`. Each entry is either a discrete choice or continuous.

    Attributes:
        counts: The number of options of each choice.
        choice_columns: Where each choice stands in a flat action.
        centre: For each continuous entry, the environment's value at the policy's 0.
        radius: For each continuous entry, the environment's value at the policy's 1, less the centre.
        is_bounded: Whether all entries have both bounds.
    """

    is_bounded = True

    def __init__(self, space: gym.Space, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.space = space
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)
        self.counts: list[int] = []
        self.choice_columns: list[int] = []
        self.centre = self.radius = np.zeros(0)

    def placeholder(self, name: str, time: tuple[int, ...] = ()) -> tf.Tensor:
        """The input for a batch of the policy's actions, `[batch, *time, ...]`."""
        return tf.placeholder(self.dtype, [None, *time, *self.shape], name)

    @abstractmethod
    def head(self, layer: Layer, features: tf.Tensor, log_std: float, mask: tf.Tensor | None = None) -> Distribution:
        """The last layer of a stochastic policy. `mask` is a batch of what `flat_mask` gives."""

    @abstractmethod
    def uniform(self, fractions: tf.Tensor) -> tf.Tensor:
        """Uniformly random actions, from as many uniform numbers between 0 and 1."""

    @abstractmethod
    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """A batch of the policy's actions as members of the space; as a structured array if it holds others."""

    @abstractmethod
    def to_env_in_graph(self, actions: tf.Tensor) -> Tensors:
        """`to_env` as ops."""

    @abstractmethod
    def from_env(self, actions: np.ndarray) -> np.ndarray:
        """The reverse of `to_env`. Nothing is clipped."""

    def as_batch(self, action: Any) -> tuple[np.ndarray, bool]:
        """Make a batch of one of the environment's actions, or of a batch. Also tells whether it was a single one."""
        try:
            return observations_of(self.space, ImageOptions(network="mlp")).as_batch(action)
        except InputError:
            raise InputError(
                f"{action!r:.80} is neither a member of {self.space!s:.200} nor a batch of them."
            ) from None

    def none(self) -> np.ndarray:
        """The previous action at an episode's first step: zeros, and -1 for each choice, whose one-hot is all zeros."""
        flat = np.zeros(self.size, self.dtype)
        flat[self.choice_columns] = -1
        return flat.reshape(self.shape)

    def features(self, actions: tf.Tensor) -> tf.Tensor:
        """The policy's actions, with any batch axes, as a layer's input: floats, with a one-hot for each choice."""
        if not self.counts:
            return actions
        counts = dict(zip(self.choice_columns, self.counts, strict=True))
        columns = tf.unstack(actions, axis=-1) if self.shape else [actions]
        parts = []
        for index, column in enumerate(columns):
            if index in counts:
                parts.append(tf.one_hot(tf.cast(column, tf.int32), counts[index]))
            else:
                parts.append(column[..., None])
        return tf.concat(parts, -1)

    def clipped(self, actions: np.ndarray) -> np.ndarray:
        """A batch of the policy's actions, as the environment would take them."""
        return self.from_env(self.to_env(actions))

    def outside(self, actions: np.ndarray) -> np.ndarray:
        """Those numbers of a batch of the policy's actions that `to_env` can't bring into the space."""
        return actions[:0]

    def flat_mask(self, mask: Any) -> np.ndarray:
        """An environment's action mask as one flag for each option of each choice. None allows all."""
        if mask is None:
            return np.ones(sum(self.counts), bool)
        flags = _flattened(mask)
        if flags.size != sum(self.counts):
            raise InputError(
                f"An action mask for {self.space!s:.200} has an entry for each value of each discrete action, so "
                f"{sum(self.counts)} in all. This one has {flags.size}: {mask!r:.80}."
            )
        if flags.dtype != bool and (flags != (flags == 1)).any():
            raise InputError(f"An action mask has 1 for legal and 0 for illegal, but this one is {mask!r:.80}.")
        return flags.astype(bool)


class Choices(Actions):
    """One choice, or several. The policy counts each from 0, and the environment from its `start`."""

    def __init__(self, space: gym.Space, counts: npt.ArrayLike, start: npt.ArrayLike) -> None:
        check_one_hot(space, np.sum(counts, dtype=float))
        self._counts = np.ravel(counts) if space.shape else np.asarray(counts)
        self._start = np.asarray(start)
        self._env_shape = (-1, *(space.shape or ()))
        super().__init__(space, self._counts.shape, np.dtype(np.int32))
        self.counts = np.ravel(counts).tolist()
        self.choice_columns = list(range(self.size))

    def head(self, layer: Layer, features: tf.Tensor, log_std: float, mask: tf.Tensor | None = None) -> Distribution:
        logits = layer.dense(features, int(self._counts.sum()), kernel_initializer=head_initializer(), name="logits")
        if mask is not None:
            logits = without_illegal(logits, mask)
        if not self.shape:
            return Categorical(logits)
        return MultiCategorical(tf.split(logits, self.counts, -1))

    def uniform(self, fractions: tf.Tensor) -> tf.Tensor:
        return fractions * self._counts.astype(np.float32)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return np.add(actions.reshape(self._env_shape), self._start, dtype=self.space.dtype, casting="unsafe")

    def to_env_in_graph(self, actions: tf.Tensor) -> tf.Tensor:
        chosen = tf.cast(tf.reshape(actions, self._env_shape), tf.int64)
        return tf.cast(chosen + self._start.astype(np.int64), self.space.dtype)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return (actions.astype(np.int64) - self._start).astype(self.dtype).reshape(-1, *self.shape)

    def outside(self, actions: np.ndarray) -> np.ndarray:
        return actions[(actions < 0) | (actions >= self._counts)]


@singledispatch
def actions_of(space: gym.Space) -> Actions:
    """Make the `Actions` for a space. Each kind of space registers its class here."""
    kinds = ", ".join(sorted(kind.__name__ for kind in actions_of.registry if kind is not object))
    raise InputError(
        f"The action space {space!s:.200} isn't supported. Add to env.wrappers a gymnasium.ActionWrapper of your own "
        f"that offers one of these: {kinds}."
    )


def without_illegal(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Give illegal actions the lowest float as their score. Unlike minus infinity, that may be multiplied by 0."""
    return tf.where_v2(mask, scores, scores.dtype.min)


def head_initializer() -> Initializer:
    """Small weights for a policy's last layer, so that the first policy hardly depends on the observation."""
    return tf.orthogonal_initializer(0.01)


def _flattened(mask: Any) -> np.ndarray:
    """A mask as one flat array. Gymnasium's masks for several choices are tuples of unequal arrays."""
    if isinstance(mask, np.ndarray):
        return mask.ravel()
    if isinstance(mask, np.void):
        mask = mask.item()
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        return np.concatenate([_flattened(part) for part in mask])
    return np.ravel(mask)

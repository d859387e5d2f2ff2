"""How the values of Gymnasium spaces look to a policy."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from utility.errors import InputError

_PRACTICALLY_INFINITE = 1e30  # environments write the largest float for "no bound"


def _require_supported(space: gym.Space, what: str, wrapper: str) -> None:
    if not isinstance(space, Box | Discrete):
        raise InputError(
            f"The {what} space {space!s:.200} isn't supported. Use Box or Discrete {what}s; "
            f"env.wrappers can convert them, as with {wrapper}."
        )


class ObservationFormat:
    """Images stay uint8, other boxes become float32, and Discrete observations int32."""

    def __init__(self, space: gym.Space) -> None:
        _require_supported(space, "observation", "FlattenObservation")
        self.space = space
        self.shape = tuple(space.shape or ())
        self.is_image = space.dtype == np.uint8 and len(self.shape) >= 2
        self.dtype = np.dtype(np.int32 if isinstance(space, Discrete) else np.uint8 if self.is_image else np.float32)


class ActionFormat:
    """A policy's Discrete actions count from 0. Its Box actions are flat, with -1 and 1 for each entry's bounds."""

    def __init__(self, space: gym.Space) -> None:
        _require_supported(space, "action", "TransformAction")
        self.space = space
        self.shape = (math.prod(space.shape),) if isinstance(space, Box) else ()
        self.dtype = np.dtype(np.float32 if isinstance(space, Box) else np.int32)
        if isinstance(space, Box):
            self._low, self._high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
            bounded = np.maximum(np.abs(self._low), np.abs(self._high)) < _PRACTICALLY_INFINITE
            low, high = np.where(bounded, self._low, -1), np.where(bounded, self._high, 1)
            self._centre, self._radius = (high + low) / 2, (high - low) / 2

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """A batch of the policy's actions as members of the space."""
        space: Any = self.space
        if isinstance(space, Discrete):
            return np.add(actions, space.start, dtype=space.dtype, casting="unsafe")
        scaled = np.minimum(np.maximum(self._centre + self._radius * actions, self._low), self._high)
        return (scaled if space.dtype.kind == "f" else np.rint(scaled)).astype(space.dtype).reshape(-1, *space.shape)

"""How the values of Gymnasium spaces look to a policy."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from basic_model.support.errors import InputError

_PRACTICALLY_INFINITE = 1e30  # environments write the largest float for "no bound"


def stacked(space: gym.Space, observations: Sequence[Any]) -> np.ndarray:
    """A copy of the observations as one array. For a Dict it is a structured array, with a field for each key."""
    if space.dtype is not None:
        return np.array(observations)
    assert isinstance(space, Dict)
    result = np.empty(len(observations), [(key, part.dtype, part.shape) for key, part in space.items()])
    for key in space:
        result[key] = [observation[key] for observation in observations]
    return result


def fields(array: np.ndarray) -> dict[str, np.ndarray]:
    """Views of a structured array's fields by name, or any other array under the name ''."""
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else {"": array}


class ObservationFormat:
    """Images stay uint8, other boxes become float32, and Discrete observations int32. A Dict has `parts`."""

    def __init__(self, space: gym.Space, is_part: bool = False) -> None:
        if not isinstance(space, Box | Discrete) and (is_part or not isinstance(space, Dict) or not space.spaces):
            raise InputError(
                f"The observation space {space!s:.200} isn't supported. Use Box or Discrete observations, or a Dict "
                "of them; env.wrappers can convert them, as with FlattenObservation."
            )
        self.space, self.shape = space, tuple(space.shape or ())
        self.is_image = space.dtype == np.uint8 and len(self.shape) >= 2
        self.parts: dict[str, ObservationFormat] = {"": self}
        self.dtype = np.dtype(np.int32 if isinstance(space, Discrete) else np.uint8 if self.is_image else np.float32)
        if isinstance(space, Dict):
            self.parts = {key: ObservationFormat(part, is_part=True) for key, part in space.items()}
            self.dtype = np.dtype([(key, part.dtype, part.shape) for key, part in self.parts.items()])

    def as_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch of them as a batch, and whether it was one."""
        try:
            given = {key: np.asarray(observation[key] if key else observation) for key in self.parts}
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(f"{observation!r:.80} isn't an observation of {self.space!s:.200}.") from None
        key, part = next(iter(self.parts.items()))
        leading = () if given[key].shape == part.shape else given[key].shape[:1]
        for key, part in self.parts.items():
            if given[key].shape != (*leading, *part.shape):
                raise InputError(
                    f"An observation{key and f' of {key}'} has shape {part.shape}, and a batch of them one more axis, "
                    f"but this has {given[key].shape}."
                )
        batch = np.empty(leading or 1, [(key, array.dtype, self.parts[key].shape) for key, array in given.items()])
        for field, array in zip(fields(batch).values(), given.values(), strict=True):
            field[...] = array
        return (batch["f0"] if "" in given else batch), not leading


class ActionFormat:
    """A policy's actions are flat. Choices count from 0, and a Box has -1 and 1 for each entry's bounds."""

    def __init__(self, space: gym.Space) -> None:
        if not isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
            raise InputError(
                f"The action space {space!s:.200} isn't supported. Use Box, Discrete, MultiDiscrete or MultiBinary "
                "actions; env.wrappers can convert them, as with TransformAction."
            )
        self.space: Any = space
        self.shape = () if isinstance(space, Discrete) else (math.prod(space.shape),)
        self.dtype = np.dtype(np.float32 if isinstance(space, Box) else np.int32)
        self._is_plain_choice = isinstance(space, Discrete) and not space.start
        if isinstance(space, Box):
            self.low, self.high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
            bounded = np.maximum(np.abs(self.low), np.abs(self.high)) < _PRACTICALLY_INFINITE
            low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
            self.centre, self.radius, self.is_bounded = (high + low) / 2, (high - low) / 2, bool(bounded.all())
        else:
            self.start = getattr(space, "start", 0)
            counts = space.n if isinstance(space, Discrete) else getattr(space, "nvec", np.full(self.shape, 2))
            self.choices: list[int] = np.ravel(counts).tolist()

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """A batch of the policy's actions as members of the space."""
        space = self.space
        if self._is_plain_choice:
            return actions.astype(space.dtype)
        if self.dtype == np.int32:
            chosen = actions.reshape(-1, *space.shape) if self.shape else actions
            return np.add(chosen, self.start, dtype=space.dtype, casting="unsafe")
        scaled = np.minimum(np.maximum(self.centre + self.radius * actions, self.low), self.high)
        return (scaled if space.dtype.kind == "f" else np.rint(scaled)).astype(space.dtype).reshape(-1, *space.shape)

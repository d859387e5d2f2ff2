"""`Environments`: the one interface behind which everything is stepped."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.support.stateful import Stateful

Info = Mapping[str, Any]
Statistics = list[dict[str, Any]]  # what an environment has learned of its own observations and rewards


@dataclass(slots=True)
class Step:
    """What one action of each copy led to. Where an episode ended, this is its final observation and `info`."""

    observation: np.ndarray
    reward: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    info: Sequence[Info]


class Environments(Stateful, ABC):
    """`count` copies that step together. One whose episode ends starts its next within the same step.

    `get_state` is what `restore` needs to bring them back. `kinds.py` says which class a config gets.
    """

    count: int
    observation_space: gym.Space
    action_space: gym.Space
    has_time_limit: bool

    # What to act on next. It is the last step's very array unless an episode ended there.
    observation: np.ndarray
    info: Sequence[Info]

    @abstractmethod
    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        """Start a copy on each seed; any others rest. With `once`, only each one's first episode counts."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Take a batch of members of the action space."""

    @abstractmethod
    def restore(self) -> str | None:
        """After `set_state`, put the simulators back where they were. Returns why not, if that fails."""

    @abstractmethod
    def render(self) -> tuple[np.ndarray, float]:
        """An RGB image of the first copy, and the frames a second."""

    @abstractmethod
    def close(self) -> None: ...

    def statistics(self) -> Statistics:
        """Those of the first copy, without which a new one would show the policy other observations."""
        return []

    def freeze(self, statistics: Statistics) -> None:
        """Give every copy these `statistics`, for good."""
        if statistics:
            raise NotImplementedError(f"{type(self).__name__} keeps no statistics.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""`Environments`: the one interface behind which everything is stepped."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.envs.calls import Call, PastCalls
from basic_model.support.stateful import Stateful, stored

MAX_REPLAYED_STEPS = 100_000
NOT_REPEATED = "the same random state and actions led somewhere else"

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
    unshaped: "Step | None" = None  # as the logs count it, if learning gets other rewards or ends


class Environments(Stateful, ABC):
    """`count` copies that step together. One whose episode ends starts its next within the same step.

    `get_state` is what `restore` needs to bring them back. `kinds.py` says which class a config gets.
    """

    count: int
    observation_space: gym.Space
    action_space: gym.Space
    has_time_limit: bool
    players = 1  # the copies that each environment gives
    # Whether observations come with action masks. If `env.action_mask` is unset, the first reset decides.
    has_masks = False
    # The seeds of the reset that `open_for_new_run` made to look for masks. It stands for the run's own first reset.
    head_start: list[int] | None = None

    # What to act on next. It is the last step's very array unless an episode ended there.
    observation: np.ndarray
    info: Sequence[Info]
    # The copies that sit out the next step, with no reward and no end. None for a kind in which none ever does.
    idle: np.ndarray | None = None

    @abstractmethod
    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        """Start a copy on each seed; any others rest if they can. With `once`, only each one's first episode counts."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Take a batch of members of the action space."""

    @abstractmethod
    def restore(self, calls: PastCalls) -> str | None:
        """After `set_state`, put the simulators back where they were. Returns why not, if that fails.

        Either way it makes all the `calls` again, each at its own step if it can.
        """

    @abstractmethod
    def call(self, call: Call, only_first: bool = False) -> list[Any]:
        """What each environment answers. A vector environment that has the method itself gives one answer."""

    @abstractmethod
    def render(self) -> tuple[np.ndarray, float]:
        """An RGB image of the first copy, and the frames a second."""

    @abstractmethod
    def close(self) -> None: ...

    def check_for_new_run(self) -> None:
        """Refuse what can't be trained on soundly. A stored run isn't asked, and goes on as it began."""

    def statistics(self) -> Statistics:
        """Those of the first copy, without which a new one would show the policy other observations."""
        return []

    def adopt(self, statistics: Statistics, frozen: bool = True) -> None:
        """Give every copy these `statistics`: for good, or to go on from."""
        if statistics:
            raise NotImplementedError(f"{type(self).__name__} keeps no statistics.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@stored(inner="_inner")
class Wrapping(Environments, ABC):
    """A kind that is built on another. It has no state of its own, and `_look` takes over what that one shows."""

    def __init__(self, inner: Environments) -> None:
        self._inner, self.count, self.has_time_limit = inner, inner.count, inner.has_time_limit
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.has_masks = inner.has_masks

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        self._inner.reset(seeds, once)
        self.has_masks = self._inner.has_masks
        self._look()

    def restore(self, calls: PastCalls) -> str | None:
        if not (reason := self._inner.restore(calls)):
            self._look()
        return reason

    def call(self, call: Call, only_first: bool = False) -> list[Any]:
        return self._inner.call(call, only_first)

    def render(self) -> tuple[np.ndarray, float]:
        return self._inner.render()

    def close(self) -> None:
        self._inner.close()

    def statistics(self) -> Statistics:
        return self._inner.statistics()

    def adopt(self, statistics: Statistics, frozen: bool = True) -> None:
        self._inner.adopt(statistics, frozen)

    @abstractmethod
    def _look(self) -> None: ...

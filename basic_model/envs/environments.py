"""`Environments`: the one interface behind which everything is stepped."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.envs.calls import Call, CallLog
from basic_model.envs.infos import Info
from basic_model.envs.wrapper_state import Entry, WrapperState, check_fit, state_of
from basic_model.support.seeds import global_random_state
from basic_model.support.stateful import Stateful


@dataclass(slots=True)
class Step:
    """What one action of each copy led to. Where an episode ended, this is its final observation and `info`.

    Attributes:
        unshaped: The step as the logs count it, if learning gets other rewards or ends.
        seats: In a game, the name of each copy's seat.
        waiting: In a turn-based game, flags for the copies that still wait for the outcome of their latest action.
            For the others this step holds that outcome, though the action may lie some steps back.
    """

    observation: np.ndarray
    reward: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    info: Sequence[Info]
    unshaped: "Step | None" = None
    seats: Sequence[str] | None = None
    waiting: np.ndarray | None = None

    def without_outcome(self, idle: np.ndarray | None) -> np.ndarray | None:
        """The copies for which this step ends no transition, given those that were `idle` in it."""
        return idle if self.waiting is None else self.waiting


class Environments(Stateful, ABC):
    """Copies of an environment that step together. One whose episode ends starts its next within the same step.

    `kinds.py` says which subclass a config gets.

    Attributes:
        count: The number of copies.
        players: The copies that each environment gives. It is 1, but for a game.
        has_all_seats: Whether this is a game none of whose seats is left to opponents alone.
        takes_turns: Whether an action's outcome may come with a later step, as in a turn-based game.
        has_masks: Whether observations come with action masks. If `env.action_mask` is unset, the first reset decides.
        early_reset_seeds: If `open_for_new_run` has reset them to look for masks, the seeds that it used. The run then
            skips its own first reset.
        observation: What to act on next. It is the last step's very array, unless an episode ended there.
        info: What came with that observation, for each copy.
        idle: The copies that sit out the next step, whose actions are ignored. None if none ever does.
        lost: Why `set_state` couldn't put the episodes under way back, if so. They then need a `reset`.
    """

    count: int
    observation_space: gym.Space
    action_space: gym.Space
    has_time_limit: bool
    players = 1
    has_all_seats = False
    takes_turns = False
    has_masks = False
    early_reset_seeds: list[int] | None = None

    observation: np.ndarray
    info: Sequence[Info]
    idle: np.ndarray | None = None
    lost: str | None = None

    def __init__(self) -> None:
        self.calls = CallLog()

    @abstractmethod
    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        """Start a copy on each seed; any others rest if they can.

        With `once`, only each copy's first episode counts, and `get_state` holds no episode under way.
        """

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Take a batch of members of the action space."""

    @abstractmethod
    def render(self) -> tuple[np.ndarray, float]:
        """An RGB image of the first copy, and the frames a second."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def is_over(self) -> bool:
        """After a reset with `once`: whether the copies that are still idle will stay so."""
        return self.idle is not None and bool(self.idle.all())

    def check_for_new_run(self) -> None:
        """Refuse what can't be trained on soundly. A run that is resumed isn't asked, and goes on as it began."""

    def call(self, call: Call, only_first: bool = False) -> list[Any]:
        """What each environment answers. A vector environment that has the method itself gives one answer."""
        if only_first:
            return self.answers(call._replace(is_repeated=False), only_first=True)
        return self.calls.make(call, self.answers, self.attributes_checksum)

    @property
    def changing_calls(self) -> int:
        """How many of the calls in this process, of those that a resumed run repeats, have changed anything."""
        return self.calls.changing

    def get_state(self) -> dict[str, Any]:
        return {"calls": self.calls.saved(), **self.save()}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        """Put them back where they were. If `lost` then says otherwise, what outlasts an episode is still back."""
        with global_random_state():
            self.lost = self.restore(state, self.calls.restore(state["calls"]))
        return self

    def wrapper_state(self) -> WrapperState:
        """What the first copy's wrappers have learned, without which a new copy would show other observations."""
        return state_of(self.wrapper_entries())

    def set_wrapper_state(self, state: WrapperState, frozen: bool = True) -> None:
        """Give that to every copy's wrappers: to use as it is, or to go on from."""
        check_fit(state, self.wrapper_state(), frozen)
        if state:
            self.restore_wrappers(state["wrappers"], frozen)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What a kind of environment defines, for the methods above.

    @abstractmethod
    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        """Make a call, without keeping it."""

    @abstractmethod
    def save(self) -> dict[str, Any]:
        """Their state as data, but for the calls."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        """Take that back, and make the `calls` again. Returns why the episodes under way are lost, if they are."""

    def attributes_checksum(self) -> object:
        """Something that changes when the first copy's attributes do."""
        return None

    def wrapper_entries(self) -> list[Entry]:
        return []

    def restore_wrappers(self, entries: Sequence[Entry], frozen: bool) -> None:
        """Give each copy's wrappers these states. A kind that has no wrappers has nothing to do."""


def calls_in(state: Mapping[str, Any]) -> list[Call]:
    """The calls that some environments had had when they gave this state."""
    return CallLog().restore(state["calls"])


class Wrapping(Environments, ABC):
    """A kind of environments that is built on another, and by default saves only what that one does."""

    def __init__(self, inner: Environments) -> None:
        super().__init__()
        self._inner = inner
        self.count = inner.count
        self.observation_space = inner.observation_space
        self.action_space = inner.action_space
        self.has_time_limit = inner.has_time_limit
        self.has_masks = inner.has_masks

    @abstractmethod
    def _follow_inner(self) -> None:
        """Take over the `observation` and `info` that the inner one has now."""

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        self._inner.reset(seeds, once)
        self.has_masks = self._inner.has_masks
        self._follow_inner()

    def render(self) -> tuple[np.ndarray, float]:
        return self._inner.render()

    def close(self) -> None:
        self._inner.close()

    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        return self._inner.answers(call, only_first)

    def save(self) -> dict[str, Any]:
        return self._inner.save()

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        reason = self._inner.restore(state, calls)
        if reason is None and state["observation"] is not None:
            self._follow_inner()
        return reason

    def attributes_checksum(self) -> object:
        return self._inner.attributes_checksum()

    def wrapper_entries(self) -> list[Entry]:
        return self._inner.wrapper_entries()

    def restore_wrappers(self, entries: Sequence[Entry], frozen: bool) -> None:
        self._inner.restore_wrappers(entries, frozen)

"""Hindsight experience replay (Andrychowicz et al. 2017), with its strategy `future`."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.envs.calls import Call, NoSuchMethodError
from basic_model.rl.batch import Batch
from basic_model.rl.replay.buffer import ReplayBuffer
from basic_model.spaces import MaskedObservations, Reading, observations_of
from basic_model.spaces.masked import OWN
from basic_model.support.errors import InputError, TrainingError
from basic_model.support.nests import parts_of, unpacked

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_CHECKED_STEPS = 256
_EMPTY_INFO = "Hindsight gives it an empty info, so have it work from the two goals alone."


class HindsightReplay(ReplayBuffer):
    """Of `goals` + 1 transitions that are drawn, `goals` aim at what their episode achieved at that step or later.

    They are relabelled as they are drawn, so it stores just what a `ReplayBuffer` does.
    """

    def __init__(self, observation_space: gym.Space, *arguments: Any, goals: int) -> None:
        parts = parts_of(observation_space)
        if not {ACHIEVED, DESIRED} <= parts.keys() or _layout(parts[ACHIEVED]) != _layout(parts[DESIRED]):
            raise InputError(
                f"agent.hindsight needs a Dict observation with {ACHIEVED!r} and {DESIRED!r} of one shape, not "
                f"{observation_space!s:.300}. Add those, and flatten them in no wrapper."
            )
        super().__init__(observation_space, *arguments)
        self._goal_space, self._share = parts[DESIRED], goals / (goals + 1)
        self._compute_reward: Any = None
        self._compute_terminated: _GoalFunction | None = None
        self._checked_steps = _CHECKED_STEPS

    def use_environment(self, ask: Callable[[Call], Any]) -> None:
        """It must have `compute_reward`. If it has `compute_terminated`, a new goal's episode ends where that says."""
        try:
            self._compute_reward = _GoalFunction("compute_reward", ask, self._goal_space)
        except NoSuchMethodError as error:
            raise InputError(f"agent.hindsight calls compute_reward({ACHIEVED}, {DESIRED}, info). {error}") from None
        # Many define it to raise, or to answer from `info` or the simulator. The stored ends then stand.
        with suppress(InputError, TrainingError, NotImplementedError, AttributeError):
            ends = _GoalFunction("compute_terminated", ask, self._goal_space)
            self._compute_terminated = ends if ends.depends_on_goals else None

    def set_state(self, state: Mapping[str, Any]) -> Self:
        super().set_state(state)
        self._find_ends()
        return self

    def _allocate(self, n_envs: int) -> None:
        super()._allocate(n_envs)
        self._steps_left = np.zeros(self._capacity, np.int32)  # that the buffer holds of each transition's episode
        self._first_open = 0  # the first time step, of all that were written, whose episode may yet go on

    def _add_unscaled(self, batch: Batch) -> None:
        if not self._compute_reward:
            raise InputError("agent.hindsight needs the environment's compute_reward, so it works only in a run.")
        if self._written < self._checked_steps:
            self._check_rewards(batch)
        super()._add_unscaled(batch)
        self._find_ends()

    def _find_ends(self) -> None:
        n_envs = self._n_envs
        times = np.arange(max(self._first_open, self._oldest // n_envs), self._written // n_envs)[:, None]
        if len(times):
            slots = (times * n_envs + np.arange(n_envs)) % self._capacity
            ends = np.minimum.accumulate(np.where(self._arrays["goes_on"][slots], times[-1], times)[::-1])[::-1]
            self._steps_left[slots] = ends - times
            self._first_open = int(times[(ends == times[-1]).any(1).argmax(), 0])

    def _prepare_reading(self, rng: np.random.Generator, slots: np.ndarray) -> None:
        self._is_relabelled = rng.random(slots.shape) < self._share
        chosen = slots[self._is_relabelled]
        future = (chosen + rng.integers(self._steps_left[chosen] + 1) * self._n_envs) % self._capacity
        self._goals = self._own(self._read("after", future))[ACHIEVED]

    def _outcomes(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (reward, terminated), chosen = super()._outcomes(slots), self._is_relabelled
        if not len(reached := self._own(self._read("after", slots[chosen]))):
            return reward, terminated
        reward[chosen] = self._compute_reward(reached[ACHIEVED], self._goals)
        if ends := self._compute_terminated:
            has_failed = terminated[chosen]  # an end that the real goal doesn't explain, such as a fall, is any goal's
            if (last := reached[has_failed]).size:
                has_failed[has_failed] = ends(last[ACHIEVED], last[DESIRED]) == 0
            terminated[chosen] = has_failed | (ends(reached[ACHIEVED], self._goals) != 0)
        return reward, terminated

    def _drawn_observations(self, side: str, slots: np.ndarray) -> np.ndarray:
        observations = self._read(side, slots)
        self._own(observations)[DESIRED][self._is_relabelled] = self._goals
        return observations

    def _own(self, observations: np.ndarray) -> np.ndarray:
        return observations[OWN] if isinstance(self._observations, MaskedObservations) else observations

    def _check_rewards(self, batch: Batch) -> None:
        reached = self._own(batch.flat(batch.next_observation))
        computed, given = self._compute_reward(reached[ACHIEVED], reached[DESIRED]), batch.reward.ravel()
        if not (is_same := np.isclose(computed, given, rtol=1e-3, atol=1e-4)).all():
            self._checked_steps = 0
            warnings.warn(
                f"A step's reward is {given[~is_same][0]:.3g}, but compute_reward gives {computed[~is_same][0]:.3g} "
                "for its goals, so hindsight mixes two kinds of reward. Have step return what compute_reward does.",
                stacklevel=1,
            )


class _GoalFunction:
    """The environment's method of two goals. It gets whole batches if it answers those as it does single ones."""

    def __init__(self, method: str, ask: Callable[[Call], Any], space: gym.Space) -> None:
        self._method, self._ask, self._space = method, ask, space
        probe = gym.vector.utils.batch_space(space, 7)
        probe.seed(0)
        goals = observations_of(space, Reading()).as_batch(probe.sample())[0]
        achieved, desired = goals, np.concatenate([goals[:3], goals[:2:-1]])
        try:
            singly = self._one_by_one(achieved, desired)
        except (KeyError, TypeError) as error:
            raise InputError(f"{method}({ACHIEVED}, {DESIRED}, info) raised {error!r}. {_EMPTY_INFO}") from error
        except TrainingError as error:  # from another process, which sends only the text of what it raised
            error.add_note(f"That was in {method}. {_EMPTY_INFO}")
            raise
        self.depends_on_goals = len(set(singly)) > 1  # three of those are reached
        try:
            together = self._together(achieved, desired)
            self._takes_batches = together.shape == singly.shape and np.allclose(together, singly)
        except Exception:  # it has answered these very goals singly
            self._takes_batches = False

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return (self._together if self._takes_batches else self._one_by_one)(achieved, desired)

    def _together(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._answer(achieved, desired, np.full(len(achieved), {}))

    def _one_by_one(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.concatenate([self._answer(*goals, {}) for goals in zip(achieved, desired, strict=True)])

    def _answer(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        dtype = self._space.dtype
        goals = (unpacked(self._space, goal if dtype is None else goal.astype(dtype)) for goal in (achieved, desired))
        return np.asarray(self._ask(Call(self._method, (*goals, info), {})), float).ravel()


def _layout(space: gym.Space) -> tuple[Any, ...]:
    return space.shape, [(key, _layout(part)) for key, part in parts_of(space).items()]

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
from basic_model.rl.replay.columns import allocated
from basic_model.rl.replay.goal_evidence import GoalEvidence
from basic_model.rl.replay.goal_function import ACHIEVED, DESIRED, GoalFunction
from basic_model.spaces import MaskedObservations, Observations
from basic_model.spaces.masked import OWN
from basic_model.support.errors import InputError, TrainingError
from basic_model.support.nests import parts_of

_GOAL_REWARD = "goal_reward"  # what `compute_reward` gives for a transition's real goal


class HindsightReplay(ReplayBuffer):
    """Of `goals` + 1 transitions that are drawn, `goals` aim at what their episode achieved at that step or later.

    They are relabelled as they are drawn. Only the goal's part of a reward changes, so a penalty or a bonus is kept.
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
        self._compute_terminated: GoalFunction | None = None
        self._has_seen_other_rewards = False

    def use_environment(self, ask: Callable[[Call], Any]) -> None:
        """It must have `compute_reward`. If it has `compute_terminated`, a new goal's episode ends where that says."""
        try:
            self._compute_reward = GoalFunction("compute_reward", ask, self._goal_space)
        except NoSuchMethodError as error:
            raise InputError(f"agent.hindsight calls compute_reward({ACHIEVED}, {DESIRED}, info). {error}") from None
        # Many define it to raise, or to answer from `info` or the simulator. The real steps then tell the ends.
        with suppress(InputError, TrainingError, NotImplementedError, AttributeError):
            ends = GoalFunction("compute_terminated", ask, self._goal_space)
            self._compute_terminated = ends if ends.depends_on_goals else None

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        state["contents"]["evidence"] = self._evidence.get_state()
        return state

    def set_state(self, state: Mapping[str, Any]) -> Self:
        # Release 0.2 stored no goal rewards, and took them for the whole rewards.
        contents = state["contents"]
        arrays = {_GOAL_REWARD: contents["arrays"]["reward"], **contents["arrays"]}
        super().set_state({"contents": {**contents, "arrays": arrays}})
        if "evidence" in contents:
            self._evidence.set_state(contents["evidence"])
        else:
            self._evidence.add(*(self._arrays[name][: len(self)] for name in (_GOAL_REWARD, "reward", "terminated")))
        self._find_ends()
        return self

    def _allocate(self, n_envs: int, is_precise: bool = False) -> None:
        super()._allocate(n_envs, is_precise)
        self._arrays[_GOAL_REWARD] = allocated((self._capacity,), np.float32)
        self._evidence = GoalEvidence()
        self._steps_left = np.zeros(self._capacity, np.int32)  # that the buffer holds of each transition's episode
        self._first_open = 0  # the first time step, of all that were written, whose episode may yet go on

    def _add_unscaled(self, batch: Batch) -> None:
        if not self._compute_reward:
            raise InputError("agent.hindsight needs the environment's compute_reward, so it works only in a run.")
        super()._add_unscaled(batch)
        self._find_ends()

    def _add_piece(self, batch: Batch, times: slice) -> None:
        reached = self._own(batch.flat(batch.next_observation[times]))
        goal_reward = self._compute_reward(reached[ACHIEVED], reached[DESIRED]).astype(np.float32)
        slots = self._slots(self._written, len(reached))
        super()._add_piece(batch, times)
        self._arrays[_GOAL_REWARD][slots] = goal_reward
        self._evidence.add(goal_reward, self._arrays["reward"][slots], self._arrays["terminated"][slots])
        self._mention_other_rewards(goal_reward, self._arrays["reward"][slots])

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
        real = self._arrays[_GOAL_REWARD][slots[chosen]]
        relabelled = self._compute_reward(reached[ACHIEVED], self._goals).astype(np.float32)
        factor = self._evidence.reward_factor()
        reward[chosen] = factor * relabelled + (reward[chosen] - factor * real)
        # An end that the real goal doesn't explain, such as a fall, is any goal's.
        has_failed = terminated[chosen]
        last = reached[has_failed]
        has_failed[has_failed] = ~self._is_success(last[ACHIEVED], last[DESIRED], real[has_failed])
        terminated[chosen] = has_failed | self._is_success(reached[ACHIEVED], self._goals, relabelled)
        return reward, terminated

    def _is_success(self, achieved: np.ndarray, desired: np.ndarray, goal_reward: np.ndarray) -> np.ndarray:
        """Where reaching the goal ends the episode."""
        if self._compute_terminated and len(achieved):
            return self._compute_terminated(achieved, desired) != 0
        return self._evidence.is_success(goal_reward)

    def _drawn_observations(self, side: str, slots: np.ndarray) -> np.ndarray:
        observations = self._read(side, slots)
        self._own(observations)[DESIRED][self._is_relabelled] = self._goals
        return observations

    def _own(self, observations: np.ndarray) -> np.ndarray:
        return observations[OWN] if isinstance(self._observations, MaskedObservations) else observations

    def _mention_other_rewards(self, goal_reward: np.ndarray, reward: np.ndarray) -> None:
        if self._has_seen_other_rewards:
            return
        differs = np.abs(reward - goal_reward) > 1e-4 + 1e-3 * np.abs(reward)
        if differs.any():
            self._has_seen_other_rewards = True
            warnings.warn(
                f"A step's reward is {reward[differs][0]:.3g}, of which compute_reward gives "
                f"{goal_reward[differs][0]:.3g} for its goals. Hindsight keeps the rest, as a penalty or a bonus that "
                "any goal would have. All that depends on the goal must come from compute_reward's two goals.",
                stacklevel=1,
            )


def relabelled_leaves(observations: Observations) -> dict[str, str]:
    """The path of each leaf of the desired goal, and that of the leaf whose values hindsight puts there."""
    start = f"{OWN}/" if isinstance(observations, MaskedObservations) else ""
    rests = [path.removeprefix(start + DESIRED) for path in observations.leaves]
    pairs = {start + DESIRED + rest: start + ACHIEVED + rest for rest in rests if rest == "" or rest.startswith("/")}
    return {desired: achieved for desired, achieved in pairs.items() if achieved in observations.leaves}


def _layout(space: gym.Space) -> tuple[Any, ...]:
    return space.shape, [(key, _layout(part)) for key, part in parts_of(space).items()]

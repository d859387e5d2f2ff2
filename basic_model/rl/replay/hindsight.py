"""Hindsight experience replay (Andrychowicz et al. 2017), with its strategy `future`."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.envs.calls import Call, NoSuchMethodError
from basic_model.rl.batch import Batch
from basic_model.rl.replay.buffer import ReplayBuffer
from basic_model.rl.replay.columns import allocated
from basic_model.rl.replay.goal_evidence import GoalEvidence
from basic_model.rl.replay.goal_function import ACHIEVED, DESIRED, GoalFunction
from basic_model.rl.replay.ring import Ring
from basic_model.rl.replay.transitions import Outcomes, Store
from basic_model.spaces import MaskedObservations, Observations
from basic_model.spaces.masked import OWN
from basic_model.support.errors import InputError, TrainingError
from basic_model.support.nests import parts_of

# What `compute_reward` gives for a transition's real goal.
_GOAL_REWARD = "goal_reward"


class HindsightReplay(ReplayBuffer):
    """A replay buffer that relabels goals as it samples.

    Of `goals` + 1 transitions, `goals` aim at what their episode achieved at that step or later. Only the goal's part
    of a reward changes, so a penalty or a bonus is kept.
    """

    def __init__(self, observation_space: gym.Space, *arguments: Any, goals: int) -> None:
        parts = parts_of(observation_space)
        if not {ACHIEVED, DESIRED} <= parts.keys() or _layout(parts[ACHIEVED]) != _layout(parts[DESIRED]):
            raise InputError(
                f"agent.hindsight needs a Dict observation with {ACHIEVED!r} and {DESIRED!r} of one shape, not "
                f"{observation_space!s:.300}. Add those, and flatten them in no wrapper."
            )
        super().__init__(observation_space, *arguments)
        self._goal_space = parts[DESIRED]
        self._share = goals / (goals + 1)
        self._compute_reward: GoalFunction | None = None
        self._compute_terminated: GoalFunction | None = None
        self._has_seen_other_rewards = False

    def use_environment(self, ask: Callable[[Call], Any]) -> None:
        """Take the environment's `compute_reward`, and any `compute_terminated`, which tells where a new goal ends."""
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
        """A state whose `evidence` is None has it worked out from its transitions."""
        super().set_state(state)
        if (evidence := state["contents"]["evidence"]) is None:
            self._add_evidence(slice(len(self)))
        else:
            self._evidence.set_state(evidence)
        self._count_steps_left()
        return self

    def _allocate(self, leaves: Mapping[str, Any], n_envs: int, is_precise: bool) -> None:
        super()._allocate(leaves, n_envs, is_precise)
        self._ring.arrays[_GOAL_REWARD] = allocated((self._ring.capacity,), np.float32)
        self._evidence = GoalEvidence()
        # For each transition, how many later steps of its episode the buffer holds.
        self._steps_left = np.zeros(self._ring.capacity, np.int32)
        # The first time step, of all that were written, whose episode may yet go on.
        self._first_open = 0

    def _store(self, batch: Batch) -> None:
        if not self._compute_reward:
            raise InputError("agent.hindsight needs the environment's compute_reward, so it works only in a run.")
        super()._store(batch)
        self._count_steps_left()

    def _store_piece(self, batch: Batch) -> slice:
        reached = self._own(batch.flat(batch.next_observation))
        goal_reward = self._goal_rewards(reached[ACHIEVED], reached[DESIRED])
        slots = super()._store_piece(batch)
        self._ring.arrays[_GOAL_REWARD][slots] = goal_reward
        self._add_evidence(slots)
        self._mention_other_rewards(goal_reward, self._ring.arrays["reward"][slots])
        return slots

    def _add_evidence(self, slots: slice) -> None:
        self._evidence.add(*(self._ring.arrays[name][slots] for name in (_GOAL_REWARD, "reward", "terminated")))

    def _count_steps_left(self) -> None:
        """Bring `_steps_left` up to date for the episodes that were still open."""
        ring = self._ring
        times = np.arange(max(self._first_open, ring.oldest // ring.n_envs), ring.written // ring.n_envs)[:, None]
        if not len(times):
            return
        slots = (times * ring.n_envs + np.arange(ring.n_envs)) % ring.capacity
        stops = np.where(ring.arrays["goes_on"][slots], times[-1], times)
        ends = np.minimum.accumulate(stops[::-1])[::-1]
        self._steps_left[slots] = ends - times
        self._first_open = int(times[(ends == times[-1]).any(1).argmax(), 0])

    def _store_to_read(self, rng: np.random.Generator, slots: np.ndarray) -> Store:
        is_relabelled = rng.random(slots.shape) < self._share
        chosen = slots[is_relabelled]
        future = self._ring.later(chosen, rng.integers(self._steps_left[chosen] + 1))
        goals = self._own(self._ring.observations("after", future))[ACHIEVED]
        return _Relabelled(self._ring, is_relabelled, goals, self._own, self._outcomes_for)

    def _outcomes_for(self, slots: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and the terminations that some steps would have had, each with another goal."""
        reward, terminated, _ = self._ring.outcomes(slots)
        reached = self._own(self._ring.observations("after", slots))
        real = self._ring.arrays[_GOAL_REWARD][slots]
        relabelled = self._goal_rewards(reached[ACHIEVED], goals)
        factor = self._evidence.reward_factor()
        # An end that the real goal doesn't explain, such as a fall, is any goal's.
        has_failed = terminated.copy()
        last = reached[terminated]
        has_failed[terminated] = ~self._is_success(last[ACHIEVED], last[DESIRED], real[terminated])
        has_succeeded = self._is_success(reached[ACHIEVED], goals, relabelled)
        return factor * relabelled + (reward - factor * real), has_failed | has_succeeded

    def _goal_rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        assert self._compute_reward
        return self._compute_reward(achieved, desired).astype(np.float32)

    def _is_success(self, achieved: np.ndarray, desired: np.ndarray, goal_reward: np.ndarray) -> np.ndarray:
        """Where reaching the goal ends the episode."""
        if self._compute_terminated and len(achieved):
            return self._compute_terminated(achieved, desired) != 0
        return self._evidence.is_success(goal_reward)

    def _own(self, observations: np.ndarray) -> np.ndarray:
        """A view of the environment's own observations, without any action masks."""
        return observations[OWN] if isinstance(self._ring.format, MaskedObservations) else observations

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


@dataclass
class _Relabelled(Store):
    """A ring as one sample sees it, in which the `[updates, batch]` transitions that `is_relabelled` have new goals."""

    ring: Ring
    is_relabelled: np.ndarray
    goals: np.ndarray
    own: Callable[[np.ndarray], np.ndarray]
    outcomes_for: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

    def later(self, slots: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.ring.later(slots, steps)

    def actions(self, slots: np.ndarray) -> np.ndarray:
        return self.ring.actions(slots)

    def info(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return self.ring.info(slots)

    def outcomes(self, slots: np.ndarray) -> Outcomes:
        outcomes = self.ring.outcomes(slots)
        chosen = self.is_relabelled
        if len(self.goals):
            # For n-step returns the slots have a first axis more.
            for step in np.ndindex(slots.shape[:-2]):
                reward, terminated = self.outcomes_for(slots[step][chosen], self.goals)
                outcomes.reward[step][chosen] = reward
                outcomes.terminated[step][chosen] = terminated
        return outcomes

    def observations(self, side: str, slots: np.ndarray) -> np.ndarray:
        observations = self.ring.observations(side, slots)
        self.own(observations)[DESIRED][self.is_relabelled] = self.goals
        return observations


def relabelled_leaves(observations: Observations) -> dict[str, str]:
    """The path of each leaf of the desired goal, and that of the leaf whose values hindsight puts there."""
    start = f"{OWN}/" if isinstance(observations, MaskedObservations) else ""
    rests = [path.removeprefix(start + DESIRED) for path in observations.leaves]
    pairs = {start + DESIRED + rest: start + ACHIEVED + rest for rest in rests if rest == "" or rest.startswith("/")}
    return {desired: achieved for desired, achieved in pairs.items() if achieved in observations.leaves}


def _layout(space: gym.Space) -> tuple[Any, ...]:
    return space.shape, [(key, _layout(part)) for key, part in parts_of(space).items()]

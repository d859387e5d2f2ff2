"""`ReplayBuffer`: the latest transitions, sampled uniformly or by priority."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.rl.batch import Batch
from basic_model.rl.replay.columns import FrameColumn, PlainColumn, allocated
from basic_model.rl.replay.sum_tree import SumTree
from basic_model.rl.scaling import Scaling, scaled_observations
from basic_model.spaces import MaskedObservations, Observations, Reading, actions_of, fields, observations_of
from basic_model.spaces.observations import with_types
from basic_model.support.bulk import as_bulk, copy_rows
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful

_SMALLEST_ERROR = 1e-6  # so that every transition can be sampled again


@dataclass
class Transitions:
    """Minibatches from a replay buffer, as arrays of shape `[updates, batch, ...]`. An index or slice picks updates.

    The TD target is `reward + discount × value(next_observation)`.

    Attributes:
        observation: `[updates, batch, ...]`; a structured array for a Dict or Tuple space.
        action: `[updates, batch]` for a Discrete space, and `[updates, batch, entries]` for others.
        reward: The discounted sum of the rewards of up to n steps, `[updates, batch]`.
        discount: Gamma to the power of those steps, or 0 after a termination; `[updates, batch]`.
        next_observation: The observation after the last of those steps.
        weight: The importance-sampling weights, `[updates, batch]`. They are 1 without prioritised replay, and 0 for a
            transition that is left out because its reward isn't finite.
        slots: Where each transition lies in the buffer, `[updates, batch]`, for `ReplayBuffer.update_priorities`.
    """

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray
    weight: np.ndarray
    slots: np.ndarray

    def __getitem__(self, updates: int | slice) -> "Transitions":
        return Transitions(*(array[updates] for array in vars(self).values()))


class ReplayBuffer(Stateful):
    """A replay buffer with n-step returns, and uniform or prioritised sampling (Schaul et al. 2016).

    `len` gives the number of transitions that it holds. A frame that stacked images share is stored once. Under
    `env.normalize` it keeps the environment's own values, and normalises a sample by the latest statistics.

    Args:
        observation_space: The observation space of one environment.
        action_space: The action space of one environment.
        capacity: The most transitions that it holds, after which the oldest are overwritten. It is rounded down to a
            whole number of steps of all environments, and at least two.
        priority_exponent: Alpha of prioritised experience replay: transitions are sampled in proportion to their
            absolute TD error to this power. At 0 they are sampled uniformly.

    Raises:
        InputError: A space isn't supported, or the arrays don't fit in memory.

    Examples:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> from basic_model.rl import Batch, ReplayBuffer
        >>> buffer = ReplayBuffer(gym.spaces.Box(-1, 1, [4]), gym.spaces.Discrete(2), capacity=100)
        >>> observation, ended = np.zeros((5, 2, 4), np.float32), np.zeros((5, 2), bool)  # 5 steps of 2 environments
        >>> buffer.add(Batch(observation, np.zeros((5, 2), int), np.ones((5, 2)), observation, ended, ended))
        >>> len(buffer)
        10
        >>> transitions = buffer.sample(np.random.default_rng(0), shape=(1, 3), gamma=0.5)
        >>> transitions.observation.shape, transitions.discount.tolist()
        ((1, 3, 4), [[0.5, 0.5, 0.5]])
    """

    _arrays: dict[str, np.ndarray]
    _tree: SumTree | None
    _top_priority: float
    _scaling: Scaling | None  # the latest rollout's, if what it holds is in the environment's units

    def __init__(
        self, observation_space: gym.Space, action_space: gym.Space, capacity: int, priority_exponent: float = 0.0
    ) -> None:
        super().__init__(["contents"])
        self._observations = self._unmasked = observations_of(observation_space, Reading())
        self._actions = actions_of(action_space)
        self._wanted, self._exponent = capacity, priority_exponent
        self._allocate(1)

    def __len__(self) -> int:
        return self._written - self._oldest

    def add(self, batch: Batch) -> None:
        """Store a rollout. Under prioritised replay, its transitions get the highest priority so far.

        Args:
            batch: The next steps of every environment, as arrays of shape `[time, env, ...]`.

        Raises:
            InputError: It has another number of environments than the first had, or the arrays don't fit in memory.
        """
        n_envs = batch.reward.shape[1]
        if not self._written:
            self._follow_layout(fields(batch.observation))
            self._allocate(n_envs, is_precise=bool(batch.scaling and not batch.scaling.is_of_rewards_only))
        if n_envs != self._n_envs:
            raise InputError(f"The replay buffer holds {self._n_envs} environments, but the rollout has {n_envs}.")
        if batch.scaling and (self._scaling or not self._written):
            self._scaling = Scaling(batch.scaling.moments, batch.scaling.reward_std)
        if self._scaling:
            undone = (batch.scaling or self._scaling).undone
            batch = replace(
                batch,
                observation=undone("observation", batch.observation, self._kept_dtype),
                next_observation=undone("next_observation", batch.next_observation, self._kept_dtype),
                reward=undone("reward", batch.reward, batch.reward.dtype),
            )
        self._add_unscaled(batch)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, int], gamma: float, n_step: int = 1, correction: float = 1.0
    ) -> Transitions:
        """Sample minibatches, with replacement.

        Args:
            rng: The generator that draws them.
            shape: The number of minibatches, and the size of each: `(updates, batch)`.
            gamma: The discount factor.
            n_step: The n of n-step returns. A sum stops early at the end of an episode, or at the newest transition.
            correction: Beta, the exponent of the importance-sampling weights. At 1 they make up for the priorities
                fully. The largest weight of each minibatch is 1.

        Returns:
            Arrays of shape `[updates, batch, ...]`.

        Raises:
            InputError: The buffer is empty.
        """
        if not len(self):
            raise InputError("The replay buffer is empty. Add a rollout before sampling.")
        if self._tree is None:
            slots = rng.integers(self._oldest, self._written, shape) % self._capacity
            weight = np.ones(shape, np.float32)
        else:
            slots = self._tree.find(((np.arange(shape[1]) + rng.random(shape)) / shape[1]).ravel()).reshape(shape)
            priority = self._tree.leaves[slots]
            weight = ((priority.min(1, keepdims=True) / priority) ** correction).astype(np.float32)
        self._prepare_reading(rng, slots)
        last, (reward, terminated), discount = slots, self._outcomes(slots), np.full(shape, gamma, np.float32)
        reward = self._scaled(reward)
        for _ in range(n_step - 1):
            goes_on = self._arrays["goes_on"][last] & ~terminated
            last = np.where(goes_on, (last + self._n_envs) % self._capacity, last)
            later, terminated = self._outcomes(last)
            reward += np.where(goes_on, discount * self._scaled(later), 0)
            discount[goes_on] *= gamma
        discount[terminated] = 0
        finite = np.isfinite(reward)
        if finite.size > np.count_nonzero(finite) > finite.size / 2:  # with fewer, skipped updates should stop the run
            warnings.warn("Transitions whose reward isn't finite are left out of the updates.", stacklevel=2)
            reward[~finite] = weight[~finite] = 0
        action = self._arrays["action"].take(slots, 0)
        before, after = self._drawn_observations("before", slots), self._drawn_observations("after", last)
        return Transitions(self._perceived(before), action, reward, discount, self._perceived(after), weight, slots)

    def update_priorities(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities of sampled transitions. Without a `priority_exponent` it does nothing.

        Args:
            slots: The `slots` of the sample.
            errors: A TD error for each slot, of either sign. One that isn't finite leaves the priority as it was.

        Raises:
            InputError: There isn't one error for each slot.
        """
        if self._tree is not None:
            if np.size(errors) != slots.size:
                raise InputError(
                    f"Priorities need a TD error for each transition, of shape {slots.shape}, not {np.shape(errors)}. "
                    "Don't take their mean."
                )
            errors = np.reshape(errors, slots.shape)
            finite = np.isfinite(errors)
            priority = (np.abs(errors[finite], dtype=float) + _SMALLEST_ERROR) ** self._exponent
            self._tree.set(slots[finite], priority)
            self._top_priority = float(priority.max(initial=self._top_priority))

    def get_state(self) -> dict[str, Any]:
        """Its contents. They share memory with it, so that saving makes no second copy: use them before adding more."""
        size = min(self._written, self._capacity)
        arrays = {name: array[:size] for name, array in self._arrays.items()}
        contents = {
            "counts": [self._n_envs, self._oldest, self._written, self._top_priority],
            "arrays": as_bulk(arrays) | ({} if self._tree is None else {"priority": self._tree.leaves[:size]}),
            "columns": {key: [dict(item.counts), as_bulk(item.filled(size))] for key, item in self._columns.items()},
            "is_precise": self._is_precise,
            "scaling": self._scaling and {"moments": self._scaling.moments, "reward_std": self._scaling.reward_std},
        }
        return {"contents": contents}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        """Replace its contents.

        Args:
            state: What `get_state` gave, for the same spaces and capacity. A state without its large arrays, as
                evaluation loads it, leaves the buffer empty.

        Returns:
            This buffer.
        """
        (n_envs, *counts), arrays, columns = (state["contents"][key] for key in ("counts", "arrays", "columns"))
        self._follow_layout(columns)
        self._allocate(n_envs, state["contents"].get("is_precise", False))
        if any(array is None for part in [arrays, *(item[1] for item in columns.values())] for array in part.values()):
            return self
        self._oldest, self._written, self._top_priority = counts
        if scaling := state["contents"].get("scaling"):  # a buffer can be anywhere in a user's state, past migrations
            self._scaling = Scaling(scaling["moments"], scaling["reward_std"])
        _fill(self._arrays, arrays)
        for key, column in self._columns.items():
            column.counts, saved = dict(columns[key][0]), columns[key][1]
            if saved and isinstance(column, FrameColumn):
                column.allocate(column.counts["axis"], column.counts.get("ring"))
            _fill(column.arrays, saved)
        if self._tree is not None:
            self._tree.set(np.arange(len(arrays["priority"])), arrays["priority"])
        return self

    def _follow_layout(self, leaves: Mapping[str, Any]) -> None:
        """Under `env.action_mask` the observations come with their masks."""
        masked = MaskedObservations(self._unmasked, self._actions) if self._actions.counts else self._unmasked
        self._observations = masked if leaves.keys() == masked.leaves.keys() else self._unmasked

    def _allocate(self, n_envs: int, is_precise: bool = False) -> None:
        """With `is_precise`, the observations are yet to be normalised, which may bring out what float32 would lose."""
        leaves, self._is_precise = self._observations.leaves, is_precise
        types = {key: _precise_type(leaf) if is_precise else leaf.dtype for key, leaf in leaves.items()}
        self._kept_dtype = with_types(self._observations.dtype, types)
        self._n_envs, self._capacity = n_envs, max(self._wanted // n_envs, 2) * n_envs
        self._oldest = self._written = 0
        self._scaling = None
        self._top_priority, size = 1.0, self._capacity
        self._arrays = {
            "action": allocated((size, *self._actions.shape), self._actions.dtype),
            "reward": allocated((size,), np.float32),
            "terminated": allocated((size,), bool),
            "ended": allocated((size,), bool),
            "goes_on": allocated((size,), bool),  # its episode's next step is in the buffer
        }
        self._columns: dict[str, PlainColumn | FrameColumn] = {
            key: FrameColumn(size, part.shape, n_envs) if part.is_image else PlainColumn(size, part.shape, types[key])
            for key, part in leaves.items()
        }
        self._tree = SumTree(size) if self._exponent else None

    def _add_unscaled(self, batch: Batch) -> None:
        time, n_envs = 0, self._n_envs
        while time < len(batch.reward):  # a piece neither passes the ring's end, nor overwrites the step before it
            steps = min(self._capacity - self._written % self._capacity, self._capacity - n_envs) // n_envs
            self._add_piece(batch, slice(time, time + steps))
            time += steps

    def _add_piece(self, batch: Batch, times: slice) -> None:
        """Some agents come here at every step, so it writes through slices, which are quicker than indices."""
        before, after = (fields(batch.flat(item[times])) for item in (batch.observation, batch.next_observation))
        ended, n_envs, arrays = batch.ended[times].ravel(), self._n_envs, self._arrays
        slots, newest = self._slots(self._written, len(ended)), self._slots(self._written - n_envs, n_envs)
        follows = np.concatenate([self._follow_on(newest, batch, times.start), ~ended[:-n_envs]])
        for name in "action", "reward", "terminated":
            arrays[name][slots] = batch.flat(getattr(batch, name)[times])
        arrays["ended"][slots], arrays["goes_on"][newest] = ended, follows[:n_envs]
        goes_on = arrays["goes_on"][slots]
        goes_on[:-n_envs], goes_on[-n_envs:] = follows[n_envs:], False
        oldest = max(self._oldest, self._written + len(ended) - self._capacity)
        for key, column in self._columns.items():
            if self._written and isinstance(column, FrameColumn):
                column.free_frames_before(self._slots(oldest, n_envs))
            column.write(slots, before[key], after[key], follows)
        if self._tree is not None:
            self._tree.set(np.r_[slots], self._top_priority)
        self._written += len(ended)
        self._oldest = oldest

    def _slots(self, first: int, count: int) -> slice:
        """Where `count` transitions lie, from the `first` of all that were ever written."""
        return slice(first % self._capacity, first % self._capacity + count)

    def _follow_on(self, newest: slice, batch: Batch, time: int) -> np.ndarray:
        """Which environments go on from their newest transitions. One may have been restarted in mid-episode."""
        if not len(self):
            return np.zeros(self._n_envs, bool)
        if batch.starts is not None:
            return ~batch.starts[time]
        same = self._read("after", np.r_[newest]) == batch.observation[time]
        return same.reshape(self._n_envs, -1).all(1) & ~self._arrays["ended"][newest]

    def _prepare_reading(self, rng: np.random.Generator, slots: np.ndarray) -> None:
        """For a subclass whose next two methods give other values than were stored. Their slots have this shape."""

    def _outcomes(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays["reward"].take(slots), self._arrays["terminated"].take(slots)

    def _drawn_observations(self, side: str, slots: np.ndarray) -> np.ndarray:
        return self._read(side, slots)

    def _scaled(self, rewards: np.ndarray) -> np.ndarray:
        return self._scaling.rewards(rewards) if self._scaling else rewards

    def _perceived(self, observations: np.ndarray) -> np.ndarray:
        if self._scaling is None:
            return observations
        return scaled_observations(observations, self._scaling.moments, self._observations.dtype)

    def _read(self, side: str, slots: np.ndarray) -> np.ndarray:
        if "" in self._columns:
            return self._columns[""].read(side, slots)
        result = np.empty(slots.shape, self._kept_dtype)
        for key, column in self._columns.items():
            fields(result)[key][...] = column.read(side, slots)
        return result


def _precise_type(leaf: Observations) -> np.dtype:
    is_wide = leaf.has_statistics and not np.can_cast(np.dtype(leaf.space.dtype), leaf.dtype)
    return np.dtype(np.float64) if is_wide else leaf.dtype


def _fill(arrays: dict[str, np.ndarray], saved: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        copy_rows(saved[name], array)

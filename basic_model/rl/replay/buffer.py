"""`ReplayBuffer`: the latest transitions, sampled uniformly or by priority."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from basic_model.envs.calls import Call
from basic_model.rl.batch import Batch
from basic_model.rl.replay.ring import Ring
from basic_model.rl.replay.sequences import Sequences, SequenceShape, read_sequences
from basic_model.rl.replay.sum_tree import SumTree
from basic_model.rl.replay.transitions import Store, Transitions, read_transitions
from basic_model.rl.scaling import Scaling
from basic_model.spaces import MaskedObservations, actions_of, fields, observations_of
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful

# It is added to each TD error, so that every transition can be sampled again.
_SMALLEST_ERROR = 1e-6


class ReplayBuffer(Stateful):
    """A replay buffer of transitions or sequences, sampled uniformly or by priority (Schaul et al. 2016).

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

    def __init__(
        self, observation_space: gym.Space, action_space: gym.Space, capacity: int, priority_exponent: float = 0.0
    ) -> None:
        super().__init__(["contents"])
        self.capacity_wanted = capacity
        self._exponent = priority_exponent
        self._unmasked = observations_of(observation_space)
        self._actions = actions_of(action_space)
        self._top_priority: float
        # The latest rollout's scaling, if the ring holds the environment's values. None if it holds what the agent saw.
        self._scaling: Scaling | None
        self._allocate(self._unmasked.leaves, n_envs=1, is_precise=False)

    def __len__(self) -> int:
        return len(self._ring)

    def use_environment(self, ask: Callable[[Call], Any]) -> None:
        """Take a way to call the environment's methods, which a run offers. Only hindsight replay needs it.

        Args:
            ask: Makes a call of one environment, and returns the answer.
        """

    def add(self, batch: Batch) -> None:
        """Store a rollout. Under prioritised replay, its transitions get the highest priority so far.

        Args:
            batch: The next steps of every environment, as arrays of shape `[time, env, ...]`.

        Raises:
            InputError: It has another number of environments than the first had, or the arrays don't fit in memory.
        """
        n_envs = batch.reward.shape[1]
        is_first = not self._ring.written
        if is_first:
            is_precise = bool(batch.scaling and not batch.scaling.is_of_rewards_only)
            self._allocate(fields(batch.observation), n_envs, is_precise)
        if n_envs != self._ring.n_envs:
            raise InputError(f"The replay buffer holds {self._ring.n_envs} environments, but the rollout has {n_envs}.")
        # The first rollout decides in which units all are kept.
        if batch.scaling and (self._scaling or is_first):
            self._scaling = Scaling(batch.scaling.moments, batch.scaling.reward_std)
        if self._scaling:
            undone = (batch.scaling or self._scaling).undone
            batch = replace(
                batch,
                observation=undone("observation", batch.observation, self._ring.dtype),
                next_observation=undone("next_observation", batch.next_observation, self._ring.dtype),
                reward=undone("reward", batch.reward, batch.reward.dtype),
            )
        self._store(batch)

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
        slots, weight = self._draw(rng, shape, correction)
        store = self._store_to_read(rng, slots)
        transitions = read_transitions(store, slots, gamma, n_step, self._scaling, self._ring.format.dtype)
        if weight is not None:
            transitions.weight[:] = weight
        _leave_out_bad_rewards(transitions)
        return transitions

    def sample_sequences(
        self,
        rng: np.random.Generator,
        shape: tuple[int, int],
        gamma: float,
        length: int,
        burn_in: int = 0,
        n_step: int = 1,
        correction: float = 1.0,
    ) -> Sequences:
        """Sample minibatches of consecutive steps, with replacement. A sequence may begin at any step.

        Args:
            rng: The generator that draws them.
            shape: The number of minibatches, and of sequences in each: `(updates, batch)`.
            gamma: The discount factor.
            length: The rows of a sequence that are learned from.
            burn_in: The rows before those.
            n_step: As for `sample`. A sum also stops at the end of its sequence.
            correction: As for `sample`.

        Returns:
            Arrays of shape `[updates, batch, burn_in + length + 1, ...]`.

        Raises:
            InputError: The buffer is empty.
        """
        slots, weight = self._draw(rng, shape, correction)
        sequences = read_sequences(self._ring, slots, SequenceShape(length, burn_in), gamma, n_step, self._scaling)
        if weight is not None:
            sequences.weight *= weight[..., None]
        _leave_out_bad_rewards(sequences)
        return sequences

    def update_priorities(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities of sampled transitions. Without a `priority_exponent` it does nothing.

        Args:
            slots: The `slots` of the sample.
            errors: A TD error for each slot, of either sign. One that isn't finite leaves the priority as it was.

        Raises:
            InputError: There isn't one error for each slot.
        """
        if self._tree is None:
            return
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
        ring = self._ring
        arrays, columns = ring.contents()
        if self._tree is not None:
            arrays["priority"] = self._tree.leaves[: ring.filled]
        contents = {
            "counts": [ring.n_envs, ring.oldest, ring.written, self._top_priority],
            "arrays": arrays,
            "columns": columns,
            "is_precise": ring.is_precise,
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
        contents = state["contents"]
        n_envs, oldest, written, top_priority = contents["counts"]
        arrays, columns = contents["arrays"], contents["columns"]
        self._allocate(columns, n_envs, contents["is_precise"])
        groups = [arrays, *(column_arrays for _, column_arrays in columns.values())]
        if any(array is None for group in groups for array in group.values()):
            return self
        self._ring.fill(oldest, written, {name: array for name, array in arrays.items() if name != "priority"}, columns)
        self._top_priority = top_priority
        if contents["scaling"]:
            self._scaling = Scaling(**contents["scaling"])
        if self._tree is not None:
            self._tree.set(np.arange(len(arrays["priority"])), arrays["priority"])
        return self

    def _allocate(self, leaves: Mapping[str, Any], n_envs: int, is_precise: bool) -> None:
        """Start empty, for observations with these leaves. Under `env.action_mask` a mask is among them."""
        observations = self._unmasked
        if self._actions.counts:
            masked = MaskedObservations(self._unmasked, self._actions)
            if leaves.keys() == masked.leaves.keys():
                observations = masked
        self._ring = Ring(observations, self._actions, self.capacity_wanted, n_envs, is_precise)
        self._tree = SumTree(self._ring.capacity) if self._exponent else None
        self._top_priority = 1.0
        self._scaling = None

    def _draw(
        self, rng: np.random.Generator, shape: tuple[int, int], correction: float
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Random slots, and under prioritised replay their importance-sampling weights."""
        if not len(self):
            raise InputError("The replay buffer is empty. Add a rollout before sampling.")
        if self._tree is None:
            return self._ring.draw(rng, shape) % self._ring.capacity, None
        # Each minibatch has one draw from each of as many equal parts of the total priority.
        fractions = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
        slots = self._tree.find(fractions.ravel()).reshape(shape)
        priority = self._tree.leaves[slots]
        return slots, (priority.min(1, keepdims=True) / priority) ** correction

    def _store(self, batch: Batch) -> None:
        """Add a rollout that is in the ring's units."""
        while (room := self._ring.room()) < len(batch.reward):
            self._store_piece(_steps_of(batch, slice(room)))
            batch = _steps_of(batch, slice(room, None))
        if len(batch.reward):
            self._store_piece(batch)

    def _store_piece(self, batch: Batch) -> slice:
        slots = self._ring.write(batch)
        if self._tree is not None:
            self._tree.set(np.r_[slots], self._top_priority)
        return slots

    def _store_to_read(self, rng: np.random.Generator, slots: np.ndarray) -> Store:
        """Where the transitions that start in these slots are read from. A subclass may change them on the way."""
        return self._ring


def _steps_of(batch: Batch, times: slice) -> Batch:
    arrays: dict[str, Any] = {
        name: value[times] for name, value in vars(batch).items() if isinstance(value, np.ndarray)
    }
    return Batch(**arrays, info={key: values[times] for key, values in batch.info.items()})


def _leave_out_bad_rewards(transitions: Transitions | Sequences) -> None:
    """Give no weight to the transitions whose reward isn't finite.

    If most are such, they stay in. The updates are then skipped, which stops the run.
    """
    finite = np.isfinite(transitions.reward)
    if finite.size > np.count_nonzero(finite) > finite.size / 2:
        warnings.warn("Transitions whose reward isn't finite are left out of the updates.", stacklevel=3)
        transitions.reward[~finite] = 0
        transitions.weight[~finite] = 0

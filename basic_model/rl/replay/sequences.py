"""`Sequences`: minibatches of consecutive steps, the placeholders for one, and reading them from a ring."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl.policy_state import as_previous_reward
from basic_model.rl.replay.ring import Ring
from basic_model.rl.replay.transitions import bootstrapped, info_feeds, picked
from basic_model.rl.returns import n_step_returns
from basic_model.rl.scaling import Scaling, scaled_observations
from basic_model.spaces.observations import feeds
from basic_model.support.errors import InputError

# The share of the largest error in a sequence's priority. The rest is the mean's (Kapturowski et al. 2019).
_SHARE_OF_LARGEST_ERROR = 0.9


@dataclass
class Sequences:
    """Minibatches of sequences from a replay buffer, as arrays of shape `[updates, batch, time, ...]`.

    `SequenceInput` describes the rows and the fields more fully. An index or slice picks updates.

    Attributes:
        observation: Of each row; a structured array for a Dict or Tuple space.
        action: The action that was taken in each row.
        reward: The n-step reward from each row.
        discount: The factor of the next value in a TD target.
        weight: The weight of each row's loss, which is 0 if it isn't learned from.
        starts: True for the first row of an episode.
        previous_action: The action that led to each row.
        previous_reward: The environment's own reward for that action.
        next_row: The row that each one bootstraps from.
        state: The policy's recurrent state before the first row, `[updates, batch, ...]`; or None.
        info: The values of `env.keep_info`, by name.
        info_return: Those that are single numbers, summed like `reward`.
        slots: Where each sequence lies in the buffer, `[updates, batch]`, for `ReplayBuffer.update_priorities`.
    """

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    weight: np.ndarray
    starts: np.ndarray
    previous_action: np.ndarray
    previous_reward: np.ndarray
    next_row: np.ndarray
    state: np.ndarray | None
    info: dict[str, np.ndarray]
    info_return: dict[str, np.ndarray]
    slots: np.ndarray

    def __getitem__(self, updates: int | slice) -> "Sequences":
        return Sequences(**picked(vars(self), updates))


@dataclass
class SequenceInput:
    """Placeholders for one minibatch of sequences, `[batch, time, ...]`, from `OffPolicyAgent.sequence_input`.

    A sequence has `burn_in + sequence_length + 1` rows, of which the last is only there to bootstrap from. Each row
    holds an observation, and the step that was taken from it. The final observation of an episode has a row too, with
    no step, and the row after that `starts` a new episode. So the row after a step always holds what that step led to.

    Attributes:
        observation: As `Agent.observation_input` gives it, with the axis of time.
        action: The action that was taken in each row.
        reward: The discounted sum of the rewards of up to `return_steps` steps from each row.
        discount: The factor of the next value in a TD target. It is 0 after a termination.
        weight: The importance-sampling weight of each row's loss. It is 0 in the burn-in, and in a row with no step.
        starts: True where a row is the first of its episode, so that a recurrent state must be zero before it.
        previous_action: The action that led to each row, as `Policy.previous_action` has it.
        previous_reward: The environment's own reward for that action.
        next_row: The row that each one bootstraps from, which `next` picks.
        state: The policy's recurrent state before the first row, `[batch, ...]`, as it was when the policy acted.
        info: The values of `env.keep_info` that were asked for, by name.
        info_return: Those that are single numbers, summed like `reward`, as a critic of costs needs them.
    """

    observation: Any
    action: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    weight: tf.Tensor
    starts: tf.Tensor
    previous_action: tf.Tensor
    previous_reward: tf.Tensor
    next_row: tf.Tensor
    state: tf.Tensor | None
    info: Mapping[str, tf.Tensor]
    info_return: Mapping[str, tf.Tensor]

    def next(self, values: tf.Tensor) -> tf.Tensor:
        """For each row, pick the value of the row that it bootstraps from.

        Args:
            values: One for each row, `[batch, time, ...]`.

        Returns:
            A tensor of the same shape.
        """
        return tf.gather(values, self.next_row, batch_dims=1)

    def td_target(self, value_of: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        """Build `reward + discount × next(value_of(observation))`, through which no gradient flows.

        Args:
            value_of: A function from the observations to their values, `[batch, time]`. They may have further axes.

        Returns:
            The targets, in the shape of the values.
        """
        return bootstrapped(self.reward, self.discount, self.next(value_of(self.observation)))

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """Average over the rows that are learned from, which are those with a `weight`.

        Args:
            values: One for each row, `[batch, time]`.

        Returns:
            Their mean, a scalar.

        Raises:
            InputError: They have another shape.
        """
        if not values.shape.is_compatible_with(self.weight.shape):
            raise InputError(f"mean takes a value for each row, of shape {self.weight.shape}, not {values.shape}.")
        counts = self.weight > 0
        total = tf.reduce_sum(tf.where_v2(counts, values, 0))
        return total / tf.maximum(tf.reduce_sum(tf.cast(counts, values.dtype)), 1)

    def make_feed_dict(self, sequences: Sequences) -> dict[tf.Tensor, Any]:
        """Pair each placeholder with its array. A `Function` calls this itself.

        Args:
            sequences: The values to feed. `Session.run` takes one minibatch, such as `sequences[0]`.

        Returns:
            The feed dict.

        Raises:
            InputError: They lack the recurrent state, or a key of `info`.
        """
        fed = feeds(self.observation, sequences.observation)
        for name in "action", "reward", "discount", "weight", "starts", "next_row":
            fed[getattr(self, name)] = getattr(sequences, name)
        fed[self.previous_action] = sequences.previous_action
        fed[self.previous_reward] = sequences.previous_reward
        fed |= info_feeds(self.info, sequences, "info")
        fed |= info_feeds(self.info_return, sequences, "info_return")
        if self.state is None:
            return fed
        if sequences.state is None:
            raise InputError("sequence_input was given a state, but the rollouts have none. Give it to the Policy too.")
        return fed | {self.state: sequences.state}


class SequenceShape(NamedTuple):
    """How many steps of a sequence are learned from, and how many come before them."""

    length: int
    burn_in: int

    @property
    def rows(self) -> int:
        return self.burn_in + self.length + 1


class _Rows(NamedTuple):
    """Where the rows of some sequences come from. Each is `[updates, batch, time]`."""

    # The step that is taken in a row, or that has led to its final observation.
    slots: np.ndarray
    is_final: np.ndarray
    # Rows past the newest step are neither steps nor final.
    is_step: np.ndarray
    starts: np.ndarray
    # The step that has led to a row, where the ring has one.
    previous_slots: np.ndarray
    has_previous: np.ndarray


def read_sequences(
    ring: Ring, slots: np.ndarray, shape: SequenceShape, gamma: float, n_step: int, scaling: Scaling | None
) -> Sequences:
    """The sequences whose burn-in leads up to `[updates, batch]` slots, with observations as a policy takes them."""
    rows = _lay_out(ring, slots, shape)
    observation = ring.observations("before", rows.slots)
    observation[rows.is_final] = ring.observations("after", rows.slots[rows.is_final])
    reward, terminated, goes_on = ring.outcomes(rows.slots)
    if scaling:
        observation = scaled_observations(observation, scaling.moments, ring.format.dtype)
        reward = scaling.rewards(reward)

    # A sum of rewards stops where its episode does, or at the last row, which must be left to bootstrap from.
    time = np.arange(shape.rows)
    has_step = rows.is_step & (time < shape.rows - 1)
    goes_on &= has_step & (time < shape.rows - 2)
    ahead = np.minimum(time + np.arange(min(n_step, shape.rows))[:, None], shape.rows - 1)

    def windows(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values[..., ahead], -2, 0)

    ends = windows(terminated), windows(goes_on)
    returns = n_step_returns(windows(np.where(has_step, reward, 0)), *ends, gamma)
    info = ring.info(rows.slots)
    info_return = {
        key: n_step_returns(windows(np.where(has_step, values, 0)), *ends, gamma).reward
        for key, values in info.items()
        if values.shape == has_step.shape
    }
    states = ring.arrays.get("state")
    return Sequences(
        observation=observation,
        action=ring.actions(rows.slots),
        reward=returns.reward,
        discount=returns.discount * has_step,
        weight=(has_step & (time >= shape.burn_in)).astype(np.float32),
        starts=rows.starts,
        previous_action=_previous_actions(ring, rows),
        previous_reward=_previous_rewards(ring, rows),
        next_row=np.minimum(time + returns.steps, shape.rows - 1).astype(np.int32),
        state=None if states is None else states[rows.slots[..., 0]],
        info=info,
        info_return=info_return,
        slots=slots,
    )


def sequence_errors(sequences: Sequences, errors: np.ndarray) -> np.ndarray:
    """One TD error for each sequence, which sets its priority, from those of its rows."""
    counts = sequences.weight > 0
    sizes = np.where(counts, np.abs(errors), 0)
    # With no row to learn from yet, this is NaN, which leaves the priority as it is.
    with np.errstate(invalid="ignore"):
        mean = sizes.sum(-1) / counts.sum(-1)
    return _SHARE_OF_LARGEST_ERROR * sizes.max(-1) + (1 - _SHARE_OF_LARGEST_ERROR) * mean


def _lay_out(ring: Ring, slots: np.ndarray, shape: SequenceShape) -> _Rows:
    n_envs = ring.n_envs
    goes_on = ring.arrays["goes_on"]
    time = np.arange(shape.rows)
    # This works with the steps' numbers, which unlike their slots never wrap around.
    drawn = ring.oldest + (slots[..., None] - ring.oldest) % ring.capacity
    first = drawn - n_envs * np.minimum(shape.burn_in, (drawn - ring.oldest) // n_envs)

    # Each step after which nothing follows is given a row for its final observation, which moves the later ones on.
    breaks = ~goes_on[(first + n_envs * time) % ring.capacity]
    places = time + np.cumsum(breaks, -1)
    is_final = np.zeros((*slots.shape, 2 * shape.rows), bool)
    np.put_along_axis(is_final, places, breaks, -1)
    is_final = is_final[..., : shape.rows]
    numbers = first + n_envs * (time - np.cumsum(is_final, -1))

    is_stored = numbers < ring.written
    numbers = np.where(is_stored, numbers, first)
    is_final &= is_stored
    previous = np.where(is_final, numbers, numbers - n_envs)
    previous_slots = previous % ring.capacity
    # The oldest step may lie in the middle of an episode, whose earlier steps are gone.
    is_known = previous >= ring.oldest
    starts = ~is_final & ((previous < 0) | (is_known & ~goes_on[previous_slots]) | ~is_stored)
    is_step = is_stored & ~is_final
    return _Rows(numbers % ring.capacity, is_final, is_step, starts, previous_slots, is_known & ~starts)


def _previous_actions(ring: Ring, rows: _Rows) -> np.ndarray:
    actions = ring.actions(rows.previous_slots)
    actions[~rows.has_previous] = ring.action_format.none()
    return actions


def _previous_rewards(ring: Ring, rows: _Rows) -> np.ndarray:
    rewards = as_previous_reward(np.where(rows.has_previous, ring.arrays["reward"][rows.previous_slots], 0))
    if "previous_reward" not in ring.arrays:
        return rewards
    # This is what the policy saw, without any bonus that `learn` has added to the rewards.
    return np.where(rows.is_step, ring.arrays["previous_reward"][rows.slots], rewards)

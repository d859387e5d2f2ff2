"""`Reviewer`: the log-probabilities and the values of a rollout, from which on-policy targets are made."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution import cond, scan
from basic_model.execution.call_traits import has_convolution
from basic_model.execution.functions import Function
from basic_model.execution.nests import map_leaves
from basic_model.execution.subgraph import Subgraph
from basic_model.rl.action_taken import next_state_after
from basic_model.rl.actor import FRESH_ONLY
from basic_model.rl.batch import Batch, Recorded
from basic_model.rl.learning import Tree
from basic_model.rl.policy import Policy, carried_inputs
from basic_model.support.arrays import shape_of
from basic_model.support.errors import InputError

_MOST_ROWS_AT_ONCE = 1024
_FEWEST_ROWS_AT_ONCE = 128


class Review(NamedTuple):
    """What the networks make of a rollout before they learn from it. Each is a tensor of shape `[time, env]`.

    Attributes:
        logp: The log-probabilities of its actions.
        value: The values of its observations.
        next_value: The values of its next observations. After a termination it is any number.
    """

    logp: tf.Tensor
    value: tf.Tensor
    next_value: tf.Tensor


class Reviewer:
    """Applies a policy's distribution and its critic to a whole rollout, inside a program."""

    def __init__(self, policy: Policy, action: tf.Tensor, function: Callable[..., Function]) -> None:
        if policy.distribution is None or not tf.is_tensor(policy.estimates.get("value")):
            raise InputError("reviewer needs a Policy with a `distribution`, and a `value` among its estimates.")
        self._policy = policy
        self._distribution = policy.distribution
        self._value: tf.Tensor = policy.estimates["value"]
        logp = tf.squeeze(self._distribution.logp(action), 1)
        self._carried = carried_inputs(policy)
        inputs = list(self._carried.values())
        next_state = [] if policy.state is None else [next_state_after(policy, action)]
        self._review = function([policy.observation, action, *inputs], [logp, self._value, *next_state])
        self._critic = function([policy.observation, *inputs], self._value)

    def __call__(self, rollout: Batch) -> Review:
        if lacking := [name for name in self._carried if getattr(rollout, name) is None]:
            raise InputError(f"This policy has a {lacking[0]}, so its Batch needs one for each step. Add it.")
        shape = shape_of(rollout.reward)
        next_state: list[tf.Tensor] = []
        if rollout.recorded:
            logp, value, _ = rollout.recorded
        else:
            columns = [rollout.observation, rollout.action, *(getattr(rollout, name) for name in self._carried)]
            outputs = self._review_rows([rollout.flat(column) for column in columns], rollout.size)
            logp, value, *next_state = (tf.reshape(rows, [*shape, *rows.shape[1:]]) for rows in outputs)
        return Review(logp, value, self._next_values(rollout, value, next_state))

    def extras(self, acting: Policy) -> dict[str, tf.Tensor]:
        """What the policy that acts should record. That pays only where the critic shares its CNN."""
        if self._policy.state is not None or acting.observation is not self._policy.observation:
            return {}
        computed_anyway = [output for op in Subgraph([acting.action]).ops for output in op.outputs]
        if not has_convolution(Subgraph([self._value])) or has_convolution(Subgraph([self._value], computed_anyway)):
            return {}
        logp = tf.squeeze(self._distribution.logp(acting.action), 1)
        return dict(zip(FRESH_ONLY, [logp, self._value], strict=True))

    def _review_rows(self, inputs: list[Tree], count: int) -> list[tf.Tensor]:
        """Review the rows in pieces whose activations stay in the cache, which is faster for a large rollout."""
        size = max(size for size in range(1, min(count, _MOST_ROWS_AT_ONCE) + 1) if count % size == 0)
        if size == count or size < _FEWEST_ROWS_AT_ONCE:
            return self._review(*inputs)
        pieces = map_leaves(lambda rows: tf.reshape(rows, [-1, size, *rows.shape[1:]]), inputs)
        return [Batch.flat(output) for output in self._review.repeat(*pieces)]

    def _next_values(self, rollout: Batch, value: tf.Tensor, next_state: list[tf.Tensor]) -> tf.Tensor:
        """The value of each next observation.

        Within an episode it is the next step's value, so the critic runs only for the last step and for truncated ones.
        """
        length, n_envs = shape_of(value)
        is_unknown = rollout.truncated | (np.arange(length) == length - 1)[:, None]
        is_needed = tf.reduce_any(is_unknown, 1)
        inputs = [rollout.next_observation, *next_state]
        if "previous_action" in self._carried:
            inputs.append(rollout.action)
        if "previous_reward" in self._carried:
            # A training loop of one's own has no raw rewards apart, as nothing normalises them there.
            inputs.append(rollout.reward if rollout.raw_reward is None else rollout.raw_reward)

        def values_at(time: tf.Tensor, _: None) -> tuple[None, tf.Tensor]:
            def from_the_critic() -> tf.Tensor:
                return self._critic(*map_leaves(lambda column: tf.gather(column, time), inputs))

            return None, cond(tf.gather(is_needed, time), from_the_critic, lambda: tf.zeros([n_envs]))

        _, from_the_critic = scan(values_at, None, length)
        return tf.where_v2(is_unknown, from_the_critic, tf.concat([value[1:], value[:1]], 0))


def set_recorded_aside(batch: Batch, may_change: bool) -> None:
    """Move what was recorded for a `Reviewer` out of a new rollout's extras, before any user's code sees it."""
    if FRESH_ONLY[0] in batch.extras:
        logp, value = (batch.extras.pop(name) for name in FRESH_ONLY)
        batch.recorded = Recorded(logp, value, _checksum(batch) if may_change else None)


def take_recorded(batch: Batch) -> Recorded | None:
    """What was set aside, unless a subclass's `learn` has changed the rollout since. It holds for one use."""
    recorded, batch.recorded = batch.recorded, None
    if recorded is None or (recorded.checksum is not None and recorded.checksum != _checksum(batch)):
        return None
    return recorded._replace(checksum=None)


def _checksum(batch: Batch) -> int:
    checksum = zlib.crc32(repr(batch.reward.shape).encode())
    for array in batch.observation, batch.action:
        checksum = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, checksum)
    return checksum

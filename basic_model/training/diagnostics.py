"""The columns that a run logs for any agent: the scale of what it sees, and how much its value function explains."""

import math

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import TrainSettings
from basic_model.execution import cond
from basic_model.execution.nests import map_leaves
from basic_model.rl.batch import Batch
from basic_model.rl.learner import Learner
from basic_model.rl.returns import generalized_advantages
from basic_model.spaces.observations import fields
from basic_model.support.arrays import Array, cast, largest, namespace, shape_of, total
from basic_model.training.metrics import Row

# For each column, the total and the count of the values that a rollout adds.
Totals = dict[str, tuple[Array, Array]]

_OBSERVATION_SCALE = "train/observation_scale"
_REWARD_SCALE = "train/reward_scale"
_SCALES = (_OBSERVATION_SCALE, _REWARD_SCALE)
# They are averaged as columns are, and then give way to the explained variance.
_MOMENTS = ("moment/target", "moment/target_squared", "moment/error", "moment/error_squared")
_MEASURED_FIELDS = (
    *("observation", "action", "reward", "next_observation", "terminated", "truncated"),
    *("state", "previous_action", "previous_reward", "raw_reward"),
)

# One step in so many is measured, but for each row no fewer and no more than these.
_ONE_IN = 16
_FEWEST_STEPS = 64
_MOST_STEPS = 1024
_USUAL_LAMBDA = 0.95
# Targets whose variance is a smaller share of their mean square differ only by rounding.
_LEAST_VARIANCE = 1e-10


class Diagnostics:
    """Measures some of the rollouts, spread evenly up to each row, before the agent has learned from them."""

    def __init__(self, learner: Learner, settings: TrainSettings) -> None:
        self._learner = learner
        self._settings = settings
        self._value_function = learner.value_function()
        # Pictures are scaled by their bounds, and choices become one-hots.
        self._unscaled = [path for path, leaf in learner.actor.observations.leaves.items() if leaf.has_statistics]
        self._columns = [_REWARD_SCALE]
        if self._unscaled:
            self._columns.append(_OBSERVATION_SCALE)
        if self._value_function:
            self._columns += _MOMENTS

    @property
    def gae_lambda(self) -> float:
        chosen = getattr(self._learner.agent.settings, "gae_lambda", None)
        return _USUAL_LAMBDA if chosen is None else chosen

    def is_due(self, step: Array, size: int) -> Array:
        """Whether to measure the rollout of this size that begins at `step`, which may be an array of steps."""
        interval = self._settings.log_every
        steps_a_row = min(max(interval // _ONE_IN, _FEWEST_STEPS), _MOST_STEPS)
        rollouts_a_row = math.ceil(steps_a_row / size)
        end = step + size
        return (end * rollouts_a_row // interval > step * rollouts_a_row // interval) | (end >= self._settings.steps)

    def measure(self, rollout: Batch, gamma: Array, gae_lambda: Array) -> Totals:
        """What a rollout of arrays or of tensors adds to the columns."""
        rollout = _first_environments(rollout)
        xp = namespace(rollout.reward)
        reward = cast(rollout.reward, np.float64)
        steps = total(xp.ones_like(reward))
        totals = {_REWARD_SCALE: (total(xp.abs(reward)), total(cast(xp.abs(reward) > 0, np.float64)))}

        if self._unscaled:
            leaves = fields(rollout.observation)
            entries = [xp.reshape(cast(leaves[path], np.float32), [rollout.size, -1]) for path in self._unscaled]
            greatest = largest(xp.abs(xp.concat(entries, 1)), 1)
            totals[_OBSERVATION_SCALE] = total(cast(greatest, np.float64)), steps

        if self._value_function:
            value, next_value = self._value_function(rollout)
            # Numbers that aren't finite are `Health`'s to report.
            with np.errstate(all="ignore"):
                error = cast(generalized_advantages(rollout, value, next_value, gamma, gae_lambda), np.float64)
                target = cast(value, np.float64) + error
                moments = [total(part) for part in (target, target * target, error, error * error)]
            totals |= {name: (moment, steps) for name, moment in zip(_MOMENTS, moments, strict=True)}
        return totals

    def build(self, rollout: Batch, is_due: tf.Tensor, gamma: tf.Tensor, gae_lambda: tf.Tensor) -> Totals:
        """The same inside a program, where a rollout that isn't due adds nothing."""

        def nothing() -> Totals:
            return {name: (tf.zeros([], tf.float64), tf.zeros([], tf.float64)) for name in self._columns}

        gamma, gae_lambda = cast(gamma, np.float32), cast(gae_lambda, np.float32)
        return cond(is_due, lambda: self.measure(rollout, gamma, gae_lambda), nothing)


def with_explained_variance(row: Row) -> Row:
    """A row of means, with the explained variance in place of the moments. The agent's own metric of that name wins."""
    others = {name: value for name, value in row.items() if name not in (*_MOMENTS, *_SCALES)}
    # They are measured first, but a table reads better with the returns in front.
    others |= {name: row[name] for name in _SCALES if name in row}
    if _MOMENTS[0] not in row:
        return others
    target, target_squared, error, error_squared = (row[name] for name in _MOMENTS)
    variance = target_squared - target * target
    if variance > _LEAST_VARIANCE * target_squared:
        others.setdefault("train/explained_variance", 1 - (error_squared - error * error) / variance)
    return others


def _first_environments(rollout: Batch) -> Batch:
    """The rollout's first columns, up to `_MOST_STEPS` steps in all. More would cost time and tell no more."""
    n_steps, n_envs = shape_of(rollout.reward)
    count = math.ceil(_MOST_STEPS / n_steps)
    if count >= n_envs:
        return rollout

    def cut(column: Array) -> Array:
        if isinstance(column, np.ndarray):
            return column[:, :count]
        return map_leaves(lambda leaf: leaf[:, :count], column)

    return Batch(**{name: cut(getattr(rollout, name)) for name in _MEASURED_FIELDS})

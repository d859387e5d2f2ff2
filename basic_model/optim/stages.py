"""What happens around an update. Each stage makes its variables at once, and its ops inside the finite check."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import state_variable
from basic_model.graph.scopes import outer_graph
from basic_model.optim.gradients import squares_count
from basic_model.support.errors import InputError

FIRST_LOSS_SCALE = 2.0**15
LARGEST_LOSS_SCALE = 2.0**24
UPDATES_BEFORE_DOUBLING = 2000
MOST_SKIPPED_IN_A_ROW = 50
# A collection that isn't empty in the graph of a run's agent.
WATCHED_BY_A_RUN = ("basic_model", "watched_by_a_run")


class Stage:
    """Each method builds the ops that run at one point of an update, or in place of a skipped one."""

    def before_update(self) -> list[Any]:
        return []

    def after_update(self) -> list[Any]:
        return []

    def on_skip(self, squared_gradients: tf.Tensor) -> list[Any]:
        return []


class WeightDecay(Stage):
    """Shrinks the variables whose names match a pattern, before each update."""

    def __init__(self, variables: Sequence[tf.Variable], amount: float, pattern: str, optimizer_name: str) -> None:
        self._amount = amount
        self._variables = [item for item in variables if re.search(pattern, item.op.name)]
        if not self._variables:
            # Old programs wrote their patterns for the optimizer's name followed by the variable's.
            self._variables = [item for item in variables if re.search(pattern, f"{optimizer_name}/{item.name}")]
        if not self._variables:
            raise InputError(
                f"wd_pattern {pattern!r} is in no trained variable's name, such as {variables[0].op.name}."
            )

    def before_update(self) -> list[Any]:
        return [variable.assign((1 - self._amount) * variable) for variable in self._variables]


class DynamicLossScale(Stage):
    """A loss scale that halves on an overflow, and doubles after a long time without one."""

    def __init__(self) -> None:
        self.scale = state_variable("loss_scale/scale", np.array(FIRST_LOSS_SCALE, np.float32))
        self._good = state_variable("loss_scale/good_updates", np.zeros((), np.int64))

    def after_update(self) -> list[Any]:
        good = (self._good + 1) % UPDATES_BEFORE_DOUBLING
        scale = tf.where_v2(tf.equal(good, 0), tf.minimum(2 * self.scale, LARGEST_LOSS_SCALE), self.scale)
        return [self.scale.assign(scale), self._good.assign(good)]

    def on_skip(self, squared_gradients: tf.Tensor) -> list[Any]:
        return [self.scale.assign(tf.maximum(self.scale / 2, 1.0)), self._good.assign(0)]


class SkipCounters(Stage):
    """Counts one optimizer's skipped updates, in all and since its last good one, and notes the gradient at fault."""

    def __init__(self, variables: Sequence[tf.Variable], loss_scale: DynamicLossScale | None) -> None:
        self.total, self.streak, self._culprit = (
            state_variable(f"skipped/{name}", np.zeros((), np.int64)) for name in ("total", "streak", "culprit")
        )
        self._variables = variables
        # While a dynamic loss scale can still fall, an overflow is expected, and doesn't count towards the streak.
        self._is_failure = 1 if loss_scale is None else tf.cast(loss_scale.scale <= 1, tf.int64)

    def after_update(self) -> list[Any]:
        return [self.streak.assign(0)]

    def on_skip(self, squared_gradients: tf.Tensor) -> list[Any]:
        worst = tf.argmax(tf.where_v2(tf.is_nan(squared_gradients), np.inf, squared_gradients))
        streak = self.streak.assign_add(self._is_failure)
        counts = [self.total.assign_add(1), streak, self._culprit.assign(worst)]
        # A run stops by itself, and can say more about the cause.
        if outer_graph().get_collection(WATCHED_BY_A_RUN):
            return counts
        with tf.control_dependencies(counts):
            return [self._check_streak(streak, worst)]

    def culprit_name(self, session: tf.Session) -> str:
        return self._variables[np.searchsorted(self._ends(), session.run(self._culprit), "right")].op.name

    def _ends(self) -> np.ndarray:
        """Where each variable's part of the squared gradients ends."""
        return np.cumsum([squares_count(variable) for variable in self._variables], dtype=np.int64)

    def _check_streak(self, streak: tf.Tensor, worst: tf.Tensor) -> tf.Operation:
        """Fail after too many skips. The check is an op, so that it also stops a loop of `Session.run`."""
        message = (
            f"{MOST_SKIPPED_IN_A_ROW} updates in a row have been skipped, as a gradient isn't finite, so nothing is "
            "being learned. Look for NaN in the data, and for a square root, norm or logarithm of zero in the loss. "
            f"Among the trained variables, where {self._variables[0].op.name} is number 0, one at fault is number"
        )
        position = tf.reduce_sum(tf.cast(worst >= self._ends(), tf.int32))
        return tf.raw_ops.Assert(condition=streak < MOST_SKIPPED_IN_A_ROW, data=[message, position])

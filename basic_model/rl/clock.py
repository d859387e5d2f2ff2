"""`Clock`: how far a run has come, as variables for the graph's schedules."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Function
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.ownership import state_variable
from basic_model.optim.schedules import follow_progress


class Clock:
    """The progress and the steps of a run, in the graph.

    Storing them takes a call, and off-policy agents set them at every step. So they are stored only while something in
    the graph depends on them, and otherwise when someone asks.
    """

    # Takes the progress and the steps, and stores them at once.
    store: Function

    def __init__(self) -> None:
        self._progress = state_variable("progress", np.zeros((), np.float32))
        self._steps = state_variable("steps_done", np.zeros((), np.int64))
        # The ops that work out each chance of exploring anew, whenever the time is stored.
        self._refreshes: list[tf.Operation] = []
        # The graph depends on the time until this step.
        self._matters_before: float = 0
        # The first time is always stored, as a restore may bring back stale values.
        self._stored_steps = -1
        self._unstored: tuple[float, int] | None = None
        # These tell what depends on the progress, since outside a run the caller must then set it.
        self._is_progress_read = False
        self._sets_rates = False
        self._sets_exploration = False
        follow_progress(self._progress_for_rates)

    def progress(self) -> tf.Variable:
        self._is_progress_read = True
        return self._kept_current(self._progress)

    def steps(self) -> tf.Variable:
        return self._kept_current(self._steps)

    def is_progress_needed(self, explores: bool) -> bool:
        """Whether learning follows the progress, or exploration does and the agent `explores`."""
        if self._sets_exploration:
            return explores or self._sets_rates
        return self._is_progress_read

    def exploration_chance(self, warm_up_steps: int, chance: float | tf.Tensor) -> tf.Tensor:
        """The chance of a random action: 1 through the warm-up, and then `chance`.

        It is worked out once a rollout, unless it depends on a placeholder.
        """
        self._matters_before = max(self._matters_before, math.inf if tf.is_tensor(chance) else warm_up_steps)
        value = tf.where_v2(self._steps < warm_up_steps, 1.0, chance)
        behind = Subgraph([value])
        self._sets_exploration |= any(item.name == self._progress.handle.name for item in behind.inputs)
        if behind.placeholders or not value.shape.is_fully_defined():
            return value
        kept = state_variable("once_a_batch", np.zeros(value.shape, value.dtype.as_numpy_dtype))
        self._refreshes.append(kept.assign(value, read_value=False))
        return kept.value()

    def finish_building(self, function: Callable[..., Function]) -> None:
        with tf.name_scope("clock/"):
            progress = tf.placeholder(tf.float32, ())
            steps = tf.placeholder(tf.int64, ())
            stores = [self._progress.assign(progress), self._steps.assign(steps)]
        self.store = function([progress, steps], [], [*stores, *self._refreshes])

    def start(self) -> None:
        """Work out the first chances of exploring, once the variables exist."""
        if self._refreshes:
            self.store(0.0, 0)

    def set(self, progress: float, steps: int) -> None:
        self._unstored = progress, steps
        if min(steps, self._stored_steps) < self._matters_before:
            self.catch_up()

    def catch_up(self) -> None:
        """Store the time that was last set, if that is still to do."""
        if self._unstored:
            self.store(*self._unstored)
            self._stored_steps = self._unstored[1]
            self._unstored = None

    def restored(self, session: tf.Session) -> tuple[float, int]:
        """The progress and the steps that a checkpoint has brought back."""
        self._stored_steps = -1
        self._unstored = None
        progress, steps = session.run([self._progress, self._steps])
        return float(progress), int(steps)

    def _progress_for_rates(self) -> tf.Variable:
        self._sets_rates = True
        return self.progress()

    def _kept_current(self, variable: tf.Variable) -> tf.Variable:
        self._matters_before = math.inf
        self.catch_up()
        return variable

"""Watching a run for numbers that have stopped being finite."""

import math
import warnings
from collections.abc import Mapping

import numpy as np

from basic_model.execution.functions import Function
from basic_model.graph.variables import read_values
from basic_model.optim.pipeline import READINGS, SKIP_COUNTERS
from basic_model.rl.agent import Agent
from basic_model.rl.batch import Batch
from basic_model.spaces.formats import fields
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful
from basic_model.training.outcomes import TrainingError

# Both must be reached: one bad batch can spoil hundreds of updates, and some agents make one update a batch.
MAX_SKIPPED_IN_A_ROW = 10
MAX_BAD_BATCHES = 3
_STEPS_BETWEEN_CHECKS = 16  # smaller batches count as one, as a check takes a call


@Stateful.infer_class_state
class Health(Stateful):
    bad_batches: int  # in a row, that left an optimizer on a streak of skipped updates

    def __init__(self, agent: Agent) -> None:
        self.bad_batches = 0
        self._agent = agent
        self._variable_count = len(agent.global_variables)
        self._counters = agent._ownership.owned(SKIP_COUNTERS)
        self._streaks = Function([], [counters.streak for counters in self._counters], session=agent.sess)
        self._values = {
            label if name == agent.name else f"{name}_{label.replace('learning_rate', 'lr')}": value
            for name, label, value in agent._ownership.owned(READINGS)
        }
        varying = [value for value in self._values.values() if not isinstance(value, float)]
        self._readings = Function([], [*varying, *(counters.total for counters in self._counters)], session=agent.sess)

    def check_experience(self, batch: Batch, step: int) -> None:
        """The policy and the normaliser don't recover from these. A bad reward only costs its updates."""
        keys = "observation", "action", "next_observation"
        for name, values in [(key, part) for key in keys for part in fields(getattr(batch, key)).values()]:
            if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
                time, env = np.argwhere(~np.isfinite(values))[0][:2]
                source = "The policy gave an action" if name == "action" else "The environment gave an observation"
                raise TrainingError(f"{source} that isn't finite at step {step + time * values.shape[1] + env:,}.")

    def check_updates(self, batch: Batch, metrics: Mapping[str, float], step: int) -> None:
        if step // _STEPS_BETWEEN_CHECKS == (step - batch.size) // _STEPS_BETWEEN_CHECKS:
            return
        streaks = self._streaks() if self._counters else [0]
        self.bad_batches = self.bad_batches + 1 if max(streaks) else 0
        if not self.bad_batches:
            return
        counters = self._counters[int(np.argmax(streaks))]
        causes = [] if np.isfinite(batch.reward).all() else ["a reward"]
        causes += [name for name, value in metrics.items() if not math.isfinite(value)]
        causes.append(f"the gradient of {counters.culprit_name(self._agent.sess)}")
        if self.bad_batches >= MAX_BAD_BATCHES and max(streaks) >= MAX_SKIPPED_IN_A_ROW:
            raise TrainingError(
                f"At step {step:,}, {max(streaks)} updates in a row have been skipped. "
                f"Not finite: {', '.join(causes)}. Check the rewards, or lower the learning rate."
            )
        warnings.warn(f"Updates were skipped. Not finite: {', '.join(causes)}.", RuntimeWarning, stacklevel=1)

    def checked_weights(self, step: int) -> dict[str, np.ndarray]:
        """Before a save, so that no checkpoint that can't be resumed pushes out one that can."""
        if late := self._agent.global_variables[self._variable_count :]:
            raise InputError(
                f"{late[0].op.name} was made during training, so it can't be resumed. Make it in _build_graph."
            )
        variables = self._agent.trainable_variables
        weights = dict(zip([item.op.name for item in variables], read_values(self._agent.sess, variables), strict=True))
        for name, value in weights.items():
            if not np.isfinite(value).all():
                raise TrainingError(f"At step {step:,}, {name} isn't finite. Lower the learning rate.")
        return weights

    def readings(self) -> dict[str, float]:
        """Each optimizer's rate, latest loss, gradient norm and loss scale, and the number of skipped updates."""
        read = iter(self._readings() if self._counters or self._values else [])
        values = {
            name: value if isinstance(value, float) else float(next(read)) for name, value in self._values.items()
        }
        return {**values, "skipped_updates": int(sum(read))}

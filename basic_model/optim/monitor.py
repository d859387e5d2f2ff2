"""Reading how a Model's optimizers are doing."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Function
from basic_model.graph.ownership import Owner
from basic_model.graph.variables import read_values
from basic_model.optim.pipeline import READINGS, SKIP_COUNTERS


def skipped_updates(session: tf.Session, owner: Owner) -> int:
    return int(sum(read_values(session, [counters.total for counters in owner.owned(SKIP_COUNTERS)])))


class UpdateMonitor:
    """Reads the learning rates, losses and skipped updates of the optimizers that `owner` has built so far.

    The labels of the optimizer called `name` have no prefix, and the others' start with their optimizer's name.
    """

    def __init__(self, session: tf.Session, owner: Owner, name: str) -> None:
        self._session = session
        self._counters = owner.owned(SKIP_COUNTERS)
        self._streaks = Function([], [counters.streak for counters in self._counters], session=session)
        self._totals = Function([], [counters.total for counters in self._counters], session=session)
        self._values = {}
        for optimizer, label, value in owner.owned(READINGS):
            if optimizer != name:
                label = f"{optimizer}_{label.replace('learning_rate', 'lr')}"
            self._values[label] = value
        # A constant learning rate is a float, and needs no call.
        self._varying = {label: value for label, value in self._values.items() if not isinstance(value, float)}
        self._read = Function([], self._varying, session=session)

    def readings(self) -> dict[str, float]:
        """Each optimizer's learning rate, latest loss, gradient norm and loss scale, and the skipped updates."""
        values = self._values | (self._read() if self._varying else {})
        skipped = int(self.skipped())
        return {**{label: float(value) for label, value in values.items()}, "skipped_updates": skipped}

    def skipped(self) -> Any:
        """The number of updates that the optimizers have skipped in all. In a program it is a tensor."""
        return sum(self._totals()) if self._counters else 0

    def longest_streak(self) -> int:
        """The most updates that any one optimizer has skipped since its last good one."""
        return int(max(self._streaks())) if self._counters else 0

    def culprit(self) -> str:
        """The name of the variable whose gradient was at fault in the `longest_streak`."""
        return self._counters[int(np.argmax(self._streaks()))].culprit_name(self._session)

"""What the rules of advice ask of a run: its curves, its settings, and whether its return has risen."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.configuration.sections import RANDOM
from basic_model.tools.results.columns import EVALUATION_RETURN, TRAINING_RETURN, Log
from basic_model.tools.results.settings import Sections

_SCORES = (TRAINING_RETURN, EVALUATION_RETURN)
# A gain of this share of the return is learning, and less may be luck or a drift.
_CLEAR_GAIN = 0.3


class Evidence:
    """A run's logs and its config."""

    def __init__(self, log: Log, sections: Sections) -> None:
        self.columns = log.columns
        self.seat_columns = log.seat_columns
        self._log = log
        self._sections = sections

    def setting(self, key: str) -> Any:
        """The value under a dotted key. None if the run has no such setting."""
        section, name = key.split(".")
        return self._sections[section].get(name)

    def has_agent_setting(self, name: str) -> bool:
        return name in self._sections["agent"]

    def values(self, column: str) -> np.ndarray:
        """The finite values of a column. For one under `train/`, only those after `agent.learning_starts`."""
        if column not in self.columns:
            return np.zeros(0)
        steps, values = self._log.curve(column).reshape(2, -1)
        start = self.setting("agent.learning_starts")
        if not (column.startswith("train/") and isinstance(start, int | float)):
            start = 0
        return values[np.isfinite(values) & (steps > start)]

    def typical(self, column: str) -> float:
        """The median of a column. Without values it is NaN, for which no comparison holds."""
        return median(self.values(column))

    @cached_property
    def is_solved(self) -> bool | None:
        """Whether it has reached the score that Gymnasium lists for its environment. None if none is known."""
        spec = gym.registry.get(self.setting("env.name").removeprefix("gymnax/"))
        if not spec or spec.reward_threshold is None or self.setting("env.kwargs") or self.setting("env.wrappers"):
            return None
        return any(late(self.values(column)) >= spec.reward_threshold for column in _SCORES)

    @cached_property
    def is_learning(self) -> bool:
        """Whether its return ends well above its start. One that starts from trained weights need only hold its own."""
        curves = [values for values in map(self.values, _SCORES) if len(values) > 1]
        # Behaviour cloning has already learned by its first evaluation.
        is_clone = self.setting("train.dataset") and TRAINING_RETURN not in self.columns
        if self.setting("train.init_from") or is_clone:
            return not curves or not all(_is_clear_gain(late(values), values[0]) for values in curves)
        return any(_is_clear_gain(values[0], late(values)) for values in curves) and not self.collapse

    @cached_property
    def has_risen(self) -> bool:
        """Whether its return has gained at all, beyond its noise."""
        returns = self.values(TRAINING_RETURN)
        return len(returns) > 1 and late(returns) - returns[0] > 3 * _noise(returns)

    @cached_property
    def collapse(self) -> tuple[float, float] | None:
        """The return of the run's best eighth and its last return, if most of a clear gain has been lost again."""
        # A return also falls when the opponents improve.
        if str(self.setting("env.opponents") or RANDOM).lower() != RANDOM:
            return None
        returns = self.values(TRAINING_RETURN)
        if len(returns) < 8:
            return None
        best = max(map(median, np.array_split(returns, 8)))
        last = late(returns)
        if not _is_clear_gain(returns[0], best) or last - returns[0] > 0.25 * (best - returns[0]):
            return None
        # Rare rewards make a curve jump about, with no part that stands out.
        return (best, last) if best - last > 4 * _noise(returns) else None


def median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else np.nan


def late(values: np.ndarray) -> float:
    """The median of the last fifth."""
    return median(values[-max(len(values) // 5, 1) :])


def peak(values: np.ndarray) -> float:
    """The highest median of a fifth."""
    return max((median(part) for part in np.array_split(values, 5) if len(part)), default=np.nan)


def _noise(values: np.ndarray) -> float:
    """The usual change from one row to the next."""
    return median(np.abs(np.diff(values)))


def _is_clear_gain(before: float, after: float) -> bool:
    return after - before > _CLEAR_GAIN * max(abs(before), abs(after))

"""The numbers in a `log.txt`, and which of its columns is meant if the user names none."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from basic_model.storage.table import Row, read_table
from basic_model.support.errors import InputError

Axis = Literal["steps", "time"]

TRAINING_RETURN = "episode/return"
EVALUATION_RETURN = "eval/return"

# The names that each axis may have, in lower case and in the order of preference. A run has the first.
_AXIS_COLUMNS = {
    "steps": (
        *("step", "steps", "global_step", "timestep", "timesteps", "total_timesteps", "totalenvinteracts"),
        *("iteration", "iter", "epoch", "episode"),
    ),
    "time": ("time/seconds", "seconds", "time", "elapsed", "time_elapsed"),
}
# `Model.log_stats` writes these beside the numbers.
MODEL_NAME = "model_name"
_TIMING = "timing"
# More values than this in `timing` are no phases of training, but something such as the time of day.
_MOST_TIMINGS = 8

_WORDS_OF_SCORES = [{"return", "returns", "ret", "score", "scores"}, {"reward", "rewards", "rew"}, {"accuracy", "acc"}]
_WORDS_OF_LOSSES = {
    *("loss", "losses", "error", "errors", "err", "cost", "regret", "kl", "seconds"),
    *("mse", "rmse", "mae", "nll", "perplexity", "ppl"),
}
_WORDS_OF_EVALUATION = {"eval", "evaluation", "val", "valid", "validation", "test"}
_WORDS_OF_SPREAD = {"std", "var", "min", "max"}


@dataclass
class Log:
    """The rows of a `log.txt`, which are empty if there is none yet.

    A plain Model may log one name in several phases, which it tells apart by the column `timing`. Each phase then
    counts as a column of its own too, such as `Eval/score`.
    """

    path: Path
    rows: list[Row] = field(default_factory=list)
    # The names of the columns that have numbers.
    columns: list[str] = field(default_factory=list)
    # For each name that several phases have logged, their columns.
    phases: dict[str, list[str]] = field(default_factory=dict)
    is_damaged: bool = False

    def axis_column(self, axis: Axis) -> str | None:
        """The name of the column that holds the steps or the seconds, if there is one."""
        by_lower_case = {name.lower(): name for name in self.columns}
        return next((by_lower_case[name] for name in _AXIS_COLUMNS[axis] if name in by_lower_case), None)

    @property
    def seat_columns(self) -> list[str]:
        """In the log of a game, the columns with the training return of each seat."""
        return [name for name in self.columns if name.startswith(f"{TRAINING_RETURN}/")]

    def last_step(self) -> int:
        return int(max((step for step, _ in self._positions("steps")), default=0))

    def curve(self, column: str, axis: Axis = "steps") -> np.ndarray:
        """The positions and values of a column, of shape [2, points]."""
        if axis == "time" and self.axis_column(axis) is None:
            raise InputError(f"{self.path} has no column of seconds. Log one as `seconds`, or plot by steps.")
        is_damaged = self.is_damaged
        points: list[tuple[float, float]] = []
        for position, row in self._positions(axis):
            if not row.get(column):
                continue
            value = _number(row[column])
            if value is None:
                is_damaged = True
                continue
            # A program that was started again logs its steps again, and the later rows are those that stand.
            if axis == "steps" and points and position < points[-1][0]:
                points = [point for point in points if point[0] < position]
            points.append((position, value))
        if is_damaged:
            warnings.warn(f"{self.path} has rows that are damaged, or aren't numbers. They are left out.", stacklevel=1)
        return np.transpose(points)

    def _positions(self, axis: Axis) -> Iterator[tuple[float, Row]]:
        """Each row with its place on the axis. Without a column of steps, that is its number."""
        column = self.axis_column(axis)
        position = 0.0
        for number, row in enumerate(self.rows, 1):
            given = number if column is None else _number(row.get(column, ""))
            # An evaluation's row may have no time, and then takes that of the row before.
            if given is not None and math.isfinite(given):
                position = given
            yield position, row


def read_log(path: Path) -> Log:
    """Read a `log.txt`, which needn't exist yet."""
    if not path.is_file():
        return Log(path)
    table = read_table(path)
    rows = table.rows
    columns = [name for name in table.header if name not in (MODEL_NAME, _TIMING) and _has_numbers(rows, name)]

    timings = {row.get(_TIMING, "") for row in rows} - {""}
    if not timings or len(timings) > _MOST_TIMINGS or all(_number(timing) is not None for timing in timings):
        return Log(path, rows, columns, is_damaged=table.is_damaged)

    phases: dict[str, list[str]] = defaultdict(list)
    rows_with_phases: list[Row] = []
    for row in rows:
        cells = dict(row)
        for name in _values_among(columns):
            if row.get(_TIMING) and row.get(name):
                column = f"{row[_TIMING]}/{name}"
                cells.setdefault(column, row[name])
                if column not in phases[name]:
                    phases[name].append(column)
        rows_with_phases.append(cells)
    columns += [column for names in phases.values() for column in names]
    return Log(path, rows_with_phases, columns, dict(phases), table.is_damaged)


def default_model_column(logs: Collection[Log]) -> str:
    """The column by which plain Models are judged: the one named as a score, else as a loss, else the only one."""
    of_phases = {column for log in logs for columns in log.phases.values() for column in columns}
    names = _values_among({name for log in logs for name in log.columns} - of_phases)
    if not names:
        raise InputError(f"{next(iter(logs)).path.parent} has logged no numbers yet.")

    means = [name for name in names if not _words(name) & _WORDS_OF_SPREAD]
    scores = [name for name in means if not is_lower_better(name)]
    losses = [name for name in means if is_lower_better(name)]
    scores_by_kind = [[name for name in scores if _words(name) & words] for words in _WORDS_OF_SCORES]
    candidates = next(kind for kind in [*scores_by_kind, losses, names] if kind)
    candidates = [name for name in candidates if _words(name) & _WORDS_OF_EVALUATION] or candidates
    # A plain `loss` is the sum of those such as `value_loss`.
    candidates = [name for name in candidates if name.lower() in ("loss", "score", "return")] or candidates
    if len(candidates) > 1:
        raise InputError(f"Say which column is meant, with --y (in Python, y=). Choose from: {', '.join(names)}.")
    return candidates[0]


def in_one_phase(name: str, logs: Collection[Log]) -> str:
    """`name`, or its column of the evaluations if several phases log it, as a curve mustn't zigzag between them."""
    if all(len(log.phases.get(name, [])) < 2 for log in logs):
        return name
    columns = sorted({column for log in logs for column in log.phases.get(name, [])})
    evaluations = [column for column in columns if _words(column.removesuffix(name)) & _WORDS_OF_EVALUATION]
    if len(evaluations) != 1:
        raise InputError(f"{name!r} is logged with several timings. Choose with --y from: {', '.join(columns)}.")
    return evaluations[0]


def is_lower_better(column: str) -> bool:
    """Whether its name says that it is a loss, an error or a cost."""
    return bool(_words(column) & _WORDS_OF_LOSSES)


def _values_among(columns: Collection[str]) -> list[str]:
    """The columns that aren't an axis."""
    return sorted(name for name in columns if not any(name.lower() in names for names in _AXIS_COLUMNS.values()))


def _words(name: str) -> set[str]:
    """The words of a name such as `train/value_loss` or `AverageEpRet`, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _has_numbers(rows: list[Row], column: str) -> bool:
    return any(_number(row[column]) is not None for row in rows if row.get(column))


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None

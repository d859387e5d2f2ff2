"""A search's trials, as Optuna proposes and prunes them. A file for each is all its state, so a kill loses nothing."""

import json
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from basic_model.support.extras import import_extra
from basic_model.support.files import replace_text

RUNGS = 8  # how often in its steps a trial is compared with the others
_FIRST_RUNG_TO_STOP_AT = 2
_FINISHED_BEFORE_STOPPING = 3
_NUMBER = r"\s*([-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::\s*(\w+))?")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: str
    is_whole: bool


def range_in(value: object) -> Range | None:
    """That of text such as `1e-5..1e-2:log`. It is whole if both ends are written so."""
    if not (found := isinstance(value, str) and _RANGE.fullmatch(value)):
        return None
    is_whole = all(end.lstrip("+-").replace("_", "").isdecimal() for end in found.groups()[:2])
    return Range(float(found[1]), float(found[2]), found[3] or "linear", is_whole)


@dataclass
class Record:
    """`drawn` has a number for each range, and an index for each list. `scores` has one for each seed."""

    drawn: dict[str, float]
    curve: dict[str, float] = field(default_factory=dict)  # the first seed's returns, by rung
    scores: list[float] = field(default_factory=list)
    stopped_at: int | None = None  # the step, if it was pruned
    is_done: bool = False
    has_failed: bool = False


@dataclass(frozen=True)
class Study:
    folder: Path
    space: Mapping[str, Range | list[Any]]
    trials: int

    def record(self, number: int) -> Record:
        """That of an earlier start, or else one with new settings."""
        if not self._path(number).exists():
            trial = self._study(number).ask(self._distributions())
            self.store(number, Record(trial.params))
        return Record(**json.loads(self._path(number).read_bytes()))

    def records(self) -> dict[int, Record]:
        found = {int(path.stem.removeprefix("trial-")): path for path in self.folder.glob("trial-*.json")}
        return {number: Record(**json.loads(found[number].read_bytes())) for number in sorted(found)}

    def store(self, number: int, record: Record) -> None:
        replace_text(self._path(number), json.dumps(asdict(record), indent=1) + "\n")

    def settings(self, record: Record) -> dict[str, Any]:
        def value(key: str, drawn: Any) -> Any:
            if isinstance(options := self.space[key], list):
                return options[drawn]
            return drawn if options.is_whole else min(max(float(f"{drawn:.4g}"), options.low), options.high)

        return {key: value(key, record.drawn[key]) for key in self.space}

    def should_stop(self, number: int, record: Record) -> bool:
        """Whether its best return so far is below the median of the finished trials at the same rung."""
        study = self._study(number)
        study.enqueue_trial(record.drawn)
        trial = study.ask(self._distributions())
        for rung, value in record.curve.items():
            trial.report(value, int(rung))
        return bool(trial.should_prune())

    def _path(self, number: int) -> Path:
        return self.folder / f"trial-{number}.json"

    def _distributions(self) -> dict[str, Any]:
        kinds = _optuna().distributions

        def of(options: Range | list[Any]) -> Any:
            if isinstance(options, list):
                return kinds.CategoricalDistribution(range(len(options)))
            kind, number = (kinds.IntDistribution, int) if options.is_whole else (kinds.FloatDistribution, float)
            return kind(number(options.low), number(options.high), log=options.scale == "log")

        return {key: of(options) for key, options in self.space.items()}

    def _study(self, number: int) -> Any:
        """With what the other trials have found. One that failed counts as the worst, so that its like are avoided."""
        optuna, distributions = _optuna(), self._distributions()
        random_trials = min(max(self.trials // 3, 3), 10)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=number, constant_liar=True)
        pruner = optuna.pruners.MedianPruner(_FINISHED_BEFORE_STOPPING, _FIRST_RUNG_TO_STOP_AT)
        study, states = (
            optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner),
            optuna.trial.TrialState,
        )
        for other in [record for key, record in self.records().items() if key != number]:
            score = sum(other.scores) / len(other.scores) if other.is_done and other.stopped_at is None else math.nan
            is_over = other.is_done or other.has_failed
            state = states.COMPLETE if math.isfinite(score) else states.PRUNED if is_over else states.RUNNING
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=score if state is states.COMPLETE else None,
                    params=other.drawn,
                    distributions=distributions,
                    intermediate_values={} if other.has_failed else {int(k): v for k, v in other.curve.items()},
                )
            )
        return study


def _optuna() -> Any:
    optuna: Any = import_extra("optuna", "search")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna

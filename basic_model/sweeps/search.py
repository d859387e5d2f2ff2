"""A search: checking the ranges, running the trials that Optuna proposes, and writing down the best."""

import functools
import logging
import math
import operator
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from basic_model import runs
from basic_model.configuration.arguments import as_written
from basic_model.configuration.config import Config, ConfigSource, read_config
from basic_model.configuration.yaml_writer import save_args
from basic_model.support.errors import InputError, OutOfTimeError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath
from basic_model.support.stateful import unsaved
from basic_model.sweeps.folder import run_in_folder, sweep_folder
from basic_model.sweeps.study import RUNGS, SearchSpace, Study, TrialState
from basic_model.sweeps.time_limit import SweepClock
from basic_model.sweeps.trial import checked_config, scored_run, shared_config
from basic_model.sweeps.values import MAX_TRIALS, SEED, Choice, Grid, Range, fixed_in, keys_with_ranges, range_in
from basic_model.tools.results.ranking import Ranked, Trial, in_rank_order
from basic_model.tools.results.trial_score import TrialScore
from basic_model.training.callbacks import Callback, Run
from basic_model.training.config import RunConfig
from basic_model.training.outcomes import Evaluation

BEST = "best.yaml"

_log = logging.getLogger(__name__)


def run_search(
    source: ConfigSource, grid: Grid, trials: int, run_dir: StrPath | None, address: str | None
) -> list[Ranked]:
    """Run those of the `trials` that aren't done yet, and rank them all."""
    started = time.time()
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}, not {trials:,}.")
    for module in "ray", "optuna":
        import_extra(module, "search")
    space, fixed = checked_space(source, grid)
    base = read_config(source, fixed)
    clock = SweepClock.of(base, started)
    description = {"config": base.data, "grid": grid}
    with sweep_folder(run_dir, f"{runs.name_of(source)}-search", description, [*space, SEED], trials) as folder:
        study = Study(folder, space, trials)
        search = _Search(study, shared_config(source, fixed), grid.get(SEED, [None]), clock)
        done = [number for number, state in study.states().items() if state.is_done]
        to_do = [number for number in range(trials) if number not in done]
        tasks = {_name(number): functools.partial(search.run, number, number == to_do[0]) for number in to_do}
        outcomes = run_in_folder(folder, tasks, address, clock, _extreme_configs(search.shared, space))
        errors = {name: outcome.error for name, outcome in outcomes.items()}

        states = study.states()
        if not states:
            raise InputError(f"No trial could start. {errors[_name(0)]}")
        groups = in_rank_order(search.group(number, states[number], errors.get(_name(number))) for number in states)
        if groups[0].scores:
            best = RunConfig.checked(base.overridden(groups[0].settings))
            save_args(best.sections_to_store, filename=folder / BEST)
            _log.info("The best settings are in %s", folder / BEST)
        return [_in_plain_types(group) for group in groups]


def checked_space(source: ConfigSource, grid: Grid) -> tuple[SearchSpace, Choice]:
    """What is searched, and the overrides that are fixed. Each listed value and each end of a range is checked."""
    ranges = {key: _checked_range(key, grid[key]) for key in keys_with_ranges(grid)}
    values = grid | {key: _ends(interval) for key, interval in ranges.items()}
    fixed = fixed_in(values)
    first = {key: values[key][0] for key in values if key not in fixed}
    shared = shared_config(source, fixed)
    for key in first:
        for value in values[key][1:]:
            checked_config(shared, first | {key: value})

    # A range is of whole numbers if its setting is. Nobody has declared the type of an argument.
    sections = checked_config(shared, first).sections
    for key in ranges:
        if ".kwargs." not in key:
            parsed = functools.reduce(operator.getitem, key.split("."), sections)
            ranges[key] = replace(ranges[key], is_whole=isinstance(parsed, int))

    space = {key: ranges.get(key, grid[key]) for key in first if key != SEED}
    if not space:
        raise InputError("A search needs a range, such as agent.learning_rate=1e-5..1e-2:log, or several values.")
    return space, fixed


@dataclass(frozen=True)
class _Search:
    """What a node needs to run a trial. A trial has a run for each of the `seeds`, where None is the config's own."""

    study: Study
    shared: Config
    seeds: list[int | None]
    clock: SweepClock

    def run(self, number: int, must_progress: bool) -> float:
        """Train the seeds that remain, unless the first is pruned, and return the mean of their scores."""
        state = self.study.start(number)
        state.has_failed = False
        try:
            while not state.is_done:
                trial = self.group(number, state).trials[len(state.scores)]
                state.scores.append(self._score(trial, number, state, must_progress))
                must_progress = False
                state.is_done = state.stopped_at is not None or len(state.scores) == len(self.seeds)
                self.study.store(number, state)
        except OutOfTimeError:
            raise
        except Exception:
            self.study.store(number, replace(state, has_failed=True))
            raise
        return sum(state.scores) / len(state.scores)

    def group(self, number: int, state: TrialState, error: str | None = None) -> Ranked:
        """A trial's runs, as far as they have got."""
        settings = self.study.settings(state)
        seeds = self.seeds if state.stopped_at is None else self.seeds[:1]
        trials = []
        for index, seed in enumerate(seeds):
            name = _name(number) if len(self.seeds) == 1 else f"{_name(number)}_seed={seed}"
            own_settings = settings if seed is None else settings | {SEED: seed}
            trial = Trial(own_settings, self.study.folder / name, error=error, stopped_at=state.stopped_at, seed=seed)
            if index < len(state.scores):
                trial = replace(trial, score=state.scores[index], error=None)
            trials.append(trial)
        return Ranked(settings, trials)

    def _score(self, trial: Trial, number: int, state: TrialState, must_progress: bool) -> float:
        config = checked_config(self.shared, trial.settings)
        steps = config.train.steps
        at_each_rung = config.written.overridden({"train.steps": steps, "train.eval_every": math.ceil(steps / RUNGS)})
        # Only the first seed can be pruned.
        callbacks = [] if state.scores else [_Pruning(self.study, number, state, steps)]
        caller = runs.Caller(callbacks, started=self.clock.started, must_progress=must_progress)
        score = scored_run(at_each_rung, trial.run_dir, caller)
        if state.stopped_at is not None:
            TrialScore(state.stopped_at, score, is_pruned=True).write(trial.run_dir)
        return score


@unsaved("*")
class _Pruning(Callback):
    """Reports each evaluation to the study, which stores it, and stops a run that does poorly."""

    def __init__(self, study: Study, number: int, state: TrialState, steps: int) -> None:
        self.study = study
        self.number = number
        self.state = state
        self.steps = steps

    def on_start(self, run: Run) -> None:
        # It was pruned, and then killed before it had saved.
        if self.state.stopped_at is not None:
            run.stop()

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        if run.step >= self.steps:
            return
        rung = RUNGS * run.step // self.steps
        self.state.curve[str(rung)] = evaluation.mean_return
        if self.study.should_prune(self.number, self.state):
            self.state.stopped_at = run.step
            run.stop()
        self.study.store(self.number, self.state)


def _extreme_configs(shared: Config, space: SearchSpace) -> list[RunConfig]:
    """The configs with all the first values and with all the last. They stand for trials that aren't proposed yet."""
    values = {key: _ends(item) if isinstance(item, Range) else item for key, item in space.items()}
    configs = []
    for end in 0, -1:
        # Values that each suit the first ones may not suit each other.
        with suppress(InputError):
            configs.append(checked_config(shared, {key: listed[end] for key, listed in values.items()}))
    return configs


def _name(number: int) -> str:
    return f"trial-{number}"


def _in_plain_types(group: Ranked) -> Ranked:
    trials = [replace(trial, settings=as_written(trial.settings)) for trial in group.trials]
    return Ranked(as_written(group.settings), trials)


def _checked_range(key: str, values: list[Any]) -> Range:
    found = range_in(values[0])
    if found is None or len(values) > 1:
        raise InputError(f"{key} takes one range or a list of values, not both.")
    if key == SEED:
        raise InputError("A search for a lucky seed tells nothing. List the seeds for each trial: train.seed=0,1,2.")
    if found.scale not in ("linear", "log") or found.low >= found.high or (found.scale == "log" and found.low <= 0):
        raise InputError(f"{key}={values[0]} isn't a range. Write low..high, or low..high:log with both above 0.")
    return found


def _ends(interval: Range) -> list[float]:
    return [int(end) if end.is_integer() else end for end in (interval.low, interval.high)]

"""`read_results`: one column of many runs or plain Models, with the settings of each."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from basic_model.configuration.sections import PAST
from basic_model.support.errors import InputError, suggest
from basic_model.support.files import StrPath
from basic_model.tools.results import settings as stored
from basic_model.tools.results.columns import (
    MODEL_NAME,
    TRAINING_RETURN,
    Axis,
    Log,
    default_model_column,
    in_one_phase,
    read_log,
)
from basic_model.tools.results.folders import is_run, logged_folders, stored_args
from basic_model.tools.results.ranking import SWEEP_SCORE
from basic_model.tools.results.settings import MODEL, Sections, Settings
from basic_model.tools.results.trial_score import TrialScore
from basic_model.training import run_folder
from basic_model.training.run_record import RunRecord


@dataclass
class Result:
    """What one run or plain Model has left in its folder.

    Attributes:
        source: The index of the user's path under which the folder was found.
        sections: A run's config. A plain Model has none.
        stopped_at: The last step that a run has logged, if that is short of `train.steps`.
        error: Why it failed, if a sweep saw it fail.
        settings: The settings that affect learning.
        curve: The positions and values of the chosen column, of shape [2, points].
    """

    folder: Path
    source: int
    log: Log
    seed: int | None = None
    sections: Sections | None = None
    record: RunRecord = field(default_factory=RunRecord)
    stopped_at: int | None = None
    error: str | None = None
    settings: Settings = field(default_factory=dict)
    curve: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))


def read_results(
    paths: Sequence[StrPath], column: str | None, defaults: Sequence[str], axis: Axis = "steps"
) -> tuple[str, list[Result]]:
    """Read `column`, or else one of a run's `defaults`, and return its name with the results.

    A folder that can't be read, or has no values, is left out with a warning. One whose `error` is known stays.
    """
    results = []
    problems = []
    for folder, source in logged_folders(paths).items():
        try:
            results.append(_read_run(folder, source) if is_run(folder) else _read_model(folder, source))
        except InputError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{error.filename or folder} can't be read: {error.strerror}.")
    if not results:
        raise InputError(problems[0])

    column = in_one_phase(column or _default_column(results, defaults), [result.log for result in results])
    kept = []
    for result in results:
        try:
            if column in result.log.columns:
                result.curve = result.log.curve(column, axis)
            elif result.error is None:
                raise InputError(_why_no_values(column, [result]))
            kept.append(result)
        except InputError as error:
            problems.append(str(error))
    if not any(column in result.log.columns for result in results):
        raise InputError(_why_no_values(column, results))
    if not any(result.curve.size for result in kept):
        raise InputError(problems[-1])
    for problem in problems:
        warnings.warn(f"Left out: {problem}", stacklevel=3)
    _add_run_settings(kept, is_evaluated=column.startswith(("eval/", SWEEP_SCORE)))
    return column, kept


def _read_run(folder: Path, source: int) -> Result:
    sections = stored.run_sections(run_folder.stored_config(folder))
    log = read_log(folder / run_folder.LOG)
    step = log.last_step()
    result = Result(folder, source, log, _whole(sections["train"]["seed"]), sections, RunRecord.read(folder))

    if step < (_whole(sections["train"]["steps"]) or 0):
        result.stopped_at = step

    # The outcome of a trial no longer holds once the run has been trained further.
    outcome = TrialScore.read(folder)
    if outcome and outcome.step >= step:
        result.error = outcome.error
        if outcome.score is not None:
            result.stopped_at = outcome.step if outcome.is_pruned else None
            log.rows.append({"step": str(outcome.step), SWEEP_SCORE: str(outcome.score)})
            log.columns.append(SWEEP_SCORE)
    return result


def _read_model(folder: Path, source: int) -> Result:
    log = read_log(folder / run_folder.LOG)
    args = stored_args(folder)
    # Without its args, nothing shows that it repeats another Model, so it forms a group of its own.
    if args is None:
        return Result(folder, source, log, settings={MODEL: folder.name, "folder": str(folder)})

    settings = stored.model_settings(args)
    seed = _whole(args.get("seed"))
    # Models of two classes may have the same args, and then only their names tell them apart.
    if name := next((row[MODEL_NAME] for row in log.rows if row.get(MODEL_NAME)), None):
        settings = {MODEL: re.sub(rf"[-_ ]*(seed)?[-_=]?(?<!\d){seed}$", "", name)} | settings
    return Result(folder, source, log, seed, settings=settings)


def _default_column(results: list[Result], defaults: Sequence[str]) -> str:
    runs = [result for result in results if result.sections and result.log.rows]
    if not runs and any(not result.sections for result in results):
        return default_model_column([result.log for result in results if not result.sections])
    # A run that has just started has no evaluation yet, which mustn't change what the others are judged by.
    finished = [run for run in runs if run.stopped_at is None and run.error is None]
    if any(map(_is_self_play, runs)):
        defaults = sorted(defaults, key=lambda name: name == TRAINING_RETURN)
    return max(defaults, key=lambda name: sum(name in run.log.columns for run in finished or runs))


def _is_self_play(run: Result) -> bool:
    """Whether the run's training return shows no progress, as it plays its earlier weights or all sides of a game."""
    if run.sections and str(run.sections["env"]["opponents"]).lower() == PAST:
        return True
    if not run.log.seat_columns:
        return False
    # The seats of a zero-sum game cancel. A row's end may fall between two seats' episodes, so a few rows may not.
    _, returns = run.log.curve(TRAINING_RETURN).reshape(2, -1)
    return 2 * np.isclose(returns, 0).sum() > len(returns)


def _add_run_settings(results: list[Result], is_evaluated: bool) -> None:
    """Give each run its `settings`, in a form that can be compared among them all."""
    runs = [(result.sections, result.record) for result in results if result.sections]
    stored.unify_moved_code(runs)
    stored.complete_agents([sections for sections, _ in runs])
    # A run may be older than its agent's declaration that a setting doesn't affect learning, so all records count.
    neutral: dict[str, list[str]] = {}
    for sections, record in runs:
        neutral.setdefault(sections["agent"]["algorithm"], []).extend(record.neutral_settings)
    for result in results:
        if result.sections:
            of_agent = neutral[result.sections["agent"]["algorithm"]]
            result.settings = stored.run_settings(result.sections, of_agent, is_evaluated)


def _why_no_values(column: str, results: list[Result]) -> str:
    logged = [result for result in results if result.log.rows]
    if not logged:
        return f"{results[0].folder} has logged nothing yet."
    columns = {name for result in logged for name in result.log.columns}
    return f"{logged[0].log.path} has no values of {column!r} yet. {suggest(column, columns)}"


def _whole(value: object) -> int | None:
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return None

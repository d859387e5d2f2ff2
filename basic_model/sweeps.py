"""`sweep`: a run for every combination of some settings."""

import functools
import json
import logging
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from basic_model import runs
from basic_model.cluster.grid import Ranked, Trial, ranked, read_grid, trials_of
from basic_model.configuration import user_code
from basic_model.configuration.config import ConfigSource, Overrides, read_config
from basic_model.configuration.sections import TrainSettings
from basic_model.configuration.settings import parse_settings
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath, replace_text, user_path
from basic_model.support.folder_lock import lock_folder
from basic_model.training import run_folder
from basic_model.training.config import RunConfig

RECORD = "sweep.json"
_SCORE = "sweep/return"

_log = logging.getLogger(__name__)


def sweep(
    config: ConfigSource, overrides: Overrides, *, run_dir: StrPath | None = None, address: str | None = None
) -> list[Ranked]:
    """Train every combination, such as of `['agent.gamma=0.9,0.99', 'train.seed=0,1']`, and rank them over seeds.

    A trial that fails doesn't stop the rest. The same call on the same `run_dir` goes on where it was stopped.
    """
    grid = read_grid(overrides)
    import_extra("ray", "ray")
    sections = _checked_sections(config, grid)
    folder = run_folder.next_free(f"{runs.name_of(config)}-sweep") if run_dir is None else user_path(run_dir)
    lock = lock_folder(folder)
    try:
        _claim(folder, sections)
        from basic_model.cluster.tuning import run_trials

        _write_board_columns(folder, grid)
        trials = trials_of(grid, folder.absolute())
        _log.info("Sweeping %d trials. If it is stopped, repeat it with --run-dir %s", len(trials), folder)
        return ranked(run_trials(trials, functools.partial(_run_trial, sections, Path.cwd()), address), grid)
    finally:
        lock.release()


def _checked_sections(source: ConfigSource, grid: dict[str, list[Any]]) -> dict[str, Any]:
    """Each trial's config, by the name of its folder."""
    trials = trials_of(grid, Path())
    configs = {trial.run_dir.name: read_config(source, {"train.threads": 1, **trial.settings}) for trial in trials}
    user_code.make_importable(Path.cwd())
    for config in configs.values():
        user_code.forget_edited_files(config.data)
        RunConfig.checked(config)
    return {name: config.data for name, config in configs.items()}


def _claim(folder: Path, record: dict[str, Any]) -> None:
    text = json.dumps(record, indent=1, sort_keys=True) + "\n"
    if (folder / run_folder.RECORD).exists() or ((folder / RECORD).exists() and (folder / RECORD).read_text() != text):
        raise InputError(
            f"{folder} holds a run or another sweep. Repeat that one's arguments, or choose another folder."
        )
    replace_text(folder / RECORD, text)


def _write_board_columns(folder: Path, keys: Iterable[str]) -> None:
    from basic_model.storage import summaries

    with closing(summaries.open_writer(folder)) as writer:
        settings = dict.fromkeys(".".join(key.split(".")[:2]) for key in keys)
        summaries.write_experiment(writer, list(settings), [_SCORE, "episode/return"])


def _run_trial(sections: dict[str, Any], working_directory: Path, trial: Trial) -> float:
    if not (trial.run_dir.parent / RECORD).exists():
        raise InputError(f"This node can't see {trial.run_dir.parent}. Put the sweep on a disk that all nodes share.")
    user_code.make_importable(working_directory)
    if (trial.run_dir / run_folder.CONFIG).exists():
        runs.resume(trial.run_dir)
    else:
        run_folder.clear_unstarted(trial.run_dir)
        runs.train(sections[trial.run_dir.name], run_dir=trial.run_dir)
    settings = parse_settings(TrainSettings, run_folder.stored_config(trial.run_dir).data["train"])
    score = runs.evaluate(trial.run_dir, episodes=settings.eval_episodes).mean_return
    from basic_model.storage import summaries

    with closing(summaries.open_writer(trial.run_dir)) as writer:
        summaries.write_scalars(writer, {_SCORE: score}, settings.steps)
    return score

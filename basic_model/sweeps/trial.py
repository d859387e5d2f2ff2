"""One trial of a sweep, which is an ordinary run that is trained, or resumed, and then scored."""

import os
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

from basic_model import runs
from basic_model.configuration import local_modules, user_code, variables
from basic_model.configuration.config import Config, ConfigSource, dotted, read_config
from basic_model.storage import migrations
from basic_model.support.errors import OutOfTimeError
from basic_model.sweeps.values import Choice
from basic_model.tools.results.columns import read_log
from basic_model.tools.results.ranking import SWEEP_SCORE
from basic_model.tools.results.trial_score import TrialScore
from basic_model.training import continuing, run_folder
from basic_model.training.config import RunConfig


def shared_config(source: ConfigSource, fixed: Choice) -> Config:
    """What all trials have in common. Each gets one CPU, and so one thread unless the overrides say otherwise."""
    return read_config(source, {"train.threads": 1, **fixed})


def checked_config(shared: Config, varied: Choice) -> RunConfig:
    """A trial's config. The `varied` settings are a layer of their own, so they may switch shared ones off."""
    config = shared.overridden(varied)
    local_modules.make_importable(Path.cwd())
    user_code.forget_edited_files(config.data)
    return RunConfig.checked(config)


def scored_run(written: Config, run_dir: Path, caller: runs.Caller | None = None) -> float:
    """Train or resume a trial, and return the mean greedy return of its last checkpoint.

    The outcome is left in the run's folder too, so that `compare` ranks the trials as the sweep does.
    """
    try:
        outcome = _train_and_score(written, run_dir, caller or runs.Caller())
    except OutOfTimeError:
        raise
    except Exception as error:
        # The trial's own error matters more than a failure to note it.
        with suppress(OSError):
            if (run_dir / run_folder.CONFIG).exists():
                step = read_log(run_dir / run_folder.LOG).last_step()
                TrialScore(step, error=type(error).__name__).write(run_dir)
        raise
    outcome.write(run_dir)
    assert outcome.score is not None
    return outcome.score


def final_score(config: RunConfig, run_dir: Path) -> float | None:
    """The score of a trial that an earlier start of the sweep has finished, and that hasn't been trained since."""
    outcome = TrialScore.read(run_dir)
    if outcome is None or not run_folder.has_started(run_dir):
        return None
    if outcome.step < max(config.train.steps, read_log(run_dir / run_folder.LOG).last_step()):
        return None
    return outcome.score


def _train_and_score(written: Config, run_dir: Path, caller: runs.Caller) -> TrialScore:
    from basic_model.training import loading, stored_evaluation

    if not run_folder.has_started(run_dir):
        # Without a log, it was killed before its first step.
        if not (run_dir / run_folder.LOG).exists():
            run_folder.clear_unstarted(run_dir)
        written = _with_defaults_of_sweep(written, run_dir.parent)
    # This may be another computer, with other environment variables.
    with mock.patch.dict(os.environ, variables.values_in(written.data)):
        result = runs.train_for(caller, written, run_dir, run_dir.name, may_resume=True)
        if result.out_of_time:
            raise OutOfTimeError(f"It was saved at step {result.step:,}.")
        stored, wanted = continuing.stored_and_wanted(RunConfig.checked(written), run_dir)
        # The config is the user's own, so its environment needs no admitting.
        run = loading.load(stored, wanted, run_dir / run_folder.CHECKPOINTS, best=False, admit_env=lambda: None)
        with wanted.written.locating_errors(), run.learner.agent:
            score = stored_evaluation.score_for_ranking(run, wanted.train.eval_episodes, result.mean_return)

    from basic_model.storage import summaries

    with closing(summaries.open_writer(run_dir)) as writer:
        summaries.write_scalars(writer, {SWEEP_SCORE: score}, min(result.step, wanted.train.steps))
    return TrialScore(result.step, score)


def _with_defaults_of_sweep(config: Config, folder: Path) -> Config:
    """Give a new trial the defaults that its sweep was begun with, so that all trials can be compared."""
    written = dotted(config.data)
    defaults = migrations.sweep_overrides(folder)
    return config.overridden({key: value for key, value in defaults.items() if written.get(key) is None})

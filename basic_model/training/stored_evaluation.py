"""Evaluating a stored run's policy, and recording its episodes as a dataset or a video."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from basic_model.configuration.sections import PAST, RANDOM, EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.datasets.recording import Recording
from basic_model.envs.environments import Environments
from basic_model.envs.games.match import Match
from basic_model.support.errors import InputError
from basic_model.support.files import user_path, working_in
from basic_model.support.seeds import Stream, derived_seed
from basic_model.training.eval_env import evaluation_settings
from basic_model.training.evaluation import Evaluator, summarize
from basic_model.training.loading import LoadedRun
from basic_model.training.opening import names_a_checkpoint
from basic_model.training.opponents import seat_opponents
from basic_model.training.outcomes import Evaluation

# Takes a frame and the frames a second, and returns False once it can take no more.
RecordFrame = Callable[[np.ndarray, float], bool]


def evaluate(run: LoadedRun, episodes: int, seed: int, is_greedy: bool, dataset_id: str | None) -> Evaluation:
    """Play episodes, and record them under any `dataset_id`."""
    settings = evaluation_settings(run.config.written, overrides_win=True)
    seed = _seed_after_training(seed)
    with closing(_evaluator(run, settings, is_greedy)) as evaluator:
        if dataset_id is not None:
            with working_in(run.working_directory):
                environments = evaluator.open(episodes, seed)
            evaluator.recording = Recording(dataset_id, (environments.observation_space, environments.action_space))
        with working_in(run.working_directory):
            played = evaluator.play(episodes, seed, run.wrapper_state)
        assert played is not None

        if evaluator.recording:
            algorithm = run.config.agent_class.__name__
            about = f"{'Greedy' if is_greedy else 'Sampled'} actions of {algorithm} after {run.step:,} steps."
            evaluator.recording.write(settings, algorithm, about)
    return summarize(played, run.step)


def score_for_ranking(run: LoadedRun, episodes: int, training_return: float | None) -> float:
    """The mean greedy return. Where that is 0 for any policy, as in all seats of a zero-sum game, it plays `random`."""
    settings = evaluation_settings(run.config.written, overrides_win=True)
    seed = _seed_after_training(0)
    for opponents in settings.opponents, RANDOM:
        evaluator = _evaluator(run, replace(settings, opponents=opponents), is_greedy=True)
        with working_in(run.working_directory), closing(evaluator):
            played = evaluator.play(episodes, seed, run.wrapper_state)
        if not evaluator.has_played_zero_sum(training_return):
            break
    assert played is not None
    return summarize(played, run.step).mean_return


def film_first_episode(run: LoadedRun, seed: int, is_greedy: bool, record: RecordFrame) -> None:
    """Play the first episode of `evaluate`, and pass on each of its frames."""
    settings = evaluation_settings(run.config.written, overrides_win=True)
    settings = replace(settings, kwargs={**settings.kwargs, "render_mode": "rgb_array"}, subprocesses=False)
    seed = _seed_after_training(seed)
    with working_in(run.working_directory), closing(_evaluator(run, settings, is_greedy)) as evaluator:
        try:
            environments = evaluator.open(1, seed)
        except SettingError as error:
            if error.key != "env.kwargs.render_mode":
                raise
            advice = "For a video, the environment must take render_mode='rgb_array'. Add that argument."
            raise InputError(advice) from None

        def is_full() -> bool:
            return not record(*environments.render())

        if evaluator.play(1, seed, run.wrapper_state, should_stop=is_full) is None:
            warnings.warn("The video ends before the episode does. An .mp4 has no limit.", stacklevel=1)


def _evaluator(run: LoadedRun, settings: EnvSettings, is_greedy: bool) -> Evaluator:
    if settings.opponents == PAST and not run.pool:
        problem = f"env.opponents is {PAST}, but only a run that has played against that keeps its earlier weights"
        advice = "Give one of its earlier checkpoints as the opponents, as in env.opponents=runs/a/ckpt-3."
        raise SettingError("env.opponents", f"{problem}. {advice}")
    return Evaluator(run.learner, settings, partial(_seat_opponents, run), run.pool, is_greedy)


def _seat_opponents(run: LoadedRun, environments: Environments) -> None:
    """A checkpoint that the run has played against may have been pruned since, so the run's own copy plays."""
    if not isinstance(environments, Match):
        return
    name = str(environments.seating.opponents)
    has_copy = name in run.saved_opponents and names_a_checkpoint(user_path(name))
    seat_opponents(environments, run.learner, replace(run.config, has_saved_opponents=has_copy))
    if has_copy:
        environments.restore_opponents(run.saved_opponents[name])


def _seed_after_training(seed: int) -> int:
    """A stream of its own, as the episodes that chose the best checkpoint would flatter it."""
    return derived_seed(seed, Stream.EVALUATION, 1)

"""`compare`: runs in groups by their settings, ranked by their final scores."""

import warnings
from collections import defaultdict

from basic_model.support.files import StrPath
from basic_model.tools.results.columns import EVALUATION_RETURN, TRAINING_RETURN, is_lower_better
from basic_model.tools.results.ranking import SWEEP_SCORE, Ranked, Trial, in_rank_order
from basic_model.tools.results.reading import Result, read_results
from basic_model.tools.results.settings import Settings, differing, identity

# A run's score is the first of these that all finished runs have.
_SCORES = (SWEEP_SCORE, EVALUATION_RETURN, TRAINING_RETURN)


def compare(*run_dirs: StrPath, y: str | None = None, lower_is_better: bool | None = None) -> list[Ranked]:
    """Group runs by their settings, and rank the groups by their final scores.

    Runs that differ only in settings that don't affect learning, such as the seed, are one group. A run's score is its
    last value of `y`, and one without any is left out, with a warning. It reads only data, so it needs no `trust`.

    Args:
        *run_dirs: Runs, sweeps, the folders of plain Models, or folders with any of these anywhere under them.
        y: A column of `log.txt`. By default, a sweep's own score, or else `eval/return`, or else `episode/return`.
            For a plain Model, the column that is named as a score or else as a loss.
        lower_is_better: Whether the lowest score ranks first. By default it does if `y` is named as a loss, an error
            or a cost.

    Returns:
        The groups, the best first. Those with no finished run come after the others, and those with a failed or NaN
            score come last. Only the scores of one environment can be compared, and in a game those of the same seats
            against the same opponents.

    Raises:
        InputError: A folder doesn't exist, none holds a run, or no run has values of `y`; or `y` is left out, and the
            names of a plain Model's columns don't tell which is meant.

    Examples:
        >>> import basic_model
        >>> config = {"env": {"name": "CartPole-v1"}, "agent": {"algorithm": "dqn", "learning_starts": 16}}
        >>> for limit in 3, 5:
        ...     overrides = {"env.kwargs.max_episode_steps": limit, "train.steps": 32, "train.eval_every": 0}
        ...     run = basic_model.train(config, overrides, run_dir=f"runs/limits/{limit}")
        >>> [(group.settings, group.score) for group in basic_model.compare("runs/limits")]
        [({'env.kwargs.max_episode_steps': 5}, 5.0), ({'env.kwargs.max_episode_steps': 3}, 3.0)]
    """
    column, results = read_results(run_dirs, y, _SCORES)
    if lower_is_better is None:
        lower_is_better = is_lower_better(column)

    by_settings = defaultdict(list)
    for result in results:
        by_settings[identity(result.settings)].append(result)
    groups = list(by_settings.values())

    ranked = []
    for group, settings in zip(groups, differing([group[0].settings for group in groups]), strict=True):
        _warn_of_short_logs(group)
        trials = [_trial(result, settings) for result in sorted(group, key=lambda result: result.seed or 0)]
        ranked.append(Ranked(settings, trials, column, lower_is_better))
    return in_rank_order(ranked)


def _trial(result: Result, settings: Settings) -> Trial:
    if result.error is not None:
        return Trial(settings, result.folder, error=result.error, seed=result.seed)
    return Trial(settings, result.folder, float(result.curve[1, -1]), stopped_at=result.stopped_at, seed=result.seed)


def _warn_of_short_logs(group: list[Result]) -> None:
    """A plain Model doesn't say when it has finished. It may have stopped early by design, so its score counts."""
    ends = {result.folder: result.curve[0, -1] for result in group if result.sections is None}
    for folder, end in ends.items():
        if end < 0.8 * max(ends.values()):
            message = f"{folder} ends at step {end:,.0f}, and another of its group at {max(ends.values()):,.0f}."
            warnings.warn(f"{message} If it is unfinished, leave it out.", stacklevel=3)

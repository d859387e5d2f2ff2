"""What `compare` and `sweep` return: runs in groups, which are ranked over their seeds."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basic_model.support.seed_statistics import ENOUGH_SEEDS, interquartile_mean, interval_of_mean

# A trial's score in a sweep: the mean return of its last checkpoint's greedy policy.
SWEEP_SCORE = "sweep/return"


@dataclass(frozen=True)
class Trial:
    """One run of a comparison or a sweep.

    Attributes:
        settings: The settings of its group, by keys such as `agent.gamma`. In a sweep, all its overrides of the config.
        run_dir: Its folder.
        score: Its last value of the ranked column; None if it has none. In a sweep, that is the mean return of its
            last checkpoint's greedy policy.
        error: Why it failed, if a sweep saw it fail.
        stopped_at: The timestep that it has reached, if it is unfinished or a search has pruned it.
        seed: Its seed, if that is known.
    """

    settings: dict[str, Any]
    run_dir: Path
    score: float | None = None
    error: str | None = None
    stopped_at: int | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Ranked:
    """Runs that differ only in their seed, and in other settings that don't affect learning.

    Attributes:
        settings: Their values of the settings that differ among the groups.
        trials: One for each run. Of a group that a search has pruned, only the first.
        column: What the scores are values of, such as `eval/return`.
        lower_is_better: Whether the lowest score ranks first.
    """

    settings: dict[str, Any]
    trials: list[Trial]
    column: str = SWEEP_SCORE
    lower_is_better: bool = False

    @property
    def runs(self) -> list[Path]:
        """The folder of each trial."""
        return [trial.run_dir for trial in self.trials]

    @property
    def scores(self) -> list[float]:
        """The scores that count: those of the finished trials, or if none has finished, those of the others.

        A trial that repeats both the seed and the score of another is no new evidence, and counts once.
        """
        scored = [trial for trial in self.trials if trial.score is not None]
        finished = [trial for trial in scored if trial.stopped_at is None]
        scores = []
        seen = set()
        for trial in finished or scored:
            is_repeat = trial.seed is not None and (trial.seed, trial.score) in seen
            seen.add((trial.seed, trial.score))
            if trial.score is not None and not is_repeat:
                scores.append(trial.score)
        return scores

    @property
    def mean(self) -> float:
        """The mean of `scores`; NaN if there are none, or if one isn't finite."""
        scores = self.scores
        if not scores or not all(map(math.isfinite, scores)):
            return math.nan
        return statistics.mean(map(float, scores))

    @property
    def interquartile_mean(self) -> tuple[float, float, float] | None:
        """The mean of the middle half of `scores` (IQM), and the low and high ends of its 95% bootstrap interval.

        It is None with fewer than five scores, or if one isn't finite.
        """
        if len(self.scores) < ENOUGH_SEEDS or math.isnan(self.mean):
            return None
        middle, low, high = interquartile_mean(self.scores)
        return float(middle), float(low), float(high)

    @property
    def score(self) -> float:
        """What it is ranked by: `mean`, or from five scores on their interquartile mean."""
        if robust := self.interquartile_mean:
            return robust[0]
        return self.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of `score`: Student's, or from five scores on the bootstrap's.

        It is None with one score, or if `score` is NaN.
        """
        if robust := self.interquartile_mean:
            return robust[1:]
        if len(self.scores) < 2 or math.isnan(self.mean):
            return None
        return interval_of_mean(self.scores)


def in_rank_order(groups: Iterable[Ranked]) -> list[Ranked]:
    """Sort by score, the best first.

    A group comes after all that lost fewer seeds, as a mean over the survivors flatters. Among those that lost equally
    many, one with no finished run comes after the others, as it has no final score.
    """

    def rank(group: Ranked) -> tuple[int, bool, float]:
        failures = sum(trial.score is None or not math.isfinite(trial.score) for trial in group.trials)
        is_unfinished = all(trial.stopped_at is not None for trial in group.trials)
        score = group.score
        if math.isnan(score):
            return failures, is_unfinished, math.inf
        return failures, is_unfinished, score if group.lower_is_better else -score

    return sorted(groups, key=rank)

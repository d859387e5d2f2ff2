"""The table that `compare` and `sweep` print."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from basic_model.cli.terminal import print_table, say
from basic_model.support.seed_statistics import ENOUGH_SEEDS
from basic_model.support.text import printable
from basic_model.tools.results.ranking import Ranked, Trial

# Groups that differ in one of these have different tasks, so each has ranks of its own.
_TASK_SETTINGS = ("env.name", "env.players")


def print_ranking(groups: Sequence[Ranked], stopped: str = "unfinished") -> None:
    """Print a row for each group. `stopped` is the word that marks a run which is short of its steps."""
    column = groups[0].column
    about = f"Ranked by the final {printable(column)}, {'lowest' if groups[0].lower_is_better else 'highest'} first"
    about += ": the mean over the seeds"
    if any(len(group.scores) >= ENOUGH_SEEDS for group in groups):
        about += ", or from five on their interquartile mean"
    say(f"{about}.")

    by_task = defaultdict(list)
    for group in groups:
        task = str([group.settings.get(key) for key in _TASK_SETTINGS])
        by_task[task].append(group)
    keys = list(dict.fromkeys(key for group in groups for key in group.settings))
    parent = _common_parent([run for group in groups for run in group.runs])

    rows = [["Rank", *keys, column, "95% interval", "Seeds", "Scores", "Run"]]
    for peers in by_task.values():
        for rank, group in enumerate(peers, 1):
            settings = [str(group.settings.get(key, "")) for key in keys]
            score = f"{group.score:.5g}" if group.scores else ""
            seeds = ",".join(str(trial.seed) for trial in group.trials if trial.seed is not None)
            scores = " ".join(_outcome(trial, stopped) for trial in group.trials)
            run = str(group.runs[0].relative_to(parent)) if parent else str(group.runs[0])
            rows.append([str(rank), *settings, score, _interval(group), seeds, scores, run])

    filled_columns = [cells for cells in zip(*rows, strict=True) if any(cells[1:])]
    print_table(list(zip(*filled_columns, strict=True)))


def _common_parent(runs: list[Path]) -> Path | None:
    """The deepest folder above all the runs. None if they are on different drives."""
    try:
        return Path(os.path.commonpath([run.parent for run in runs]))
    except ValueError:
        return None


def _interval(group: Ranked) -> str:
    if interval := group.interval:
        return "{:.5g} to {:.5g}".format(*interval)
    return ""


def _outcome(trial: Trial, stopped: str) -> str:
    if trial.score is None:
        return "failed"
    if trial.stopped_at is None:
        return f"{trial.score:.5g}"
    return f"{trial.score:.5g} ({stopped} at step {trial.stopped_at:,})"

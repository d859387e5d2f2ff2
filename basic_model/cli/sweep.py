"""Run a hyperparameter sweep on Ray Tune, as a grid or an Optuna search, and rank the settings over seeds."""

import argparse
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import basic_model
from basic_model.cli.terminal import add_address, print_table

if TYPE_CHECKING:
    from basic_model.cluster.grid import Ranked, Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML file, or the name of a shipped config")
    parser.add_argument(
        "overrides",
        nargs="+",
        metavar="key.path=a,b",
        help="such as train.seed=0,1,2; with --trials also ranges, such as agent.learning_rate=1e-5..1e-2:log",
    )
    parser.add_argument("--run-dir", metavar="DIR", help="where the trials go; a stopped sweep resumes there")
    parser.add_argument("--trials", type=int, metavar="N", help="search with Optuna, and write DIR/best.yaml")
    add_address(parser)


def run(options: argparse.Namespace) -> int:
    with redirect_stdout(sys.stderr):  # what the trials print must not get into the table
        groups = basic_model.sweep(
            options.config, options.overrides, run_dir=options.run_dir, address=options.address, trials=options.trials
        )
    rows = [_row(rank, group, is_search=options.trials is not None) for rank, group in enumerate(groups, 1)]
    columns = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    print_table([columns, *([row.get(name, "") for name in columns] for row in rows)])
    counted = groups if options.trials is None else groups[:1]  # a search is meant to try settings that may diverge
    return int(any(trial.score is None for group in counted for trial in group.trials))


def _row(rank: int, group: "Ranked", is_search: bool) -> dict[str, object]:
    row: dict[str, object] = {
        "Rank": rank,
        **group.settings,
        "Mean return": f"{group.mean:.5g}" if group.scores else "",
    }
    if found := group.interquartile_mean:
        row["IQM (95% interval)"] = "{:.5g} ({:.5g} to {:.5g})".format(*found)
    row["Seeds"] = " ".join(map(_outcome, group.trials))
    return row | ({"Run": group.trials[0].run_dir.name} if is_search else {})


def _outcome(trial: "Trial") -> str:
    if trial.score is None:
        return "failed"
    return f"{trial.score:.5g}" + ("" if trial.stopped_at is None else f" (pruned at step {trial.stopped_at:,})")

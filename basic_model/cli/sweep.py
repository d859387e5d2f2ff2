"""Train every combination of some settings on Ray Tune, and rank them over seeds."""

import argparse
import sys
from contextlib import redirect_stdout

import basic_model
from basic_model.cli.terminal import add_address, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML file, or the name of a shipped config")
    parser.add_argument("overrides", nargs="+", metavar="key.path=a,b", help="such as train.seed=0,1,2")
    parser.add_argument("--run-dir", metavar="DIR", help="where the trials go; a stopped sweep goes on there")
    add_address(parser)


def run(options: argparse.Namespace) -> int:
    with redirect_stdout(sys.stderr):  # what the trials print must not get into the table
        groups = basic_model.sweep(options.config, options.overrides, run_dir=options.run_dir, address=options.address)
    rows: list[tuple[object, ...]] = [("Rank", *groups[0].settings, "Mean return", "Seeds")]
    for rank, group in enumerate(groups, 1):
        seeds = " ".join("failed" if trial.score is None else f"{trial.score:.5g}" for trial in group.trials)
        rows.append((rank, *group.settings.values(), f"{group.mean:.5g}" if group.scores else "", seeds))
    print_table(rows)
    return int(any(trial.score is None for group in groups for trial in group.trials))

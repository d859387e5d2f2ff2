"""Train a run from a config."""

import argparse
import shlex

import basic_model
from basic_model.cli.options import add_address, add_config, add_overrides
from basic_model.cli.terminal import OUT_OF_TIME, print_summary
from basic_model.cli.watchdog import ending_on_signals
from basic_model.support.errors import InputError
from basic_model.support.garbage import keeping_leftovers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_overrides(parser, "agent.gamma=0.9")
    parser.add_argument("--run-dir", metavar="DIR", help="where the run goes (default: a new folder under ./runs)")
    about = "continue the run in --run-dir if it has started, and do nothing if it has finished"
    parser.add_argument("--resume", action="store_true", help=about)
    add_address(parser)


def run(options: argparse.Namespace) -> int:
    try:
        with ending_on_signals(), keeping_leftovers():
            result = basic_model.train(
                options.config,
                options.overrides,
                run_dir=options.run_dir,
                resume=options.resume,
                progress=True,
                address=options.address,
            )
    except InputError as error:
        if any(_was_meant_for_a_sweep(override, str(error)) for override in options.overrides):
            error.add_note(f"A run takes one value. For a run with each, use: {_sweep_command(options)}")
        raise
    print_summary(result)
    return OUT_OF_TIME if result.out_of_time else 0


def _was_meant_for_a_sweep(override: str, message: str) -> bool:
    """Whether the error is about this override, and that has several values, as `train.seed=0,1,2` has."""
    key, _, values = override.partition("=")
    separators = ["],[", "},{"] if values.startswith(("[", "{")) else [","]
    return f"The override {key.strip()}" in message and any(separator in values for separator in separators)


def _sweep_command(options: argparse.Namespace) -> str:
    words = ["basic-model", "sweep", options.config, *options.overrides]
    for option, value in ("--run-dir", options.run_dir), ("--address", options.address):
        if value:
            words += [option, value]
    return shlex.join(words)

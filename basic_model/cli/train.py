"""Train a new run from a config."""

import argparse

import basic_model
from basic_model.cli.terminal import add_address, print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a YAML file, or the name of a shipped config such as ppo_cartpole")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key.path=value", help="such as agent.gamma=0.9")
    parser.add_argument("--run-dir", metavar="DIR", help="where the run goes (default: a new folder under ./runs)")
    add_address(parser)


def run(options: argparse.Namespace) -> None:
    print_summary(
        basic_model.train(
            options.config, options.overrides, run_dir=options.run_dir, progress=True, address=options.address
        )
    )

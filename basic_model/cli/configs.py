"""List the shipped configs, or print one."""

import argparse

import basic_model
from basic_model.support.errors import InputError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the config to print")


def run(options: argparse.Namespace) -> None:
    configs = basic_model.shipped_configs()
    if options.name is None:
        print(*configs, sep="\n")
    elif (name := options.name.removesuffix(".yaml")) in configs:
        print(configs[name].read_text("utf-8"), end="")
    else:
        raise InputError(f"No shipped config is called {name!r}. {suggest(name, configs)}")

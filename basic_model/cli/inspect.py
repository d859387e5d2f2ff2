"""Show the variables of any checkpoint, or what differs between two."""

import argparse

import basic_model
from basic_model.cli.terminal import print_table
from basic_model.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a checkpoint's prefix, or a folder for its latest")
    parser.add_argument("other", nargs="?", metavar="OTHER", help="one to compare it with")


def run(options: argparse.Namespace) -> None:
    first, *others = found = [
        basic_model.inspect_checkpoint(path) for path in (options.path, options.other) if path is not None
    ]
    for item in found:
        step = "" if item.step is None else f"step {item.step:,}, "
        values = sum(value.size for value in item.variables.values())
        sizes = f"{len(item.variables)} variables, {values:,} values, {item.bytes_on_disk / 1e6:.2f} MB on disk"
        print(f"{printable(item.prefix)}: {step}{sizes}")
    if others:
        differences = first.differences(others[0])
        print_table([("Variable", "Difference"), *differences.items()] if differences else [("No variable differs.",)])
        return
    rows = [
        (name, list(value.shape), value.dtype.name, f"{value.nbytes:,}", first.non_finite(name) or "")
        for name, value in first.variables.items()
    ]
    print_table([("Variable", "Shape", "Type", "Bytes", "Not finite"), *rows])

"""Show the variables of any checkpoint, or what differs between two; and why a run isn't learning."""

import argparse
import warnings
from pathlib import Path

import basic_model
from basic_model.cli.terminal import print_advice, print_table
from basic_model.support.errors import InputError
from basic_model.support.text import printable
from basic_model.tools.inspection import CheckpointContents, checkpoint_places


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", help="a checkpoint's prefix, a folder for its latest, or a folder of those"
    )
    parser.add_argument("other", nargs="?", metavar="OTHER", help="one to compare it with")


def run(options: argparse.Namespace) -> None:
    places = checkpoint_places(options.path)
    if len(places) > 1 and options.other is None:
        _print_overview(places)
        return
    first = _only_checkpoint(options.path)
    if options.other is None:
        _print_heading(first)
        rows = [
            (name, list(value.shape), value.dtype.name, f"{value.nbytes:,}", first.non_finite(name) or "")
            for name, value in first.variables.items()
        ]
        print_table([("Variable", "Shape", "Type", "Bytes", "Not finite"), *rows])
        print_advice(places[0])
        return
    second = _only_checkpoint(options.other)
    _print_heading(first)
    _print_heading(second)
    if differences := first.differences(second):
        print_table([("Variable", "Difference"), *differences.items()])
    else:
        print("No variable differs.")


def _only_checkpoint(path: str) -> CheckpointContents:
    places = checkpoint_places(path)
    # `inspect_checkpoint` refuses a path with several, and lists them.
    return basic_model.inspect_checkpoint(places[0] if len(places) == 1 else path)


def _print_overview(folders: list[Path]) -> None:
    rows: list[tuple[object, ...]] = [("Checkpoint", "Step", "Variables", "Values", "Not finite")]
    problems = []
    for folder in folders:
        try:
            found = basic_model.inspect_checkpoint(folder)
        except InputError as error:
            problems.append(error)
            continue
        step = "" if found.step is None else f"{found.step:,}"
        values = sum(value.size for value in found.variables.values())
        not_finite = sum(map(found.non_finite, found.variables))
        rows.append((found.prefix, step, len(found.variables), f"{values:,}", not_finite or ""))
    if len(problems) == len(folders):
        raise problems[0]
    for problem in problems:
        warnings.warn(f"Left out: {problem}", stacklevel=1)
    print_table(rows)
    for folder in folders:
        print_advice(folder, f"Advice for {folder.name}")


def _print_heading(checkpoint: CheckpointContents) -> None:
    step = "" if checkpoint.step is None else f"step {checkpoint.step:,}, "
    values = sum(value.size for value in checkpoint.variables.values())
    sizes = f"{len(checkpoint.variables)} variables, {values:,} values, {checkpoint.bytes_on_disk / 1e6:.2f} MB on disk"
    print(f"{printable(checkpoint.prefix)}: {step}{sizes}")

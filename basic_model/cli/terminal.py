"""What the commands print. Results go to standard output, and all else to standard error."""

import argparse
import logging
import os
import re
import shlex
import shutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from basic_model.support.text import printable
from basic_model.training.outcomes import RunResult

_COLOUR = r"\x1b\[[0-9;]*m"  # Gymnasium colours its warnings


def say(message: object) -> None:
    """Print above the progress bar. Terminal codes in names from files or from the user are spelt out."""
    with suppress(OSError):  # a job's log file on a full disk, where the exit status must still be right
        tqdm.write("\n".join(map(printable, str(message).split("\n"))), sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Our notes and each distinct warning as plain lines, and none of TensorFlow's start-up chatter."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    seen: set[str] = set()

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            say(f"Warning: {re.sub(_COLOUR, '', str(message)).removeprefix('WARN: ')}")

    log, handler = logging.getLogger("basic_model"), _Handler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster to join (default: start Ray here)")


def add_trust(parser: argparse.ArgumentParser) -> None:
    about = "let a run from elsewhere call the code that it names, and read environment variables"
    parser.add_argument("--trust", action="store_true", help=about)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_summary(result: RunResult) -> None:
    folder = printable(shlex.quote(str(result.run_dir)))
    outcome = "Finished" if result.finished else "Stopped and saved"
    print(f"{outcome} at step {result.step:,}, after {result.seconds:,.1f} s.")
    lines = {
        "Training return": None if result.mean_return is None else f"{result.mean_return:.5g}",
        "Greedy return": None if result.eval_return is None else f"{result.eval_return:.5g}",
        "Best greedy return": None if result.best_eval_return is None else f"{result.best_eval_return:.5g}",
        "Run": folder,
        "Curves": f"{_command('basic-model')} board {folder}",
        "Evaluate": f"{_command('basic-model')} eval {folder}",
        "Resume": None if result.finished else f"{_command('basic-model')} resume {folder}",
    }
    for label, text in lines.items():
        if text is not None:
            print(f"  {label + ':':<20}{text}")


def _command(name: str) -> str:
    """`name`, or its path if it is in an environment that hasn't been activated."""
    beside_python = Path(sys.executable).with_name(name)
    if not beside_python.exists() or shutil.which(name) == str(beside_python):
        return name
    near = beside_python.is_relative_to(Path.cwd())
    return shlex.quote(str(beside_python.relative_to(Path.cwd()) if near else beside_python))

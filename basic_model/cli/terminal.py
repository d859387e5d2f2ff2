"""What the commands print. Results go to standard output, and all else to standard error."""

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

import basic_model
from basic_model.support.errors import InputError
from basic_model.support.text import printable
from basic_model.training.outcomes import RunResult

# Gymnasium colours its warnings.
_COLOUR = r"\x1b\[[0-9;]*m"
# The exit status for `train.time_limit`. It is EX_TEMPFAIL, which asks for another try.
OUT_OF_TIME = 75


def say(message: object) -> None:
    """Print above the progress bar. Terminal codes in names from files or from the user are spelt out."""
    # A job's log file may be on a full disk, and the exit status must still be right then.
    with suppress(OSError):
        tqdm.write("\n".join(map(printable, str(message).split("\n"))), sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Show our notes and each distinct warning as plain lines."""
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


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_summary(result: RunResult) -> None:
    """Say how far a run got, and which commands may come next."""
    outcome = "Finished" if result.finished else "Stopped and saved"
    if result.out_of_time:
        outcome = "Out of time, and saved"
    print(f"{outcome} at step {result.step:,}, after {result.seconds:,.1f} s.")
    returns = {
        "Training return": result.mean_return,
        "Greedy return": result.eval_return,
        "Best greedy return": result.best_eval_return,
    }
    lines = {label: f"{value:.5g}" for label, value in returns.items() if value is not None}
    command, folder = _our_command(), printable(shlex.quote(str(result.run_dir)))
    lines |= {"Run": folder, "Curves": f"{command} board {folder}", "Evaluate": f"{command} eval {folder}"}
    if not result.finished:
        lines["Resume"] = f"{command} resume {folder}"
    for label, text in lines.items():
        print(f"  {label + ':':<20}{text}")
    print_advice(result.run_dir)


def print_advice(folder: Path, heading: str = "Advice") -> None:
    """Say what the logs show, if this is the folder of a run that isn't learning."""
    # What the command was asked for doesn't need a config or a log that can be read.
    with suppress(InputError, OSError):
        for advice in basic_model.diagnose(folder):
            print(f"{printable(heading)}: {advice}", flush=True)


def _our_command() -> str:
    """How to call us: `basic-model`, or its path if it is in an environment that hasn't been activated."""
    path = Path(sys.executable).with_name("basic-model")
    if not path.exists() or shutil.which(path.name) == str(path):
        return path.name
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return shlex.quote(str(path))

"""Timing processes in short turns, so that a slow spell of a shared machine falls on all of them alike."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import numpy as np

TURN_SECONDS = 0.5
TURNS_A_ROUND = 16


class Contender:
    """A process that prints `mark <step> <time.monotonic()>` between batches. Outside its turns it is stopped."""

    def __init__(self, command: Sequence[str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        # A group of its own, so that the signals also reach the processes that it starts, as `basic-model run` does.
        self._process = subprocess.Popen(command, stdout=self._output, stderr=subprocess.STDOUT, process_group=0)
        self._signal(signal.SIGSTOP)
        self._turns: list[tuple[float, float]] = []

    @property
    def seconds_run(self) -> float:
        return sum(end - start for start, end in self._turns)

    def take_turn(self) -> None:
        start = time.monotonic()
        self._signal(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self._signal(signal.SIGSTOP)
        self._turns.append((start, time.monotonic()))
        if self._process.poll() is not None:
            sys.exit(f"A contender ended early:\n{self._printed()[-3000:]}")

    def run_to(self, step: int = 0, seconds: float = 0.0) -> None:
        """Take turns until it has printed a mark that is past both `step` and `seconds`."""
        while not any(run >= seconds and done >= step for run, done in self._marks()):
            self.take_turn()

    def speeds(self, borders: Sequence[float]) -> list[float]:
        """Steps a second between these values of `seconds_run`."""
        self.run_to(seconds=borders[-1])
        seconds, steps = np.transpose(self._marks())
        return list(np.diff(np.interp(borders, seconds, steps)) / np.diff(borders))

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._output.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):  # one that has ended is reported with its output
            os.killpg(self._process.pid, number)

    def _marks(self) -> list[tuple[float, int]]:
        """How long it had run at each mark, and its step."""
        lines = [line.split() for line in self._printed().split("\n")[:-1] if line.startswith("mark ")]
        starts, ends = np.reshape(self._turns, (-1, 2)).T
        return [(float(np.clip(float(at) - starts, 0, ends - starts).sum()), int(step)) for _, step, at in lines]

    def _printed(self) -> str:
        descriptor = self._output.fileno()  # seeking would move the place where the process writes
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def speeds_in_turns(commands: Mapping[str, Sequence[str]], warm_up: int, rounds: int) -> dict[str, list[float]]:
    """Each command's steps a second in each round, once it is past the step `warm_up`."""
    with ExitStack() as stack:
        contenders = {name: stack.enter_context(closing(Contender(command))) for name, command in commands.items()}
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # this part isn't timed
            list(pool.map(lambda contender: contender.run_to(step=warm_up), contenders.values()))
        borders = {name: [contender.seconds_run] for name, contender in contenders.items()}
        for _ in range(rounds):
            for contender in [*contenders.values()] * TURNS_A_ROUND:
                contender.take_turn()
            for name, contender in contenders.items():
                borders[name].append(contender.seconds_run)
        return {name: contender.speeds(borders[name]) for name, contender in contenders.items()}


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    ratios = [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"

"""What a process that holds an environment needs, be it one of ours or a worker of `AsyncVectorEnv`."""

import os
import random
import signal
import threading
import time
from contextlib import suppress

import numpy as np
import psutil

from basic_model.support.seeds import Stream, derived_seed
from basic_model.support.signals import STOP_SIGNALS

SECONDS_TO_CLOSE = 5
_SECONDS_TO_END_ALONE = 3


def serve_the_run(run_pid: int) -> None:
    """Outlive a signal to the whole process group, as the run needs its environments while it saves."""
    for number in STOP_SIGNALS:
        # SIG_IGN would pass on to a simulator that the environment starts.
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_end_after, args=[run_pid], daemon=True).start()


def seeds_for_processes(count: int) -> list[int]:
    """A seed for each process, for `seed_global_generators` before its environment is made.

    They follow from this process's `random`, which the run has seeded. It isn't advanced, so that an agent draws the
    same numbers with and without processes.
    """
    twin = random.Random()
    twin.setstate(random.getstate())
    seed = twin.getrandbits(32)
    return [derived_seed(seed, Stream.ENVIRONMENTS, index) for index in range(count)]


def seed_global_generators(seed: int) -> None:
    """Many environments draw from `random` or `np.random`, and not from their own generator."""
    random.seed(int(seed))
    np.random.seed(seed % 2**32)


def _end_after(run_pid: int) -> None:
    """The pipe's closing ends this process, but not while the environment hangs."""
    with suppress(psutil.NoSuchProcess):
        run = psutil.Process(run_pid)
        while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    time.sleep(_SECONDS_TO_END_ALONE)
    os._exit(1)

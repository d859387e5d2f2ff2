"""The program that an environment's own process runs. It answers calls of a `Simulator` over a pipe."""

import numbers
import os
import pickle
import random
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import IO, Any

import numpy as np
import psutil

from basic_model.envs.calls import as_sent, pickled_answer
from basic_model.envs.simulator import Simulator

_SECONDS_TO_END_ALONE = 3


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(requests: Any, answers: IO[bytes]) -> None:
    with closing(Simulator(pickle.load(requests))) as simulator:
        send(answers, (None, None))
        while requests.peek(1):
            send(answers, (None, _answer(simulator, *pickle.load(requests))))


def _answer(simulator: Simulator, method: str, arguments: Any) -> Any:
    if method == "reset" and arguments[0] is not None:
        random.seed(arguments[0])
        np.random.seed(arguments[0])
    if method == "call":
        return pickled_answer(simulator.call, *arguments)
    result = getattr(simulator, method)(*arguments)
    return (*result[:-1], _plain(result[-1] or {})) if method in ("reset", "step") else result


def _plain(value: Any) -> Any:
    """The numbers, text and arrays in it, and None for the rest, which may not survive pickling."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if isinstance(key, str | int)}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return None if value.dtype.hasobject else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    return float(value) if isinstance(value, numbers.Real) else None


def _end_after(run: int) -> None:
    """The pipe's closing ends this process, but not while the environment hangs."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(run)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    time.sleep(_SECONDS_TO_END_ALONE)
    os._exit(1)


def _main() -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # the run needs us while it saves, and then closes the pipe
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to a simulator that we start
    threading.Thread(target=_end_after, args=[int(sys.argv.pop())], daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the environment prints must not get among the answers
    with suppress(BrokenPipeError):  # the run has gone
        try:
            _serve(sys.stdin.buffer, answers)
        except Exception as error:
            send(answers, (as_sent(error), None))


if __name__ == "__main__":
    _main()

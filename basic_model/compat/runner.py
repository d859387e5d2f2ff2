"""Running a TensorFlow 1.x script as it is."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from basic_model.compat.old_numpy import promotion
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath
from basic_model.support.signals import STOP_SIGNALS
from basic_model.support.switches import PLAIN_SESSION


def run(script: StrPath, args: Sequence[str] = (), *, module: bool = False, plain_session: bool = False) -> int:
    """Run a script with the old `tensorflow`, `keras` and `gym`. The processes that it starts get them too.

    Args:
        script: The path of a script, or with `module` the name of a module.
        args: Its command-line arguments.
        module: Run it as `python -m` does.
        plain_session: Leave `Session.run` as it is in TensorFlow, so that no call is cached or compiled.

    Returns:
        Its exit status, or 128 plus the number of the signal that ended it.

    Raises:
        InputError: The script doesn't exist, or the NumPy isn't that of the extra `tf1`.
    """
    if not module and not Path(script).exists():
        raise InputError(f"There is no script {script}. Give its path, or run a module with -m.")
    environment = old_environment()
    if plain_session:
        environment[PLAIN_SESSION] = "1"
    command = [sys.executable, "-m" if module else "--", os.fspath(script), *args]
    with subprocess.Popen(command, env=environment) as process, _passing_signals_to(process):
        status = process.wait()
    return status if status >= 0 else 128 - status


def old_environment() -> dict[str, str]:
    """The environment variables under which a Python process gets the old libraries."""
    promotion.require_the_switch()
    startup = str(Path(__file__).with_name("startup"))
    path = [startup]
    if inherited := os.environ.get("PYTHONPATH"):
        # An empty entry stays, as it stands for the working directory.
        path += [entry for entry in inherited.split(os.pathsep) if entry != startup]
    # Gymnasium's environments draw with SDL, which would otherwise swallow SIGTERM.
    return {"SDL_NO_SIGNAL_HANDLERS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(path)}


@contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """While the block runs, pass the signals that would stop this process on to `process`."""

    def pass_on(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to both processes.
        if number != signal.SIGINT or not _is_in_foreground():
            process.send_signal(number)

    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _is_in_foreground() -> bool:
    """Whether a terminal's Ctrl-C reaches this process and its children."""
    if os.name == "nt":
        return True
    for stream in range(3):
        # It raises for a stream that isn't this process's controlling terminal.
        with suppress(OSError):
            if os.tcgetpgrp(stream) == os.getpgrp():
                return True
    return False

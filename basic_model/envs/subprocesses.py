"""Gymnasium environments that step at the same time, each in a process of its own."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, cast

import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs import subprocess_env
from basic_model.envs.calls import Call, unpickled_answer
from basic_model.envs.environments import Step
from basic_model.envs.in_process import InProcessEnvironments
from basic_model.envs.simulator import Outcome, Simulator
from basic_model.support.errors import TrainingError

_SECONDS_TO_CLOSE = 5


class SubprocessEnvironments(InProcessEnvironments):
    """Their state is that of the same environments in this process, so a run may change between the two."""

    def step(self, actions: np.ndarray) -> Step:
        for remote, member, action in zip(self._remotes, self._playing, actions, strict=False):
            if member not in self._resting:
                remote.begin_step(action)
        return super().step(actions)

    def _open(self, settings: EnvSettings, count: int, stack: ExitStack) -> list[Simulator]:
        self._remotes: list[RemoteSimulator] = []
        pickle.dumps(settings)  # which refuses what can't be sent, before a process waits for it
        stack.callback(_close_all, self._remotes)
        try:
            self._remotes.extend(RemoteSimulator(settings) for _ in range(count))
        except OSError as error:
            problem = f"env.subprocesses can't start process {len(self._remotes) + 1} of {count}: {error.strerror}"
            raise SettingError("env.n_envs", f"{problem}. Lower env.n_envs, or raise the system's limit.") from None
        for remote in self._remotes:
            remote.receive()  # each says that it is made
        return cast(list[Simulator], self._remotes)


class RemoteSimulator:
    """Has the methods of a `Simulator`, and calls them in `subprocess_env`."""

    def __init__(self, settings: EnvSettings) -> None:
        # Not multiprocessing, which would run the user's main script again.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", subprocess_env.__name__, str(os.getpid())]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._is_stepping = False
        self._send(settings)

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def begin_step(self, action: Any) -> None:
        self._send(("step", [action]))
        self._is_stepping = True

    def step(self, action: Any) -> Outcome:
        if not self._is_stepping:
            self.begin_step(action)
        self._is_stepping = False
        return self.receive()

    def call(self, call: Call) -> Any:
        return unpickled_answer(self._call("call", call.pickled()))

    def receive(self) -> Any:
        try:
            error, result = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise TrainingError(f"An environment's process ended with status {self.process.wait()}.") from None
        if error:
            raise error
        return result

    def _call(self, method: str, *arguments: Any) -> Any:
        self._send((method, arguments))
        return self.receive()

    def _send(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # the answer that doesn't come will say so
            subprocess_env.send(self.process.stdin, message)


def _close_all(remotes: list[RemoteSimulator]) -> None:
    for pipe in [pipe for remote in remotes for pipe in (remote.process.stdin, remote.process.stdout)]:
        with suppress(OSError):
            pipe.close()
    deadline = time.monotonic() + _SECONDS_TO_CLOSE
    for remote in remotes:
        try:
            remote.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            remote.process.kill()
            remote.process.wait()

"""Gymnasium environments that step at the same time, each in a process of its own."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from operator import methodcaller
from typing import Any, cast

import cloudpickle
import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs.calls import unpickled_answer
from basic_model.envs.environments import Step
from basic_model.envs.gymnasium import subprocess_env
from basic_model.envs.gymnasium.in_process import InProcessEnvironments
from basic_model.envs.gymnasium.own_process import SECONDS_TO_CLOSE, seeds_for_processes
from basic_model.envs.gymnasium.simulator import Outcome, Simulator
from basic_model.envs.infos import Info
from basic_model.support.errors import InputError, TrainingError


class SubprocessEnvironments(InProcessEnvironments):
    """Copies in processes of their own. They save the same state as in this process, so a run may switch."""

    def step(self, actions: np.ndarray) -> Step:
        for remote, step, action in zip(self._remotes, self._steps, actions, strict=False):
            # A copy that rests has something else in the place of its step.
            if step == remote.step:
                remote.begin_step(action)
        return super().step(actions)

    def _open(self, settings: EnvSettings, count: int, stack: ExitStack) -> list[Simulator]:
        self._remotes: list[RemoteSimulator] = []
        # This refuses what can't be sent, before a process waits for it.
        pickle.dumps(settings)
        stack.callback(_close_all, self._remotes)
        try:
            self._remotes.extend(RemoteSimulator(settings, seed) for seed in seeds_for_processes(count))
        except OSError as error:
            problem = f"env.subprocesses can't start process {len(self._remotes) + 1} of {count}: {error.strerror}"
            raise SettingError("env.n_envs", f"{problem}. Lower env.n_envs, or raise the system's limit.") from None
        # Each says when it is made.
        for remote in self._remotes:
            remote.receive()
        return cast(list[Simulator], self._remotes)


class RemoteSimulator:
    """Has the methods of a `Simulator`, and calls them in a process that runs `subprocess_env`."""

    def __init__(self, settings: EnvSettings, seed: int) -> None:
        # This isn't multiprocessing, which would run the user's main script again.
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", subprocess_env.__name__, str(os.getpid())]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
        self._is_stepping = False
        self._send(seed)
        self._send(settings)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._any_method, method)

    def reset(self, seed: int | None) -> tuple[Any, Info]:
        return self._ask("reset", seed)

    def begin_step(self, action: Any) -> None:
        self._send(("step", action))
        self._is_stepping = True

    def step(self, action: Any) -> Outcome:
        if not self._is_stepping:
            self.begin_step(action)
        self._is_stepping = False
        return self.receive()

    def receive(self) -> Any:
        try:
            error, result = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise TrainingError(f"An environment's process ended with status {self.process.wait()}.") from None
        if error:
            raise error
        return result

    def _any_method(self, method: str, *arguments: Any) -> Any:
        """Its arguments and its result may hold the user's functions and classes."""
        request = cloudpickle.dumps(methodcaller(method, *arguments))
        return unpickled_answer(self._ask("request", request))

    def _ask(self, kind: str, argument: Any) -> Any:
        if self._is_stepping:
            # Another copy failed before this one's step was read.
            with suppress(InputError, TrainingError):
                self.step(None)
        self._send((kind, argument))
        return self.receive()

    def _send(self, message: Any) -> None:
        # If the process has ended, the answer that doesn't come will say so.
        with suppress(BrokenPipeError):
            subprocess_env.send(self.process.stdin, message)


def _close_all(remotes: list[RemoteSimulator]) -> None:
    for remote in remotes:
        for pipe in remote.process.stdin, remote.process.stdout:
            with suppress(OSError):
                pipe.close()
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    for remote in remotes:
        try:
            remote.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            remote.process.kill()
            remote.process.wait()

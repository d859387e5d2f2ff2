"""An environment in a process of its own. It is this file, run as a program."""

import os
import pickle
import random
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from typing import IO, Any

import gymnasium as gym
import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.make_env import make_env
from basic_model.support.errors import InputError

_SECONDS_TO_CLOSE = 5


class SubprocessEnv(gym.Env):
    """`begin_step` starts a step, so that several environments can work at once, and `step` waits for it."""

    def __init__(self, settings: EnvSettings) -> None:
        # Not multiprocessing, which would run the user's main script again.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", __name__]
        self._process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._is_stepping = False
        _send(self._process.stdin, settings)

    def wait_until_made(self) -> None:
        self.observation_space, self.action_space, self.spec = self._receive()

    def begin_step(self, action: Any) -> None:
        self._ask("step", action)
        self._is_stepping = True

    def step(self, action: Any) -> Any:
        if not self._is_stepping:
            self.begin_step(action)
        self._is_stepping = False
        return self._receive()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._ask("reset", seed)
        return self._receive()

    def exchange_random_state(self, new: Any) -> dict[str, Any]:
        self._ask("random_state", new)
        return self._receive()

    def close(self) -> None:
        for pipe in self._process.stdin, self._process.stdout:
            with suppress(OSError):
                pipe.close()
        try:
            self._process.wait(_SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _ask(self, command: str, argument: Any) -> None:
        with suppress(BrokenPipeError):  # the answer that doesn't come will say so
            _send(self._process.stdin, (command, argument))

    def _receive(self) -> Any:
        try:
            error, result = pickle.load(self._process.stdout)
        except EOFError:
            raise RuntimeError(f"An environment's process ended with status {self._process.wait()}.") from None
        if error:
            raise error(result)
        return result


def random_state(env: gym.Env, new: Any = None) -> dict[str, Any]:
    """The state of the environment's own generator, after setting it to any `new` one."""
    if isinstance(env, SubprocessEnv):
        return env.exchange_random_state(new)
    if new is not None:
        env.unwrapped.np_random.bit_generator.state = new
    return dict(env.unwrapped.np_random.bit_generator.state)


def _send(pipe: Any, message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    settings = pickle.load(requests)
    with make_env(settings) as env:
        _send(answers, (None, (env.observation_space, env.action_space, _limit_only(env))))
        while True:
            command, argument = pickle.load(requests)
            _send(answers, (None, _answer(env, command, argument, settings.log_info)))


def _answer(env: gym.Env, command: str, argument: Any, logged: list[str]) -> Any:
    if command == "random_state":
        return random_state(env, argument)
    if command == "reset" and argument is not None:
        for seed in random.seed, np.random.seed, env.action_space.seed:
            seed(argument)
    result = env.step(argument) if command == "step" else env.reset(seed=argument)
    if not isinstance(result, tuple):  # the run says what it should have been
        return result
    *values, info = result
    return *values, {key: info[key] for key in logged if key in info}  # the rest may not survive pickling


def _limit_only(env: gym.Env) -> gym.envs.registration.EnvSpec:
    """The rest of a spec may name classes that only this process has loaded."""
    return gym.envs.registration.EnvSpec("Subprocess", max_episode_steps=getattr(env.spec, "max_episode_steps", None))


def _main() -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # the run needs us while it saves, and then closes the pipe
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to a simulator that we start
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the environment prints must not get among the answers
    try:
        _serve(sys.stdin.buffer, answers)
    except (EOFError, BrokenPipeError):
        pass
    except InputError as error:
        _send(answers, (InputError, str(error)))
    except Exception:
        _send(answers, (RuntimeError, f"An environment failed in its process:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _main()

"""Calling the environments inside an `AsyncVectorEnv`, whose own `call` ends each worker in which anything raises."""

import inspect
import traceback
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from basic_model.envs.calls import Call, pickled_answer, unpickled_answer
from basic_model.envs.environments import Statistics
from basic_model.envs.simulator import not_exiting
from basic_model.envs.wrapper_stack import layers_of
from basic_model.envs.wrapper_statistics import WrapperStatistics, those_of_observations, warn_of_exports

_ATTRIBUTE = "_basic_model_answer"


class AsyncCaller:
    """It gives each environment a function that makes a call, and returns the error instead of raising it."""

    def __init__(self, env: gym.vector.AsyncVectorEnv) -> None:
        self._env = env
        env.set_attr(_ATTRIBUTE, [partial(_answer, index) for index in range(env.num_envs)])

    def call(self, call: Call, only_first: bool) -> list[Any]:
        count = 1 if only_first else self._env.num_envs
        return [unpickled_answer(answer) for answer in self._env.call(_ATTRIBUTE, call.pickled(), count)[:count]]


class AsyncStatistics:
    """`WrapperStatistics` of the wrappers around such a vector, and of those in its workers."""

    def __init__(self, env: gym.vector.VectorEnv, caller: AsyncCaller) -> None:
        self._around, self._caller = WrapperStatistics(env), caller
        if those_of_observations(self._inside()):
            warn_of_exports()

    def current(self) -> Statistics:
        return self._around.current() + self._inside()

    def adopt(self, statistics: Statistics, frozen: bool = False) -> None:
        around, inside = self._around.own_and_others(statistics)
        self._around.adopt(around, frozen)
        self._caller.call(_OfStatistics("adopt", (inside, frozen), {}), only_first=False)

    def _inside(self) -> Statistics:
        return self._caller.call(_OfStatistics("current", (), {}), only_first=True)[0]


class _OfStatistics(Call):
    def on(self, layers: Sequence[Any]) -> Any:
        with warnings.catch_warnings(action="ignore"):  # the run's own process gives them
            return getattr(WrapperStatistics(layers[0]), self.method)(*self.args)


def _answer(index: int, call: bytes, count: int) -> bytes | None:
    return pickled_answer(_call_in_worker, call) if index < count else None


def _call_in_worker(call: Call) -> Any:
    """Gymnasium gives such a function no `self`, so the environment is taken from the worker's loop that called it."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    env = next(value for frame in frames for value in frame.f_locals.values() if isinstance(value, gym.Env))
    with not_exiting():
        return call.on(layers_of(env))

"""Gymnax environments in other people's habits. Each varies `Timer`, which shows the time and pays 0.5 five times."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import GymnaxWrapper, LogWrapper


@struct.dataclass
class State:
    time: int
    more: Any = None


class Timer(environment.Environment):
    default_params = environment.EnvParams(max_steps_in_episode=5)

    def reset_env(self, key, params):
        return jnp.zeros(1), State(0, self.more(params))

    def step_env(self, key, state, action, params):
        state = State(state.time + 1, self.more(params, state.more))
        return jnp.float32(state.time)[None], state, 0.5, self.is_terminal(state, params), {"is_easy": True}

    def more(self, params, before=None):
        return None

    def is_terminal(self, state, params):
        return state.time >= params.max_steps_in_episode

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 9, (1,))


class NamedParameters(Timer):
    default_params = NamedTuple("Parameters", [("max_steps_in_episode", int)])(5)


class KeyInState(Timer):
    def more(self, params, before=None):
        return jax.random.key(0) if before is None else jax.random.split(before)[0]


@struct.dataclass
class StaticParameters:
    max_steps_in_episode: int = struct.field(pytree_node=False, default=5)


class SizedByLimit(Timer):
    default_params = StaticParameters()

    def more(self, params, before=None):
        return jnp.ones(params.max_steps_in_episode) + (0 if before is None else before)


class Algebra(Timer):
    def __init__(self, name):
        self.function = name

    @staticmethod
    def reward(numpy, name, time):
        matrix = numpy.array([[2.0, 0.5], [0.5, 3.0]]) + time
        result = getattr(numpy.linalg, name)(matrix, *[numpy.ones(2)] * (name == "solve"))
        return abs(result[1] if name == "qr" else result).sum()

    def step_env(self, key, state, action, params):
        observation, after, _, *rest = super().step_env(key, state, action, params)
        return observation, after, self.reward(jnp, self.function, state.time), *rest


class OwnStep(Timer):
    def step(self, key, state, action, params=None):
        observation, state, reward, *rest = super().step(key, state, action, params)
        return observation, state, 10 * reward, *rest


class Changing:
    """A wrapper that isn't one of Gymnax's."""

    def __init__(self, env, change):
        self.env, self.change = env, change

    def __getattr__(self, name):
        return getattr(self.env, name)

    def step(self, key, state, action, params=None):
        return self.change(*self.env.step(key, state, action, params))


class TwoLives(GymnaxWrapper):
    """It counts on the restart of the environment inside."""

    def reset(self, key, params=None):
        observation, state = self._env.reset(key, params)
        return observation, (state, 0)

    def step(self, key, state, action, params=None):
        observation, inner, reward, *ends, info = self._env.step(key, state[0], action, params)
        lost = state[1] + ends[-1]
        return observation, (inner, lost), reward, *(end & (lost == 2) for end in ends), info


def scaled():
    return Changing(Timer(), lambda seen, state, reward, *rest: (seen, state, 10 * reward, *rest))


def cut_short():
    return Changing(Timer(), lambda seen, state, reward, _, *rest: (seen, state, reward, state.time == 3, *rest))


def fresh_info():
    return Changing(Timer(), lambda *results: (*results[:-1], {}))


def two_lives():
    return TwoLives(Timer())


def logged():
    return LogWrapper(Timer())


class Tiring(GymnaxWrapper):
    """Its reward is the number of steps in all episodes, which it also adds to the observation."""

    def reset(self, key, params=None):
        observation, state = self._env.reset(key, params)
        return observation, (state, 0)

    def step(self, key, state, action, params=None):
        observation, inner, _, *rest = self._env.step(key, state[0], action, params)
        return observation + (steps := state[1] + 1), (inner, steps), steps, *rest


def tiring():
    return Tiring(Timer())

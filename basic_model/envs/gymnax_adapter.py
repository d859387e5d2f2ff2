"""A Gymnax environment as a `GraphEnv`. XLA gets JAX's own program for it."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import tensorflow.compat.v1 as tf
from jax.experimental import jax2tf

from basic_model.configuration.settings import SettingError
from basic_model.envs.graph_env import GraphEnv
from basic_model.graph.devices import get_available_gpus
from basic_model.graph.randomness import RandomStream
from basic_model.support.errors import InputError, suggest

_FLAGS = "basic_model_flags"  # under this key of `info` they pass through any wrappers
_LIMIT = "max_steps_in_episode"
_NO_BOUND = 1e30


class GymnaxEnv(GraphEnv):
    """The state is the list of the leaves of Gymnax's."""

    def __init__(self, env: Any, params: Any) -> None:
        self._env, self._params = _without_restarts(env), params
        self.observation_space = _space(_asked(env.observation_space, params), _first_observation(env, params))
        self.action_space = _space(_asked(env.action_space, params))

    def reset(self, count: int, random: RandomStream) -> tuple[Any, Any]:
        def reset_one(key: jax.Array) -> tuple[list[jax.Array], Any]:
            observation, state = self._env.reset(key, self._params)
            parts, self._structure = jax.tree.flatten(state)
            return parts, _typed(self.observation_space, observation)

        return _batched(reset_one)(_keys(random, count))

    def step(self, state: Any, action: Any, random: RandomStream) -> tuple[Any, Any, tf.Tensor, Any, Any, Any]:
        def step_one(key: jax.Array, parts: list[jax.Array], action: Any) -> tuple[Any, ...]:
            before = jax.tree.unflatten(self._structure, parts)
            observation, after, reward, *_, info = self._env.step(key, before, action, self._params)
            kept = [jnp.asarray(new, old.dtype) for new, old in zip(jax.tree.leaves(after), parts, strict=True)]
            numbers = {name: jnp.mean(item) for name, item in info.items() if isinstance(item, jax.Array)}
            return kept, _typed(self.observation_space, observation), reward, *info[_FLAGS], numbers

        return tuple(_batched(step_one)(_keys(random, int(state[0].shape[0])), state, action))


def registered_class(name: str) -> type:
    import gymnax

    if name not in gymnax.registered_envs:
        raise SettingError("env.name", f"Gymnax has no environment {name!r}. {suggest(name, gymnax.registered_envs)}")
    return type(gymnax.make(name)[0])


def adapted(source: Any, kwargs: Mapping[str, Any], limit: int | None) -> GymnaxEnv:
    """`source` is an environment, a pair of one and its parameters, or a class.

    A class is made with those of `kwargs` that its constructor names, and the rest are fields of its parameters.
    """
    arguments, changes = [], {}
    if isinstance(source, type):
        arguments = [key for key, item in inspect.signature(source).parameters.items() if item.kind < item.VAR_KEYWORD]
        changes = {key: value for key, value in kwargs.items() if key not in arguments}
        source = source(**{key: value for key, value in kwargs.items() if key in arguments})
    env, params = source if isinstance(source, tuple) else (source, source.default_params)
    names = [field.name for field in dataclasses.fields(params)] if dataclasses.is_dataclass(params) else []
    for key, value in (changes | ({_LIMIT: limit} if limit and _LIMIT in names else {})).items():
        if key not in names:
            problem = f"env.kwargs has {key!r}, which is no argument or parameter of {type(env).__name__}"
            raise SettingError(f"env.kwargs.{key}", f"{problem}. {suggest(key, [*arguments, *names])}")
        params = dataclasses.replace(params, **{key: jnp.asarray(value) if isinstance(value, list) else value})
    return GymnaxEnv(env, params)


def _without_restarts(env: Any) -> Any:
    """A copy, with its wrappers, whose `step` shows an episode's last observation and tells how it ended."""
    copy = object.__new__(type(env))
    vars(copy).update(vars(env))
    if "_env" in vars(env):  # as Gymnax's wrappers name what they wrap
        vars(copy)["_env"] = _without_restarts(vars(env)["_env"])
    else:
        copy.step = partial(_step_with_flags, env)
    return copy


def _step_with_flags(env: Any, key: jax.Array, before: Any, action: Any, params: Any) -> tuple[Any, ...]:
    observation, after, reward, done, info = env.step_env(key, before, action, params)
    terminated = done = jnp.asarray(done, bool).reshape(())
    if hasattr(params, _LIMIT):
        # Before Gymnax 1.0, `done` includes the time limit. XLA computes once what the two steps have in common.
        later = dataclasses.replace(params, **{_LIMIT: getattr(params, _LIMIT) + 2})
        terminated = done & jnp.asarray(env.step_env(key, before, action, later)[3], bool).reshape(())
    has_two_flags = hasattr(env, "is_truncated")
    truncated = (done & ~terminated) | (has_two_flags and env.is_truncated(after, params))
    info = {**info, _FLAGS: (terminated, truncated)}
    if not has_two_flags:
        return observation, after, reward, done, info
    info |= {"terminated": terminated, "truncated": truncated, "final_observation": observation}  # for its wrappers
    return observation, after, reward, terminated, truncated, info


def _batched(function: Callable[..., Any]) -> Callable[..., Any]:
    platforms = ["cpu", "cuda"] if get_available_gpus() else ["cpu"]
    converted = jax2tf.convert(jax.vmap(function), with_gradient=False, native_serialization_platforms=platforms)

    def call(*arguments: Any) -> Any:
        before = jax.config.jax_traceback_in_locations_limit
        jax.config.update("jax_traceback_in_locations_limit", 0)  # XLA would print a line for each that it loses
        try:
            return converted(*arguments)
        finally:
            jax.config.update("jax_traceback_in_locations_limit", before)

    return call


def _keys(random: RandomStream, count: int) -> tf.Tensor:
    return random.uniform([count, 2], 0, tf.constant(2**32, tf.int64), tf.uint32)


def _asked(space: Any, params: Any) -> Any:
    return space(params) if callable(space) else space


def _first_observation(env: Any, params: Any) -> Any:
    return jax.eval_shape(lambda key: env.reset(key, params)[0], jax.ShapeDtypeStruct((2,), jnp.uint32))


def _space(space: Any, example: Any = None) -> gym.Space:
    """A Box takes its shape and type from `example`, as several of Gymnax's own declare others than they give."""
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return gym.spaces.Dict({key: _space(part, example and _part(example, key)) for key, part in parts.items()})
    if parts is not None:
        return gym.spaces.Tuple(_space(part, example and example[index]) for index, part in enumerate(parts))
    if hasattr(space, "n"):
        return gym.spaces.Discrete(int(space.n))
    if not hasattr(space, "low"):
        raise InputError(f"The Gymnax space {space!r:.80} isn't supported; these are: Box, Dict, Discrete, Tuple.")
    shape = tuple(np.atleast_1d(space.shape).astype(int)) if example is None else example.shape
    dtype = np.dtype(space.dtype if example is None or example.dtype.kind != "f" else np.float32)
    low, high = (np.broadcast_to(np.asarray(bound, float), shape) for bound in (space.low, space.high))
    low, high = np.where(low < -_NO_BOUND, -np.inf, low), np.where(high > _NO_BOUND, np.inf, high)
    return gym.spaces.Box(low.astype(dtype), high.astype(dtype), shape, dtype.type)


def _part(member: Any, key: Any) -> Any:
    return member[key] if isinstance(member, Mapping) else getattr(member, key)


def _typed(space: gym.Space, member: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _typed(part, _part(member, key)) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_typed(part, item) for part, item in zip(space, member, strict=True))
    return jnp.asarray(member, jax.dtypes.canonicalize_dtype(space.dtype))

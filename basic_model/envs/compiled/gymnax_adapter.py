"""A Gymnax environment as a `GraphEnv`. XLA gets JAX's own program for it."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import SettingError
from basic_model.envs.compiled.graph_env import AdaptedEnv
from basic_model.envs.compiled.gymnax_steps import (
    LIMIT,
    arrays_of,
    has_own_step,
    is_key,
    parameter_names,
    stepping,
    with_parameter,
)
from basic_model.envs.compiled.jax_calls import call_in_graph
from basic_model.graph.randomness import RandomStream
from basic_model.support.errors import InputError, suggest

_NO_BOUND = 1e30


class GymnaxEnv(AdaptedEnv):
    """Steps a Gymnax environment. Its state is the leaves of Gymnax's own, followed by any `Stepped.restart`."""

    def __init__(self, env: Any, params: Any) -> None:
        self._env = env
        self._params = params
        self._step = stepping(env)
        self.observation_space = _space(_asked(env.observation_space, params), _first_observation(env, params))
        self.action_space = _space(_asked(env.action_space, params))
        self.reset_after_episode = self._keeping_own_restarts if has_own_step(env) else None

    def reset(self, count: int, random: RandomStream) -> tuple[Any, Any]:
        return _batched(self._reset_one)(_keys(random, count))

    def step(self, state: Any, action: Any, random: RandomStream) -> tuple[Any, Any, tf.Tensor, Any, Any, Any]:
        def step_one(key: jax.Array, before: Any, action: Any) -> tuple[Any, ...]:
            after, *rest = self._step_one(key, before[0], action)
            return jax.tree.map(lambda new, old: new.astype(old.dtype), after, before), *rest

        return tuple(_batched(step_one)(_keys(random, int(tf.nest.flatten(action)[0].shape[0])), state, action))

    def _keeping_own_restarts(self, state: Any, count: int, random: RandomStream) -> tuple[Any, Any]:
        """A `reset` would wipe what a wrapper keeps from one episode to the next, such as running statistics."""

        def restart_one(key: jax.Array, state: Any) -> Any:
            has_restarted, observation = state[1]
            return jax.tree.map(partial(jnp.where, has_restarted), (state, observation), self._reset_one(key))

        return _batched(restart_one)(_keys(random, count), state)

    def _reset_one(self, key: jax.Array) -> tuple[Any, Any]:
        observation, state = self._env.reset(key, self._params)
        parts, self._structure = jax.tree.flatten(state)
        self._key_kinds = [jax.random.key_impl(part) if is_key(part) else None for part in parts]
        observation = _typed(self.observation_space, observation)
        parts = self._promoted(key, arrays_of(state))
        if self.reset_after_episode:
            return [parts, (jnp.asarray(False), observation)], observation
        return [parts], observation

    def _step_one(self, key: jax.Array, parts: list[jax.Array], action: Any) -> tuple[Any, ...]:
        kinds = zip(parts, self._key_kinds, strict=True)
        typed = [jax.random.wrap_key_data(part, impl=kind) if kind else part for part, kind in kinds]
        step = self._step(key, self._structure.unflatten(typed), action, self._params)
        space = self.observation_space
        numbers = {name: jnp.asarray(item, jnp.float32) for name, item in step.info.items() if _is_number(item)}
        state: list[Any] = [arrays_of(step.state)]
        if step.restart:
            has_restarted, first_observation = step.restart
            state.append((has_restarted, _typed(space, first_observation)))
        return state, _typed(space, step.observation), step.reward, step.terminated, step.truncated, numbers

    def _promoted(self, key: jax.Array, parts: list[jax.Array]) -> list[jax.Array]:
        """As in `jax.lax.scan`, a 0 that steps add floats to is a float from the start. `LogWrapper` has such."""
        action = _typed(self.action_space, copy.deepcopy(self.action_space).sample())
        try:
            after = jax.eval_shape(self._step_one, key, parts, action)[0][0]
        except (ValueError, TypeError, IndexError) as error:
            advice = "It must step one copy, so leave out a wrapper such as VecEnv, and set env.n_envs."
            error.add_note(f"This came from the step of {type(self._env).__name__}. {advice}")
            raise
        pairs = [(new.dtype, old.dtype) for new, old in zip(after, parts, strict=True)]
        dtypes = [new if new.kind == "f" and old.kind != "f" else old for new, old in pairs]
        if dtypes == [part.dtype for part in parts]:
            return parts
        return self._promoted(key, [part.astype(dtype) for part, dtype in zip(parts, dtypes, strict=True)])


def registered_class(name: str) -> type:
    import gymnax

    if name not in gymnax.registered_envs:
        raise SettingError("env.name", f"Gymnax has no environment {name!r}. {suggest(name, gymnax.registered_envs)}")
    return type(gymnax.make(name)[0])


def adapted(source: Any, kwargs: Mapping[str, Any], limit: int | None) -> GymnaxEnv:
    """The `GraphEnv` for `source`: a Gymnax environment, a pair of one and its parameters, or a class.

    A class is made with those of `kwargs` that its constructor names, and the rest are fields of its parameters.
    """
    arguments, changes = [], {}
    if isinstance(source, type):
        arguments = [key for key, item in inspect.signature(source).parameters.items() if item.kind < item.VAR_KEYWORD]
        changes = {key: value for key, value in kwargs.items() if key not in arguments}
        source = source(**{key: value for key, value in kwargs.items() if key in arguments})
    env, params = source if isinstance(source, tuple) else (source, source.default_params)
    names = parameter_names(params)
    if limit and LIMIT in names:
        changes[LIMIT] = limit
    for key, value in changes.items():
        if key not in names:
            problem = f"env.kwargs has {key!r}, which is no argument or parameter of {type(env).__name__}"
            raise SettingError(f"env.kwargs.{key}", f"{problem}. {suggest(key, [*arguments, *names])}")
        params = with_parameter(params, key, jnp.asarray(value) if isinstance(value, list) else value)
    return GymnaxEnv(env, params)


def _is_number(value: Any) -> bool:
    return isinstance(value, jax.Array | np.number | int | float) and not is_key(value)


def _batched(function: Callable[..., Any]) -> Callable[..., Any]:
    return partial(call_in_graph, jax.vmap(function))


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
    try:
        low, high = (np.broadcast_to(np.asarray(bound, float), shape) for bound in (space.low, space.high))
    except ValueError:
        problem = f"A Box of the Gymnax environment has bounds of shape {np.shape(space.low)}, but members of {shape}"
        raise InputError(f"{problem}. A wrapper that changes observations needs its own observation_space.") from None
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

"""A `GraphEnv`'s `reset` and `step`, traced once and checked, for building into any graph."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import EnvSettings
from basic_model.configuration.settings import SettingError
from basic_model.envs.action_masks import KEY, METHOD, if_wanted
from basic_model.envs.compiled.graph_env import AdaptedEnv, GraphEnv
from basic_model.envs.compiled.graph_state import leaves, plain, state_like
from basic_model.envs.compiled.pure_function import PureFunction
from basic_model.execution import cond
from basic_model.graph.randomness import KeyedStream
from basic_model.spaces import MaskedObservations, actions_of, observation_format
from basic_model.spaces.masked import MASK, OWN
from basic_model.support.errors import InputError, suggest
from basic_model.support.nests import Fields, parts_of

# What a step's random numbers are drawn from: the seed, and the number of steps since.
_KEYS = [tf.TensorSpec([], tf.int64)] * 2


class EnvState(NamedTuple):
    """All that changes in the copies, as tensors or as arrays.

    Attributes:
        state: The leaves of the environment's own state.
        observation: What to act on next.
        lengths: The steps that each copy's episode has had.
        seed: That of the last `start`.
        steps: The steps since then.
    """

    state: list[Any]
    observation: Any
    lengths: Any
    seed: Any
    steps: Any


class Outcome(NamedTuple):
    """A `Step` in tensors. `is_stuck` marks the copies whose masks allow nothing, though their episodes go on.

    `info` has the keys of `env.log_info`, and `kept_info` those of `env.keep_info`.
    """

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]
    kept_info: dict[str, Any]
    is_stuck: Any


class GraphDynamics:
    """`count` copies, which restart by themselves. An observation comes as `Fields` where a batch is structured."""

    def __init__(self, env: GraphEnv, settings: EnvSettings, count: int) -> None:
        self._env = env
        self._name = type(env).__name__
        self._count = count
        self._log_info = settings.log_info
        self._keep_info = settings.keep_info
        for name in "observation_space", "action_space":
            if not isinstance(getattr(env, name, None), gym.Space):
                raise InputError(f"{self._name} needs an {name}, of gymnasium.spaces. Set it in its constructor.")
        self.format = observation_format(env.observation_space, env.action_space, bool(settings.action_mask))
        self._ask_masks = if_wanted(getattr(env, METHOD, None), settings.action_mask)
        self._action_specs = _specs(env.action_space, count)

        # Tracing `reset` sets this, which has the classes and the structure of the environment's state.
        self._first_state: Any = None
        self._reset = PureFunction(env, "reset", self._checked_reset, _KEYS)
        self.state_specs = self._reset.specs[0]
        self._step = PureFunction(env, "step", self._checked_step, [self.state_specs, self._action_specs, *_KEYS])
        self._restart: Callable[..., Any] = lambda _, *keys: self._reset(*keys)
        if isinstance(env, AdaptedEnv) and env.reset_after_episode:
            restart = partial(self._checked_restart, env.reset_after_episode)
            self._restart = PureFunction(env, "reset", restart, [self.state_specs, *_KEYS])

    def start(self, seed: tf.Tensor) -> tuple[EnvState, tf.Tensor]:
        """Begin an episode in every copy. Also gives flags for the copies whose masks allow no action."""
        steps = tf.constant(0, tf.int64)
        state, observation, is_stuck = self._reset(seed, steps)
        lengths = tf.zeros([self._count], tf.int32)
        return EnvState(state, observation, lengths, seed, steps), is_stuck

    def advance(self, before: EnvState, action: Any) -> tuple[EnvState, Outcome]:
        """Step every copy, and restart those whose episodes end. `action` is as `to_env_in_graph` gives it."""
        steps = before.steps + 1
        lengths = before.lengths + 1
        state, outcome = self._step(before.state, _like(self._action_specs, action), before.seed, steps)
        if self._env.max_episode_steps:
            limit = math.ceil(min(self._env.max_episode_steps, tf.int32.max))
            outcome = outcome._replace(truncated=outcome.truncated | (lengths >= limit))
        ended = outcome.terminated | outcome.truncated
        going_on = state, outcome.observation, outcome.is_stuck

        def restarted() -> Any:
            fresh = self._restart(state, before.seed, steps)
            return tf.nest.map_structure(partial(where_rows, ended), fresh, going_on)

        state, observation, is_stuck = cond(tf.reduce_any(ended), restarted, lambda: going_on)
        after = EnvState(state, observation, tf.where_v2(ended, 0, lengths), before.seed, steps)
        return after, outcome._replace(is_stuck=is_stuck)

    def _checked_reset(self, seed: tf.Tensor, steps: tf.Tensor) -> tuple[list[tf.Tensor], Any, tf.Tensor]:
        result = self._env.reset(self._count, KeyedStream(seed, steps, 0))
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError(f"{self._name}.reset must return (state, observation), not {result!r:.80}.")
        state = [tf.convert_to_tensor(part) for part in leaves(result[0])]
        self._first_state = state_like(result[0], state)
        for part in state:
            if not part.shape.is_fully_defined() or part.shape[:1] != [self._count]:
                raise InputError(
                    f"Each part of the state that {self._name}.reset gives needs a known shape [count, ...], where "
                    f"count is {self._count}. One has {part.shape}. Keep what all copies share in an attribute."
                )
        return state, *self._observed(self._first_state, result[1], "reset")

    def _checked_restart(self, restart: Callable[..., Any], before: list[tf.Tensor], *keys: tf.Tensor) -> Any:
        state, observation = restart(state_like(self._first_state, before), self._count, KeyedStream(*keys, 0))
        return self._same_state(state, before), *self._observed(state, observation, "reset")

    def _checked_step(self, before: list[tf.Tensor], action: Any, seed: tf.Tensor, steps: tf.Tensor) -> Any:
        given = state_like(self._first_state, before)
        result = self._env.step(given, _as_member(self._env.action_space, action), KeyedStream(seed, steps, 1))
        if not isinstance(result, tuple) or len(result) != 6:
            raise InputError(
                f"{self._name}.step must return (state, observation, reward, terminated, truncated, info). "
                f"It returned {len(result) if isinstance(result, tuple) else 1} values."
            )
        state, observation, reward, terminated, truncated, info = result
        if info is None:
            info = {}
        if not isinstance(info, Mapping):
            raise InputError(f"The info of {self._name}.step must be a dict, not {info!r:.80}.")
        after = self._same_state(state, before)
        observation, is_stuck = self._observed(state, observation, "step")
        for setting, keys in ("env.log_info", self._log_info), ("env.keep_info", self._keep_info):
            if missing := [key for key in keys if key not in info]:
                problem = f"{setting} has {missing[0]!r}, which isn't in the info of {self._name}.step"
                raise SettingError(setting, f"{problem}. {suggest(missing[0], info)}")
        logged = {key: self._info_entry(info, key, tf.float64) for key in self._log_info}
        return after, Outcome(
            observation,
            self._one_each(reward, tf.float64, "reward"),
            self._one_each(terminated, tf.bool, "terminated"),
            self._one_each(truncated, tf.bool, "truncated"),
            {key: tf.reduce_mean(tf.reshape(values, [self._count, -1]), 1) for key, values in logged.items()},
            {key: self._info_entry(info, key, tf.float32) for key in self._keep_info},
            is_stuck,
        )

    def _same_state(self, state: Any, before: list[tf.Tensor]) -> list[tf.Tensor]:
        nests = plain(self._first_state), plain(state)
        try:
            tf.nest.assert_same_structure(*nests, check_types=False)
            parts = zip(leaves(state), before, strict=True)
            return [tf.ensure_shape(tf.convert_to_tensor(new, old.dtype), old.shape) for new, old in parts]
        except (ValueError, TypeError):
            first, now = (tf.nest.map_structure(_described, item) for item in nests)
            raise InputError(
                f"The state must keep its structure, dtypes and shapes, but {self._name}.reset gives {first} and "
                f"its step gives {now}."
            ) from None

    def _info_entry(self, info: Mapping[str, Any], key: str, dtype: tf.DType) -> tf.Tensor:
        """A number or an array for each copy."""
        what = f"info[{key!r}]"
        tensor = tf.cast(info[key], dtype) if tf.is_tensor(info[key]) else tf.constant(info[key], dtype)
        if (tensor.shape.rank or 0) < 2:
            return self._one_each(tensor, dtype, what)
        return self._shaped(tensor, tensor.shape[1:], f"The {what} of {self._name}.step")

    def _one_each(self, value: Any, dtype: tf.DType, what: str) -> tf.Tensor:
        tensor = tf.cast(value, dtype) if tf.is_tensor(value) else tf.constant(value, dtype)
        if tensor.shape.rank == 0:
            return tf.fill([self._count], tensor)
        return self._shaped(tensor, (), f"The {what} of {self._name}.step")

    def _shaped(self, tensor: tf.Tensor, shape: Sequence[int], what: str) -> tf.Tensor:
        """The tensor in the shape `[count, *shape]`. An axis of length 1 more or less changes no meaning."""
        wanted = [self._count, *shape]
        if tensor.shape.is_fully_defined() and _long_axes(tensor.shape) == _long_axes(wanted):
            return tf.reshape(tensor, wanted)
        if not tensor.shape.is_compatible_with(wanted):
            raise InputError(f"{what} must have shape {tuple(wanted)}, the count first, but has {tensor.shape}.")
        return tf.ensure_shape(tensor, wanted)

    def _member(self, space: gym.Space, value: Any, what: str) -> Any:
        """`value` as a batch of members of `space`, in its shapes and types."""
        if not (parts := parts_of(space)):
            tensor = tf.convert_to_tensor(value)
            dtype = tf.as_dtype(space.dtype)
            if tensor.dtype.is_floating and not dtype.is_floating:
                raise InputError(f"{what} is {tensor.dtype.name}, but its space is {space!s:.200}. Cast it.")
            return self._shaped(_cast_exactly(tensor, dtype), space.shape or (), what)
        present = value if isinstance(value, Mapping) else range(len(value) if isinstance(value, tuple | list) else 0)
        if lacking := [key for key in parts if key not in present]:
            raise InputError(f"{what} lacks {lacking[0]!r} of its space, {space!s:.200}.")
        return Fields({str(key): self._member(part, value[key], what) for key, part in parts.items()})

    def _observed(self, state: Any, observation: Any, method: str) -> tuple[Any, tf.Tensor]:
        """The observations with any action masks, and flags for the copies whose masks allow no action."""
        own = self._member(self._env.observation_space, observation, f"The observation of {self._name}.{method}")
        if not isinstance(self.format, MaskedObservations):
            return own, tf.zeros([self._count], tf.bool)
        if not self._ask_masks and not (isinstance(own, Fields) and KEY in own):
            problem = f"env.action_mask is on, but {self._name} gives no mask"
            advice = f"Give it a method {METHOD}(state), or put {KEY!r} in a Dict observation"
            raise SettingError("env.action_mask", f"{problem}. {advice}.")
        given = self._ask_masks(state) if self._ask_masks else own[KEY]
        counts = actions_of(self._env.action_space).counts
        flags = tf.concat([tf.reshape(tf.cast(part, tf.bool), [self._count, -1]) for part in _in_order(given)], 1)
        flags = self._shaped(flags, [sum(counts)], f"The action mask of {self._name}")
        is_stuck = ~tf.reduce_all([tf.reduce_any(part, 1) for part in tf.split(flags, counts, 1)], 0)
        return Fields({OWN: own, MASK: flags | is_stuck[:, None]}), is_stuck


def _cast_exactly(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A cast that makes the step fail if an integer doesn't fit the narrower type."""
    cast = tf.cast(tensor, dtype)
    if dtype.is_integer and not np.can_cast(tensor.dtype.as_numpy_dtype, dtype.as_numpy_dtype):
        is_kept = tf.reduce_all(tf.equal(tf.cast(cast, tensor.dtype), tensor))
        tf.raw_ops.Assert(condition=is_kept, data=[dtype.name], name=f"observation_fits_{dtype.name}")
    return cast


def where_rows(chosen: tf.Tensor, new: Any, old: tf.Tensor) -> tf.Tensor:
    """The rows of `new` where `chosen` is true, and those of `old` elsewhere."""
    return tf.where_v2(tf.reshape(chosen, [-1] + [1] * (old.shape.rank - 1)), new, old)


def _specs(space: gym.Space, count: int) -> Any:
    if parts := parts_of(space):
        return {str(key): _specs(part, count) for key, part in parts.items()}
    return tf.TensorSpec([count, *(space.shape or ())], space.dtype)


def _like(specs: Any, action: Any) -> Any:
    return tf.nest.map_structure(lambda spec, part: tf.reshape(part, spec.shape), specs, action, check_types=False)


def _as_member(space: gym.Space, value: Any) -> Any:
    """A nest under the space's own keys, and as a tuple for a Tuple space."""
    parts = {key: _as_member(part, value[str(key)]) for key, part in parts_of(space).items()}
    return tuple(parts.values()) if isinstance(space, gym.spaces.Tuple) else parts or value


def _in_order(nest: Any) -> list[Any]:
    """The leaves in the order in which they were written. `tf.nest` would sort the keys."""
    if isinstance(nest, Mapping):
        nest = tuple(nest.values())
    if not isinstance(nest, tuple):
        return [nest]
    return [leaf for part in nest for leaf in _in_order(part)]


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [int(size) for size in shape if size != 1]


def _described(part: Any) -> str:
    return f"{part.dtype.name}{part.shape}" if tf.is_tensor(part) else f"{np.shape(part)}"

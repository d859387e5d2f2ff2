"""Dict and Tuple: other spaces, by name or by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict, Tuple

from basic_model.graph.distributions import Distribution, Product
from basic_model.graph.norms import Activation
from basic_model.layer import Layer
from basic_model.spaces.actions import Actions, actions_of
from basic_model.spaces.observations import (
    DEFAULT_OPTIONS,
    ImageOptions,
    Observations,
    Tensors,
    UnsupportedSpaceError,
    by_path,
    feeds,
    observations_of,
)
from basic_model.support.errors import InputError
from basic_model.support.nests import field_names, packed, parts_of


class DictInput(dict[Any, Tensors]):
    """The placeholders of a Dict observation. A function takes it as one input."""

    def make_feed_dict(self, value: Any) -> dict[tf.Tensor, Any]:
        return {fed: item for key, part in self.items() for fed, item in feeds(part, _part(value, key)).items()}


class TupleInput(tuple[Tensors, ...]):
    """The placeholders of a Tuple observation. A function takes it as one input."""

    def make_feed_dict(self, value: Any) -> dict[tf.Tensor, Any]:
        return DictInput(enumerate(self)).make_feed_dict(value)


@observations_of.register(Dict)
@observations_of.register(Tuple)
class NestedObservations(Observations):
    """A Dict or Tuple of observations. Each part has its own way to features, which are then joined."""

    def __init__(self, space: Dict | Tuple, options: ImageOptions = DEFAULT_OPTIONS) -> None:
        self._parts = _readable_parts(space, options)
        self._is_tuple = isinstance(space, Tuple)
        for key, part in self._parts.items():
            # Masks are often declared as floats.
            if str(key).endswith("mask") and isinstance(part.space, Box):
                part.is_flags = bool((part.space.low == 0).all() and (part.space.high == 1).all())
        super().__init__(space, (), np.dtype([(str(key), part.dtype, part.shape) for key, part in self._parts.items()]))

    @property
    def leaves(self) -> dict[str, Observations]:
        return by_path({str(key): part.leaves for key, part in self._parts.items()})

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        stacks = {key: part.stack([_part(value, key) for value in values]) for key, part in self._parts.items()}
        return packed({str(key): _as_declared(stack, self._parts[key].space) for key, stack in stacks.items()})

    def as_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        if self._is_list_of_members(observation):
            return self.stack(observation), False
        if self._is_tuple and _is_sequence(observation):
            self._check_length(observation)
        batches, sizes = {}, {}
        for key, part in self._parts.items():
            batch, is_single = part.as_batch(_part(observation, key))
            batches[str(key)] = batch
            sizes[key] = "one" if is_single else len(batch)
        if len(set(sizes.values())) > 1:
            raise InputError(f"The parts of a batch of observations must be equally many, but they are {sizes}.")
        return packed(batches), "one" in sizes.values()

    def placeholder(self, name: str, time: tuple[int, ...] = ()) -> DictInput | TupleInput:
        parts = {key: part.placeholder(name, time) for key, part in self._parts.items()}
        return TupleInput(parts.values()) if self._is_tuple else DictInput(parts)

    def as_floats(self, observation: Tensors) -> Tensors:
        if tf.is_tensor(observation):
            # The caller has joined the parts already.
            return observation
        parts = {key: part.as_floats(observation[key]) for key, part in self._parts.items()}
        return tuple(parts.values()) if self._is_tuple else parts

    def features(self, layer: Layer, floats: Tensors, activation: Activation = tf.nn.relu) -> tf.Tensor:
        if tf.is_tensor(floats):
            return super().features(layer, floats)
        return tf.concat([part.features(layer, floats[key], activation) for key, part in self._parts.items()], 1)

    def has_form(self, value: Any) -> bool:
        try:
            if self._is_tuple and len(value) != len(self._parts):
                return False
            return all(part.has_form(_part(value, key)) for key, part in self._parts.items())
        except (InputError, TypeError):
            return False

    def _is_list_of_members(self, observation: Any) -> bool:
        """Whether it is a batch with a member in each item, and not one dict or tuple of batches."""
        if not _is_sequence(observation) or isinstance(observation, tuple) or not len(observation):
            return False
        if self._is_tuple:
            # A member may have become a list, as in JSON, or a row of an array.
            return self.has_form(observation[0])
        return isinstance(observation[0], Mapping)

    def _check_length(self, observation: Sequence[Any] | np.ndarray) -> None:
        if len(observation) != len(self._parts):
            raise InputError(
                f"{observation!r:.80} is neither a member of {self.space!s:.200}, which has {len(self._parts)} parts, "
                "nor a batch of them."
            )


@actions_of.register(Dict)
@actions_of.register(Tuple)
class NestedActions(Actions):
    """A Dict or Tuple of actions. The policy's stand side by side, as floats unless all are choices."""

    def __init__(self, space: Dict | Tuple) -> None:
        self._parts = {key: actions_of(part) for key, part in _checked_parts(space, "action").items()}
        parts = list(self._parts.values())
        self._starts = np.cumsum([0, *(part.size for part in parts)]).tolist()
        is_whole = all(part.dtype.kind == "i" for part in parts)
        super().__init__(space, (self._starts[-1],), np.dtype(np.int32 if is_whole else np.float32))
        self.is_bounded = all(part.is_bounded for part in parts)
        self.counts = [count for part in parts for count in part.counts]
        self.centre = np.concatenate([part.centre for part in parts])
        self.radius = np.concatenate([part.radius for part in parts])
        for part, start in zip(parts, self._starts, strict=False):
            self.choice_columns += [start + column for column in part.choice_columns]

    def head(self, layer: Layer, features: tf.Tensor, log_std: float, mask: tf.Tensor | None = None) -> Distribution:
        masks = [None] * len(self._parts)
        if mask is not None:
            masks = tf.split(mask, [sum(part.counts) for part in self._parts.values()], -1)
        heads = []
        for index, part in enumerate(self._parts.values()):
            with tf.variable_scope(f"part_{index}"):
                heads.append(part.head(layer, features, log_std, masks[index]))
        return Product(heads, [part.shape for part in self._parts.values()], tf.as_dtype(self.dtype))

    def uniform(self, fractions: tf.Tensor) -> tf.Tensor:
        draws = [tf.cast(part.uniform(own), part.dtype) for part, own in self._split(fractions).values()]
        return tf.concat([tf.cast(draw, self.dtype) for draw in draws], 1)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        parts = self._split(actions).items()
        return packed({name: part.to_env(own.reshape(-1, *part.shape)) for name, (part, own) in parts})

    def to_env_in_graph(self, actions: tf.Tensor) -> Tensors:
        return {name: part.to_env_in_graph(own) for name, (part, own) in self._split(actions).items()}

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        parts = [part.from_env(actions[str(key)]).reshape(-1, part.size) for key, part in self._parts.items()]
        return np.concatenate(parts, 1).astype(self.dtype)

    def outside(self, actions: np.ndarray) -> np.ndarray:
        return np.concatenate([part.outside(own).ravel() for part, own in self._split(actions).values()])

    def flat_mask(self, mask: Any) -> np.ndarray:
        """The mask may also be nested as the space is. A part that it leaves out, or gives None, is all legal."""
        if isinstance(mask, tuple | list) and len(mask) == len(self._parts) and not any(map(np.isscalar, mask)):
            mask = dict(zip(self._parts, mask, strict=True))
        if isinstance(mask, np.void):
            mask = {key: mask[str(key)] for key in self._parts if str(key) in (mask.dtype.names or ())}
        if not isinstance(mask, Mapping):
            return super().flat_mask(mask)
        if unknown := [key for key in mask if key not in self._parts]:
            raise InputError(f"The action mask has {unknown[0]!r}, but the actions have only {list(self._parts)}.")
        masks = [part.flat_mask(mask.get(key)) for key, part in self._parts.items() if part.counts]
        return np.concatenate([np.ones(0, bool), *masks])

    def _split(self, actions: Tensors) -> dict[str, tuple[Actions, Tensors]]:
        """Each part with its columns of a batch of the policy's actions, which is an array or a tensor."""
        spans = zip(self._parts.items(), self._starts, strict=False)
        return {str(key): (part, actions[..., start : start + part.size]) for (key, part), start in spans}


def _is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0 and not field_names(value)
    return isinstance(value, list | tuple)


def _as_declared(values: np.ndarray, space: gym.Space) -> np.ndarray:
    """The values in their space's type, so that all steps have one layout, unless its integers can't hold them."""
    if space.dtype is None or values.dtype == space.dtype:
        return values
    if space.dtype.kind == "f":
        return values.astype(space.dtype)
    with np.errstate(invalid="ignore"):
        declared = values.astype(space.dtype)
    if np.array_equal(declared, values):
        return declared
    return values


def _checked_parts(space: Dict | Tuple, what: str) -> dict[Any, gym.Space]:
    parts = parts_of(space)
    if not parts or len({str(key) for key in parts} - {""}) < len(parts):
        raise InputError(f"The {what} space {space!s:.200} isn't supported. It needs parts, with names that differ.")
    return parts


def _readable_parts(space: Dict | Tuple, options: ImageOptions) -> dict[Any, Observations]:
    """The observations of each part. If one isn't supported, the error tells how to keep only the others."""
    parts, refusal = {}, None
    for key, part in _checked_parts(space, "observation").items():
        try:
            parts[key] = observations_of(part, options)
        except UnsupportedSpaceError as error:
            refusal = error
    if refusal:
        wrapper = f"{{name: FilterObservation, kwargs: {{filter_keys: {list(parts)}}}}}"
        advice = f" To leave that part out, add {wrapper} to env.wrappers." if parts else ""
        raise UnsupportedSpaceError(refusal.args[0], advice)
    return parts


def _part(observation: Any, key: Any) -> Any:
    try:
        return observation[str(key) if field_names(observation) else key]
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(
            f"The observation {observation!r:.80} hasn't the shape of its observation_space: it lacks {key!r}."
        ) from None

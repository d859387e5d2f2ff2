"""`Observations`: what the class for one kind of observation space knows."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import Channels, Compatibility
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.support.errors import InputError
from basic_model.support.nests import Fields

Tensors: TypeAlias = Any  # a batch in the graph: a tensor, or dicts and tuples of them


class UnsupportedSpaceError(InputError):
    """Its arguments are the message, and any advice of the outermost space."""

    def __str__(self) -> str:
        return "".join(self.args)


@dataclass(frozen=True)
class Reading:
    """What a run says of its observations beyond their space: `env.channels`, `agent.network` and the compatibility."""

    channels: Channels | None = None
    network: str | None = None
    compatibility: Compatibility | None = None


class Observations(ABC):
    """The way from an environment's observations to a policy's features.

    Outside the graph a batch is one array of `[batch, *shape]` and `dtype`. For a space that holds others it is a
    structured array, whose `fields` are its `leaves`.
    """

    is_image = False  # replay then stores each frame of a stack once
    is_picture = False  # it can go through convolutions
    has_statistics = False  # `env.normalize` keeps its running mean and variance
    is_flags = False  # but leaves it as it is, since only 0 and 1 mean anything

    def __init__(self, space: gym.Space, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.space, self.shape, self.dtype = space, shape, dtype
        # Each is told once, and then costs no more time.
        self.was_outside = self._was_cast_badly = False

    @property
    def leaves(self) -> dict[str, "Observations"]:
        """The spaces in here that hold no others, by their paths."""
        return {"": self}

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        """A copy of an environment's observations as one batch, in the type that they came in."""
        batch = _numbers(values)
        if batch is None or batch.shape[1:] != self.shape:
            odd = next((value for value in values if not self._has_form(value)), None)
            raise InputError(
                f"The observation {odd!r:.80} hasn't the shape of its observation_space, {self.space!s:.200}, or "
                f"isn't numbers. Return an array of shape {self.shape}, or change the space."
            )
        if batch.dtype != self.space.dtype and not self._was_cast_badly:
            self._check_cast(batch)
        return batch

    def as_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch of them as a batch, and whether it was one."""
        is_single = self._has_form(observation) or not np.iterable(observation)
        if not is_single and not len(observation):
            return np.empty((0, *self.shape), self.dtype), False
        is_batch = not is_single and self._has_form(observation[0])
        return self.stack(observation if is_batch else [observation]), not is_batch

    def placeholder(self, name: str) -> Tensors:
        return tf.placeholder(self.dtype, [None, *self.shape], name)

    @abstractmethod
    def as_floats(self, observation: Tensors) -> Tensors:
        """What a user's network gets."""

    def features(self, layer: Layer, floats: Tensors) -> tf.Tensor:
        """`as_floats` as [batch, n], through any layers that come before the dense ones."""
        return flattenallbut0(floats)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Those numbers of a batch that the space doesn't allow."""
        return values[:0]

    def share_reached(self, values: np.ndarray) -> float:
        """How far a batch goes from the lower bound to the upper one, if it is scaled by them. Otherwise 1."""
        return 1.0

    def _has_form(self, value: Any) -> bool:
        return (array := _numbers(value)) is not None and array.shape == self.shape

    def _check_cast(self, batch: np.ndarray) -> None:
        """A space of whole numbers would cut off fractions, and wrap what is out of its type's range."""
        declared = np.dtype(self.space.dtype)
        if declared.kind == "f" or np.can_cast(batch.dtype, declared):
            return
        with np.errstate(invalid="ignore"):
            lost = np.abs(batch - batch.astype(declared).astype(float))
        if not lost.any():
            return
        problem = (
            f"The observation space is {self.space!s:.200}, of {declared}, but the environment sends {batch.dtype}"
        )
        advice = "Declare the type and the bounds that it really has."
        example = batch.flat[np.argmax(lost != 0)]
        if self.dtype.kind != "f" and batch.dtype.kind == "f" and np.abs(batch).max() <= 1:  # next to nothing is left
            raise InputError(f"{problem} such as {example}, which that can't hold. {advice}")
        self._was_cast_badly = True
        warnings.warn(f"{problem} such as {example}, which that can't hold exactly. {advice}", stacklevel=1)


@singledispatch
def observations_of(space: gym.Space, reading: Reading) -> Observations:
    """The class of this space's kind. Each kind registers its own."""
    kinds = ", ".join(sorted(kind.__name__ for kind in observations_of.registry if kind is not object))
    way = "a gymnasium.ObservationWrapper of your own that turns it into a Box of a fixed size"
    raise UnsupportedSpaceError(
        f"The observation space {space!s:.200} isn't supported; these are: {kinds}. Add to env.wrappers "
        f"{'FlattenObservation' if isinstance(space, gym.spaces.Text | gym.spaces.OneOf) else way}."
    )


def feeds(placeholders: Tensors, value: Any) -> dict[tf.Tensor, Any]:
    """What to feed, for what `placeholder` gave and a batch."""
    return placeholders.make_feed_dict(value) if hasattr(placeholders, "make_feed_dict") else {placeholders: value}


def warn_of_outside(observations: Observations, batch: np.ndarray, source: str) -> None:
    """Bounds are how images are scaled and choices encoded, so a value past them may be misread."""
    values = fields(batch)
    for key, leaf in observations.leaves.items():
        if not leaf.was_outside and (found := leaf.outside(values[key])).size:
            leaf.was_outside = True
            warnings.warn(
                f"{source} an observation{key and f' whose {key} is'} outside its space, {leaf.space!s:.200}, "
                f"with the value {found.flat[0]!s}. If the environment is yours, declare its real bounds.",
                stacklevel=3,
            )


def fields(batch: Any) -> dict[str, Any]:
    """The leaves of a structured array (as views) or of nested tensors, by their paths. Any other is the leaf ''."""
    if isinstance(batch, np.ndarray | np.void):
        names: Any = batch.dtype.names
    else:
        names = batch if isinstance(batch, Mapping) else isinstance(batch, tuple) and range(len(batch))
    return by_path({str(name): fields(batch[name]) for name in names}) if names else {"": batch}


def with_leaves(batch: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """A tensor or `Fields`, with `change(path, leaf)` in place of each of its `fields`."""
    if not isinstance(batch, Fields):
        return change(path, batch)
    return Fields({name: with_leaves(part, change, f"{path}/{name}" if path else name) for name, part in batch.items()})


def _numbers(value: Any) -> np.ndarray | None:
    """A new array, or None if it isn't one of numbers. A row of a pandas table holds them as objects."""
    try:
        array = np.array(value)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def by_path(parts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}/{path}" if path else name: leaf for name, leaves in parts.items() for path, leaf in leaves.items()}

"""`Observations`, the interface of each kind of observation space, and helpers for batches of them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, TypeAlias, TypeVar

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import Channels
from basic_model.graph.norms import Activation
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.spaces.whole_numbers import WholeNumbers
from basic_model.support.errors import InputError
from basic_model.support.nests import Fields, as_fields, packed_fields

# A batch in the graph: a tensor, or dicts and tuples of them.
Tensors: TypeAlias = Any
Leaf = TypeVar("Leaf")


class UnsupportedSpaceError(InputError):
    """An observation space can't be read. The arguments are the message, and any advice of the outermost space."""

    def __str__(self) -> str:
        return "".join(self.args)


@dataclass(frozen=True)
class ImageOptions:
    """What decides how a Box is read as an image, besides its space.

    Attributes:
        channels: The value of `env.channels`.
        network: The value of `agent.network`.
        trained_axes: The channel axes that a stored run was trained with, by `image_key`. None marks plain numbers.
    """

    channels: Channels | None = None
    network: str | None = None
    trained_axes: Mapping[str, Channels | None] = field(default_factory=dict)


DEFAULT_OPTIONS = ImageOptions()


class Observations(ABC):
    """The way from an environment's observations to a policy's features.

    Outside the graph a batch is one array of `[batch, *shape]` and `dtype`. For a space that holds others it is a
    structured array, whose `fields` are its `leaves`.

    Attributes:
        is_byte_image: Whether it is an image of bytes. Replay then stores each frame of a stack once.
        is_picture: Whether it can go through convolutions.
        has_statistics: Whether a normaliser can keep its running mean and variance.
        is_flags: Whether only 0 and 1 mean anything in it, so that a new normaliser leaves it as it is.
        was_outside: Whether the user has been warned of a value outside the space. Checking stops then.
        first_blanks: For each entry of a choice, the first value outside the space that it has been seen to take.
    """

    is_byte_image = False
    is_picture = False
    has_statistics = False
    is_flags = False

    def __init__(self, space: gym.Space, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.space = space
        self.shape = shape
        self.dtype = dtype
        self.was_outside = False
        self.first_blanks: dict[int, int] = {}
        self._whole_numbers = WholeNumbers(space, dtype) if dtype.kind in "iu" else None

    @property
    def leaves(self) -> dict[str, "Observations"]:
        """The spaces in here that hold no others, by their paths."""
        return {"": self}

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        """Copy an environment's observations into one batch. Floats keep their precision."""
        batch = _numbers(values)
        if batch is None or batch.shape[1:] != self.shape:
            odd = next((value for value in values if not self.has_form(value)), None)
            raise InputError(
                f"The observation {odd!r:.80} hasn't the shape of its observation_space, {self.space!s:.200}, or "
                f"isn't numbers. Return an array of shape {self.shape}, or change the space."
            )
        if self._whole_numbers and batch.dtype != self.space.dtype:
            return self._whole_numbers.fitted(batch)
        return batch

    def as_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        """Make a batch of one observation, or of a batch of them. Also tells whether it was a single one."""
        may_be_batch = np.iterable(observation) and not self.has_form(observation)
        if may_be_batch:
            if not len(observation):
                return np.empty((0, *self.shape), self.dtype), False
            if self.has_form(observation[0]):
                return self.stack(observation), False
        # What is neither is taken for one observation, and `stack` says what is wrong with it.
        return self.stack([observation]), True

    def placeholder(self, name: str, time: tuple[int, ...] = ()) -> Tensors:
        """The input for a batch, `[batch, *time, ...]`."""
        return tf.placeholder(self.dtype, [None, *time, *self.shape], name)

    @abstractmethod
    def as_floats(self, observation: Tensors) -> Tensors:
        """A batch as floats, which is what a user's network gets."""

    def features(self, layer: Layer, floats: Tensors, activation: Activation = tf.nn.relu) -> tf.Tensor:
        """Turn the result of `as_floats` into `[batch, features]`, by any layers that come before the dense ones."""
        return flattenallbut0(floats)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Those numbers of a batch that the space doesn't allow."""
        return values[:0]

    def blank_choices(self, values: np.ndarray) -> list[tuple[int, int]]:
        """The position and the value of each choice in a batch that is outside the space, and so has no one-hot."""
        return []

    def share_reached(self, values: np.ndarray) -> float:
        """The batch's largest value as a share of the space's range, if it is scaled by that range. Otherwise 1."""
        return 1.0

    def has_form(self, value: Any) -> bool:
        """Whether this is one observation by its shape, whatever its values."""
        array = _numbers(value)
        return array is not None and array.shape == self.shape


@singledispatch
def observations_of(space: gym.Space, options: ImageOptions = DEFAULT_OPTIONS) -> Observations:
    """Make the `Observations` for a space. Each kind of space registers its class here."""
    kinds = ", ".join(sorted(kind.__name__ for kind in observations_of.registry if kind is not object))
    wrapper = "a gymnasium.ObservationWrapper of your own that turns it into a Box of a fixed size"
    if isinstance(space, gym.spaces.Text | gym.spaces.OneOf):
        wrapper = "FlattenObservation"
    raise UnsupportedSpaceError(
        f"The observation space {space!s:.200} isn't supported; these are: {kinds}. Add to env.wrappers {wrapper}."
    )


def feeds(placeholders: Tensors, value: Any) -> dict[tf.Tensor, Any]:
    """The feed dict that gives a batch to the result of `placeholder`."""
    if hasattr(placeholders, "make_feed_dict"):
        return placeholders.make_feed_dict(value)
    return {placeholders: value}


def warn_of_outside(observations: Observations, batch: np.ndarray, source: str) -> None:
    """Warn, once for each leaf, of values outside its space.

    Environments often stray a little. Such a number is passed on as it is, and such a choice gets a one-hot of zeros.
    """
    values = fields(batch)
    for key, leaf in observations.leaves.items():
        if not leaf.was_outside and (found := leaf.outside(values[key])).size:
            leaf.was_outside = True
            warnings.warn(
                f"{source} an observation{key and f' whose {key} is'} outside its space, {leaf.space!s:.200}, "
                f"with the value {found.flat[0]!s}. If the environment is yours, declare its real bounds.",
                stacklevel=3,
            )


def refuse_blank_choices(observations: Observations, batch: np.ndarray) -> None:
    """Refuse observations to act on that differ only outside their space, as the network would see no difference."""
    values = fields(batch)
    for key, leaf in observations.leaves.items():
        for position, value in leaf.blank_choices(values[key]):
            first = leaf.first_blanks.setdefault(position, value)
            if value != first:
                raise InputError(
                    f"The {key or 'observation'} takes the values {first} and {value}, which its space, "
                    f"{leaf.space!s:.200}, doesn't have. The policy can't tell them apart. Declare all of its values."
                )


def fields(batch: Any) -> dict[str, Any]:
    """The leaves of a structured array (as views) or of nested tensors, by their paths. Any other is the leaf ''."""
    names: Collection[Any] = ()
    if isinstance(batch, (np.ndarray, np.void)):
        names = batch.dtype.names or ()
    elif isinstance(batch, Mapping):
        names = batch.keys()
    elif isinstance(batch, tuple):
        names = range(len(batch))
    if not names:
        return {"": batch}
    return by_path({str(name): fields(batch[name]) for name in names})


def with_leaves(batch: Any, change: Callable[[str, Any], Any]) -> Any:
    """A tensor or `Fields`, with `change(path, leaf)` in place of each of its `fields`."""
    paths = iter(fields(batch))

    def changed(part: Any) -> Any:
        if isinstance(part, Fields):
            return Fields({name: changed(inner) for name, inner in part.items()})
        return change(next(paths), part)

    return changed(batch)


def with_types(dtype: np.dtype, types: Mapping[str, np.dtype]) -> np.dtype:
    """The type of a batch, with other `types` for the leaves at those paths."""
    leaves = as_fields(np.empty(0, dtype))
    changed = with_leaves(leaves, lambda path, leaf: leaf.astype(types.get(path, leaf.dtype)))
    return packed_fields(changed, 1).dtype


def _numbers(value: Any) -> np.ndarray | None:
    """The value as a new array, or None if it isn't one of numbers."""
    try:
        array = np.array(value)
        if array.dtype.kind == "O":
            # A row of a pandas table holds its numbers as objects.
            array = np.array(array.tolist())
    except ValueError:
        return None
    if array.dtype.kind not in "biuf":
        return None
    return array


def by_path(parts: Mapping[str, Mapping[str, Leaf]]) -> dict[str, Leaf]:
    """Join the leaves of several parts, in their order, each under a path that starts with its part's name."""
    found: dict[str, Leaf] = {}
    for name, leaves in parts.items():
        for inner, leaf in leaves.items():
            path = f"{name}/{inner}" if inner else name
            # A key may have a slash in it, and so spell the path of another leaf.
            while path in found:
                path += "'"
            found[path] = leaf
    return found

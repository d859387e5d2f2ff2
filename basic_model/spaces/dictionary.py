"""Dict: other spaces, by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict

from basic_model.layer import Layer
from basic_model.spaces.observations import Observations, Reading, Tensors, by_path, observations_of
from basic_model.support.errors import InputError


class DictInput(dict[str, Tensors]):
    """The placeholders of a Dict observation. A function takes it as one input."""

    def make_feed_dict(self, value: Any) -> dict[tf.Tensor, Any]:
        return {tensor: item for key, part in self.items() for tensor, item in feeds(part, value[key]).items()}


def feeds(placeholders: Tensors, value: Any) -> dict[tf.Tensor, Any]:
    return placeholders.make_feed_dict(value) if isinstance(placeholders, DictInput) else {placeholders: value}


@observations_of.register(Dict)
class DictObservations(Observations):
    """Each part has its own way to features, which are then joined."""

    def __init__(self, space: Dict, reading: Reading) -> None:
        if not space.spaces or not all(key and isinstance(key, str) for key in space):
            raise InputError(
                f"The observation space {space!s:.200} isn't supported. A Dict needs parts, named by text."
            )
        self._parts = {key: observations_of(part, reading) for key, part in space.items()}
        for key, part in self._parts.items():
            if key.endswith("mask") and isinstance(box := part.space, Box):  # often declared as floats
                part.is_flags = bool((box.low == 0).all() and (box.high == 1).all())
        super().__init__(space, (), np.dtype([(key, part.dtype, part.shape) for key, part in self._parts.items()]))

    @property
    def leaves(self) -> dict[str, Observations]:
        return by_path({key: part.leaves for key, part in self._parts.items()})

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        stacks = {key: part.stack([self._part(value, key) for value in values]) for key, part in self._parts.items()}
        return self._joined(stacks, declared_types=True)

    def as_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        found = {key: part.as_batch(self._part(observation, key)) for key, part in self._parts.items()}
        if len({(len(batch), is_single) for batch, is_single in found.values()}) > 1:
            sizes = {key: "one" if is_single else len(batch) for key, (batch, is_single) in found.items()}
            raise InputError(f"The parts of a batch of observations must be equally many, but they are {sizes}.")
        batches = {key: batch for key, (batch, _) in found.items()}
        return self._joined(batches, declared_types=False), next(iter(found.values()))[1]

    def placeholder(self, name: str) -> DictInput:
        return DictInput({key: part.placeholder(name) for key, part in self._parts.items()})

    def as_floats(self, observation: Tensors) -> Tensors:
        if not isinstance(observation, Mapping):  # the caller has joined the parts
            return observation
        return {key: part.as_floats(observation[key]) for key, part in self._parts.items()}

    def features(self, layer: Layer, floats: Tensors) -> tf.Tensor:
        if not isinstance(floats, Mapping):
            return super().features(layer, floats)
        return tf.concat([part.features(layer, floats[key]) for key, part in self._parts.items()], 1)

    def _part(self, observation: Any, key: str) -> Any:
        try:
            return observation[key]
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(
                f"The observation {observation!r:.80} hasn't the shape of its observation_space: it lacks {key!r}."
            ) from None

    def _joined(self, batches: Mapping[str, np.ndarray], declared_types: bool) -> np.ndarray:
        types = {key: (declared_types and self._parts[key].space.dtype) or item.dtype for key, item in batches.items()}
        layout = [(key, types[key], part.shape) for key, part in self._parts.items()]
        joined = np.empty(len(next(iter(batches.values()))), layout)
        for key, batch in batches.items():
            joined[key] = batch
        return joined

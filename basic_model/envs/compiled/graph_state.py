"""The state of a `GraphEnv`: a nest as `tf.nest` knows it, which may also hold dataclasses and None."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf


def plain(state: Any) -> Any:
    """The state with a dict in place of each dataclass."""
    return tf.nest.map_structure(lambda part: plain(_fields(part)) if dataclasses.is_dataclass(part) else part, state)


def leaves(state: Any) -> list[Any]:
    """Its parts, with those of a dict in the order of their keys, however the dict was written."""
    return [part for part in tf.nest.flatten(plain(state)) if part is not None]


def state_like(state: Any, tensors: Iterable[tf.Tensor]) -> Any:
    """A new state of the same classes, from tensors in the order of its `leaves`."""
    remaining = iter(tensors)

    def remade(part: Any) -> Any:
        if not dataclasses.is_dataclass(part):
            return None if part is None else next(remaining)
        made = copy.copy(part)
        for name, value in state_like(_fields(part), remaining).items():
            # It may be frozen.
            object.__setattr__(made, name, value)
        return made

    return tf.nest.map_structure(remade, state)


def _fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}

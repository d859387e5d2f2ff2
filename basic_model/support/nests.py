"""Members of Dict and Tuple spaces, which a batch holds as the fields of a structured array."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np


class Fields(dict[str, Any]):
    """What a structured array is in a graph: a tensor, or more `Fields`, under each of its names."""


def field_names(value: Any) -> tuple[str, ...]:
    """The names of the fields of a structured array, of `Rows` of one, or of `Fields`. Anything else has none."""
    value = getattr(value, "source", value)
    if isinstance(value, Fields):
        return tuple(value)
    return getattr(getattr(value, "dtype", None), "names", None) or ()


def parts_of(space: gym.Space) -> dict[Any, gym.Space]:
    """The spaces that a Dict or a Tuple holds, by key or position. In a batch, a part's field is `str(key)`."""
    if isinstance(space, gym.spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, gym.spaces.Tuple) else {}


def leaves_of(nest: Any) -> Iterator[Any]:
    """All that lies within mappings, lists, tuples and structured arrays, in its own order."""
    if isinstance(nest, Mapping):
        nest = list(nest.values())
    elif isinstance(nest, np.ndarray | np.void) and nest.dtype.names:
        nest = [nest[name] for name in nest.dtype.names]
    if not isinstance(nest, list | tuple):
        yield nest
        return
    for part in nest:
        yield from leaves_of(part)


def unpacked(space: gym.Space, value: Any) -> Any:
    """A structured array, or one row of it, as dicts and tuples of copies. Any other value stays as it is."""
    if not isinstance(value, np.ndarray | np.void) or not value.dtype.names:
        return value
    parts = {key: unpacked(part, value[str(key)].copy()) for key, part in parts_of(space).items()}
    return parts if isinstance(space, gym.spaces.Dict) else tuple(parts.values())


def packed(parts: dict[str, np.ndarray], axes: int = 1) -> np.ndarray:
    """Join arrays whose first `axes` agree into one structured array, with a field for each."""
    layout = [(name, part.dtype, part.shape[axes:]) for name, part in parts.items()]
    result = np.empty(next(iter(parts.values())).shape[:axes], layout)
    for name, part in parts.items():
        result[name] = part
    return result


def as_fields(array: np.ndarray) -> Any:
    """A structured array as `Fields` of views. Any other stays as it is."""
    return Fields({name: as_fields(array[name]) for name in array.dtype.names}) if array.dtype.names else array


def packed_fields(value: Any, axes: int) -> np.ndarray:
    """The reverse of `as_fields`."""
    if not isinstance(value, Fields):
        return value
    return packed({name: packed_fields(part, axes) for name, part in value.items()}, axes)

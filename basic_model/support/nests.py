"""Members of Dict and Tuple spaces, which a batch holds as the fields of a structured array."""

from typing import Any

import gymnasium as gym
import numpy as np


def parts_of(space: gym.Space) -> dict[Any, gym.Space]:
    """The spaces that it holds, by key or position. A part's field is named by the text of that."""
    if isinstance(space, gym.spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, gym.spaces.Tuple) else {}


def unpacked(space: gym.Space, value: Any) -> Any:
    """A structured array, or one row of it, as dicts and tuples of copies. Any other value stays as it is."""
    if not isinstance(value, np.ndarray | np.void) or not value.dtype.names:
        return value
    parts = {key: unpacked(part, value[str(key)].copy()) for key, part in parts_of(space).items()}
    return parts if isinstance(space, gym.spaces.Dict) else tuple(parts.values())


def packed(parts: dict[str, np.ndarray]) -> np.ndarray:
    """Equally long arrays as the fields of one."""
    layout = [(name, part.dtype, part.shape[1:]) for name, part in parts.items()]
    result = np.empty(len(next(iter(parts.values()))), layout)
    for name, part in parts.items():
        result[name] = part
    return result

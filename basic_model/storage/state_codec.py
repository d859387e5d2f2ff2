"""State as JSON and arrays, so that loading it never runs code."""

import base64
import functools
import math
from collections import deque, namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from basic_model.support.errors import InputError

_MAX_INLINE_BYTES = 256  # an archive member for each of many tiny arrays would be slow
_ARRAY_KINDS = "biufcSUV"


def encode(value: Any, arrays: dict[str, np.ndarray], path: str = "state") -> Any:
    """`value` as JSON data, in which every object is a tagged value. Larger arrays are added to `arrays`."""

    def items(values: Any) -> list[Any]:
        return [encode(item, arrays, f"{path}[{index}]") for index, item in enumerate(values)]

    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject and value.dtype.kind in _ARRAY_KINDS:
        return _encode_array(value, arrays)
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, list):
        return items(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"namedtuple": items(value), "name": type(value).__name__, "fields": list(value._fields)}
    if isinstance(value, deque):
        return {"deque": items(value), "maxlen": value.maxlen}
    if isinstance(value, tuple | set | frozenset):
        return {"tuple" if isinstance(value, tuple) else type(value).__name__: items(value)}
    if isinstance(value, dict):
        return {"dict": [[encode(key, arrays, path), encode(value[key], arrays, f"{path}.{key}")] for key in value]}
    raise InputError(
        f"{path} can't be saved: it is a {type(value).__name__}. State may hold numbers, text, numeric arrays, "
        "random generators, Stateful objects, and lists, tuples, deques, sets and dicts of these."
    )


def decode(data: Any, array: Callable[[str], np.ndarray | None]) -> Any:
    """The inverse of `encode`. `array` looks up an array by its name."""
    if isinstance(data, list):
        return [decode(item, array) for item in data]
    match data:
        case {"array": name}:
            return array(name)
        case {"inline": content, "dtype": dtype, "shape": shape}:
            values = np.ndarray(shape or (), dtype, base64.b64decode(content)).copy()
            return values[()] if shape is None else values
        case {"float": text}:
            return float(text)
        case {"bytes": content}:
            return base64.b64decode(content)
        case {"namedtuple": values, "name": name, "fields": fields}:
            return _namedtuple(name, tuple(fields))(*decode(values, array))
        case {"deque": values, "maxlen": maxlen}:
            return deque(decode(values, array), maxlen)
        case {"tuple": values}:
            return tuple(decode(values, array))
        case {"set": values}:
            return set(decode(values, array))
        case {"frozenset": values}:
            return frozenset(decode(values, array))
        case {"dict": pairs}:
            return dict(decode(pairs, array))
    return data


def _encode_array(value: np.ndarray | np.generic, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    array = np.asarray(value)
    if not array.dtype.names and (isinstance(value, np.generic) or array.nbytes <= _MAX_INLINE_BYTES):
        shape = None if isinstance(value, np.generic) else list(array.shape)
        return {"inline": base64.b64encode(array.tobytes()).decode(), "dtype": array.dtype.str, "shape": shape}
    name = str(len(arrays))
    arrays[name] = array
    return {"array": name}


@functools.lru_cache(maxsize=256)
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    """A look-alike of the user's type; importing theirs would run code named by the file."""
    return namedtuple(name, fields, rename=True)

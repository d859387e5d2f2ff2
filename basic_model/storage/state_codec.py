"""State as JSON and arrays, so that loading it never runs code. `docs/checkpoints.md` describes the tags."""

import base64
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from basic_model.storage import dtypes
from basic_model.support import containers
from basic_model.support.containers import UntypedDict
from basic_model.support.errors import InputError
from basic_model.support.object_state import Blueprint, ObjectState

MAX_DEPTH = 100  # of containers within containers; reading and restoring much more would exhaust Python's stack
_MAX_INLINE_BYTES = 256  # an archive member for each of many tiny arrays would be slow
_MAX_DECIMAL_BITS = 2048  # Python may refuse to convert a longer int to or from decimal digits
_ARRAY_CLASSES: dict[str, type] = {"recarray": np.recarray, "matrix": np.matrix}
_FACTORIES = {
    cls.__name__: cls
    for cls in (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict, deque, Counter, OrderedDict)
}
_TAGGED = (list, tuple, set, frozenset, deque, dict, OrderedDict, defaultdict, Counter)


def encode(value: Any, arrays: dict[str, np.ndarray] | None, path: str = "state") -> Any:
    """`value` as JSON data, in which every object is a tagged value. Larger arrays are added to `arrays`, if given."""
    return _Encoder(arrays).encode(value, path, 0)


def decode(data: Any, array: Callable[[str], Any]) -> Any:
    """The inverse of `encode`. `array` looks up an array by its name."""
    return _Decoder(array).decode(data)


class _Encoder:
    def __init__(self, arrays: dict[str, np.ndarray] | None) -> None:
        self._arrays = arrays

    def encode(self, value: Any, path: str, depth: int) -> Any:
        if value is None or type(value) in (bool, str):
            return value
        if type(value) is int:
            return value if value.bit_length() <= _MAX_DECIMAL_BITS else {"int": hex(value)}
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if depth > MAX_DEPTH:
            raise InputError(f"{path:.200} can't be saved: it holds itself, or is nested over {MAX_DEPTH} deep.")
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value, path, depth)
        if type(value) is complex:
            return {"complex": self._items([value.real, value.imag], path, depth)}
        if isinstance(value, bytes | bytearray):
            return {"bytes" if isinstance(value, bytes) else "bytearray": _as_text(value)}
        if isinstance(value, ObjectState):
            blueprint = self.encode(vars(value.blueprint), path, depth + 1)
            return {"object": self._pairs(value, path, depth), "blueprint": blueprint}
        if isinstance(value, _TAGGED):
            return self._container(value, path, depth)
        raise _refusal(path, f"a {type(value).__name__}")

    def _container(self, value: Any, path: str, depth: int) -> Any:
        cls = type(value)
        if hasattr(cls, "_fields"):
            names = {"name": cls.__name__, "fields": list(value._fields), "class": [cls.__module__, cls.__qualname__]}
            return {"namedtuple": self._items(value, path, depth), **names}
        if cls in _TAGGED and not containers.has_attributes(value):
            return self._built_in(value, path, depth)
        if isinstance(value, dict) and (cls is UntypedDict or containers.has_attributes(value)):
            return {"untyped": self._pairs(value, path, depth)}
        if containers.has_attributes(value):
            return self._built_in(value, path, depth)
        return {"subclass": [cls.__module__, cls.__qualname__], "of": self._built_in(value, path, depth)}

    def _built_in(self, value: Any, path: str, depth: int) -> Any:
        base = Counter if isinstance(value, Counter) else containers.base_of(value)
        if base is list:
            return self._items(value, path, depth)
        if base is deque:
            return {"deque": self._items(value, path, depth), "maxlen": value.maxlen}
        if base is defaultdict:
            return {"defaultdict": self._pairs(value, path, depth), "factory": _factory_name(value.default_factory)}
        if isinstance(value, dict):
            return {base.__name__: self._pairs(value, path, depth)}
        return {base.__name__: self._items(value, path, depth)}

    def _items(self, values: Iterable[Any], path: str, depth: int) -> list[Any]:
        return [self.encode(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(values)]

    def _pairs(self, values: dict[Any, Any], path: str, depth: int) -> list[Any]:
        pairs = []
        for key, item in values.items():
            step = key if isinstance(key, str) else "[key]"
            pairs.append([self.encode(key, path, depth + 1), self.encode(item, f"{path}.{step}", depth + 1)])
        return pairs

    def _array(self, value: np.ndarray | np.generic, path: str, depth: int) -> dict[str, Any]:
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": self._items([value.data, value.mask, value.fill_value], path, depth)}
        if type(value) in _ARRAY_CLASSES.values():
            return {"view": self._array(np.asarray(value), path, depth), "as": type(value).__name__}
        if value.dtype.kind == "O":
            return {"objects": self._items(value.flat, path, depth), "shape": list(value.shape)}
        if value.dtype.hasobject:
            raise _refusal(path, f"an array of {value.dtype!s:.60}")
        array = np.asarray(value)
        is_scalar = isinstance(value, np.generic)
        layout = {"dtype": dtypes.described(array.dtype), "shape": None if is_scalar else list(array.shape)}
        if self._arrays is None or is_scalar or array.nbytes <= _MAX_INLINE_BYTES:
            return {"inline": _as_text(array.tobytes()), **layout}
        name = str(len(self._arrays))
        if dtypes.is_plain(array.dtype):
            self._arrays[name] = value if isinstance(value, np.ndarray) else array  # a subclass may mark it as bulk
            return {"array": name}
        self._arrays[name] = np.frombuffer(array.tobytes(), np.uint8)
        return {"raw": name, **layout}


class _Decoder:
    def __init__(self, array: Callable[[str], Any]) -> None:
        self._array = array
        self._classes: dict[tuple[Any, ...], type | None] = {}

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        match data:
            case {"int": text}:
                return int(text, 16)
            case {"float": text}:
                return float(text)
            case {"complex": parts}:
                return complex(*self.decode(parts))
            case {"bytes": content}:
                return base64.b64decode(content)
            case {"bytearray": content}:
                return bytearray(base64.b64decode(content))
            case {"array": _} | {"inline": _} | {"raw": _} | {"objects": _} | {"masked": _} | {"view": _}:
                return self._decode_array(data)
        return self._decode_container(data)

    def _decode_array(self, data: dict[str, Any]) -> Any:
        match data:
            case {"inline": content, "dtype": dtype, "shape": shape}:
                buffer = bytearray(base64.b64decode(content))
                array: np.ndarray = np.ndarray(shape or (), dtypes.dtype_from(dtype), buffer)
                return array[()] if shape is None else array
            case {"raw": name, "dtype": dtype, "shape": shape}:
                return np.ndarray(shape, dtypes.dtype_from(dtype), self._array(name))
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"masked": parts}:
                values, mask, fill_value = self.decode(parts)
                return np.ma.MaskedArray(values, mask, fill_value=fill_value)
            case {"view": values, "as": name}:
                return self.decode(values).view(_ARRAY_CLASSES[name])
        return self._array(data["array"])

    def _decode_container(self, data: dict[str, Any]) -> Any:
        match data:
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"tuple": values}:
                return tuple(self.decode(values))
            case {"namedtuple": values, "name": name, "fields": fields}:
                module, qualified_name = data.get("class", ("", name))
                cls = self._loaded_class(tuple, module, qualified_name, tuple(fields))
                return tuple.__new__(cls or containers.look_alike(name, tuple(fields)), self.decode(values))
            case {"deque": values, "maxlen": maxlen}:
                return deque(self.decode(values), maxlen)
            case {"set": values}:
                return set(self.decode(values))
            case {"frozenset": values}:
                return frozenset(self.decode(values))
            case {"OrderedDict": pairs}:
                return OrderedDict(self.decode(pairs))
            case {"Counter": pairs}:
                return Counter(dict(self.decode(pairs)))
            case {"defaultdict": pairs, "factory": name}:
                factory = None if name is None else _FACTORIES.get(name, containers.lost_default)
                return defaultdict(factory, self.decode(pairs))
            case {"untyped": pairs}:
                return UntypedDict(self.decode(pairs))
            case {"object": pairs, "blueprint": blueprint}:
                return ObjectState.of(dict(self.decode(pairs)), Blueprint(**self.decode(blueprint)))
            case {"subclass": [module, name], "of": content}:
                return self._as_subclass(self.decode(content), module, name)
        raise ValueError(f"its state has the unknown tag {next(iter(data), None)!r}")

    def _as_subclass(self, value: Any, module: str, name: str) -> Any:
        if cls := self._loaded_class(type(value), module, name, None):
            return containers.built_as(cls, value, dict(containers.items_of(value)))
        return UntypedDict(value) if type(value) is dict else value

    def _loaded_class(self, base: type, module: str, name: str, fields: tuple[str, ...] | None) -> type | None:
        key = base, module, name, fields
        if key not in self._classes:
            self._classes[key] = containers.loaded_subclass(base, module, name, lambda cls: _fits(cls, fields))
        return self._classes[key]


def _fits(cls: type, fields: tuple[str, ...] | None) -> bool:
    """A class with slots can be filled only by its own code, which a file must not start."""
    return getattr(cls, "_fields", None) == fields and not getattr(cls, "__slots__", None)


def _factory_name(factory: Any) -> str | None:
    """Only a built-in type has a name here, as calling what a file names would run code."""
    if factory is None:
        return None
    return next((name for name, cls in _FACTORIES.items() if cls is factory), "function")


def _as_text(content: bytes | bytearray) -> str:
    return base64.b64encode(content).decode()


def _refusal(path: str, what: str) -> InputError:
    return InputError(
        f"{path} can't be saved: it is {what}. State may hold numbers, text, arrays, random generators, "
        "Stateful objects, and lists, tuples, deques, sets and dicts of these."
    )

"""Nests of arrays or tensors, in tuples, lists, dicts and dataclasses. None is an empty nest.

`tf.nest` doesn't look into dataclasses, has no structure that can be a key, and takes as long to pack as a small call.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from basic_model.support.nests import as_fields

Nest: TypeAlias = Any


class Structure(NamedTuple):
    """A nest without its leaves. The `kind` of a leaf is None."""

    kind: Any = None
    keys: tuple[Hashable, ...] = ()
    parts: tuple["Structure", ...] = ()


_LEAF = Structure()


def flatten(nest: Nest) -> tuple[list[Any], Structure]:
    """The leaves and the structure. A structured array counts as the `Fields` of its columns."""
    found: list[Any] = []
    return found, _gather(nest, found)


def unflatten(structure: Structure, values: Iterable[Any]) -> Nest:
    return _build(structure, iter(values))


def leaves(nest: Nest) -> list[Any]:
    return flatten(nest)[0]


def map_leaves(function: Callable[[Any], Any], nest: Nest) -> Nest:
    values, structure = flatten(nest)
    return unflatten(structure, map(function, values))


def leaves_like(structure: Structure, nest: Nest) -> list[Any]:
    """The leaves of `nest` in the order of `structure`, though its dicts may list their keys in another.

    Raises:
        ValueError: It has another structure.
    """
    parts = _parts_of(nest)
    if parts is None and structure.kind is None:
        return [nest]
    if parts is None or structure.kind is None or set(parts) != set(structure.keys):
        expected = "a tensor" if structure.kind is None else f"a {structure.kind.__name__} of {list(structure.keys)}"
        raise ValueError(f"expected {expected}, but got {nest!r:.200}")
    pairs = zip(structure.keys, structure.parts, strict=True)
    return [leaf for key, part in pairs for leaf in leaves_like(part, parts[key])]


def _parts_of(nest: Nest) -> dict[Hashable, Nest] | None:
    """The parts of a nest, by key or position. None for a leaf."""
    if nest is None:
        return {}
    if isinstance(nest, dict):
        return nest
    if isinstance(nest, tuple | list):
        return dict(enumerate(nest))
    if is_dataclass(nest):
        return {field.name: getattr(nest, field.name) for field in fields(nest)}
    return None


def _gather(nest: Nest, found: list[Any]) -> Structure:
    if isinstance(nest, np.ndarray):
        nest = as_fields(nest)
    parts = None if type(nest) is np.ndarray else _parts_of(nest)
    if parts is None:
        found.append(nest)
        return _LEAF
    return Structure(type(nest), tuple(parts), tuple([_gather(part, found) for part in parts.values()]))


def _build(structure: Structure, values: Iterator[Any]) -> Nest:
    kind, keys, structures = structure
    if kind is None:
        return next(values)
    if kind is type(None):
        return None
    parts = [_build(part, values) for part in structures]
    if issubclass(kind, dict):
        return kind(zip(keys, parts, strict=True))
    if hasattr(kind, "_make"):
        return kind(*parts)
    if issubclass(kind, tuple | list):
        return kind(parts)
    # A dataclass. Its constructor may check or convert arrays, which tensors wouldn't survive.
    instance = object.__new__(kind)
    for name, part in zip(keys, parts, strict=True):
        object.__setattr__(instance, str(name), part)
    return instance

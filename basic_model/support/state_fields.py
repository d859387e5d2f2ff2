"""Which attributes of a Stateful object are its state."""

import functools
import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from basic_model.support.containers import CONTAINERS, SEQUENCES, items_of
from basic_model.support.generators import RandomGenerator
from basic_model.support.own_code import is_ours

KEYS = "_stored_keys"  # of a class: the keys of the fields that it declares, by attribute
INSTANCE_FIELDS = "_instance_state_fields"  # of an object: the fields that its constructor named
_LEAF_TYPES = (type(None), bool, int, float, complex, str, bytes, bytearray)
_UNSET = object()

# The ids of the objects whose snapshots are being taken, the outermost first.
_holders: ContextVar[tuple[int, ...]] = ContextVar("holders", default=())


class HasFields:
    """The base of `Stateful`, by which the code that `Stateful` is built on knows such objects."""

    if TYPE_CHECKING:

        @property
        def stateful_fields_names(self) -> tuple[str, ...]: ...
        def get_state(self) -> dict[str, Any]: ...
        def set_state(self, state: Mapping[str, Any]) -> Self: ...
        def clear_state(self) -> None: ...


@contextmanager
def holding(target: HasFields) -> Iterator[None]:
    """While its snapshot is taken, so that a child's reference back to it isn't followed."""
    outer = _holders.set((*_holders.get(), id(target)))
    try:
        yield
    finally:
        _holders.reset(outer)


def declared_keys(class_: type) -> dict[str, str]:
    """By attribute. The class that declared one first names its key."""
    keys: dict[str, str] = {}
    for base in reversed(class_.__mro__):
        keys |= {name: key for name, key in vars(base).get(KEYS, {}).items() if name not in keys}
    return keys


def declared_attributes(target: HasFields) -> dict[str, str]:
    """By key."""
    keys = declared_keys(type(target))
    return {keys.get(name, name): name for name in target.stateful_fields_names}


def saved_attributes(target: HasFields) -> dict[str, str]:
    """By key: the declared fields, and the annotated attributes that hold data."""
    declared, annotated = declared_attributes(target), undeclared_values(target)
    return declared | {name: name for name, value in annotated.items() if is_data(value)}


def warn_of_unsavable(target: HasFields) -> None:
    """An annotated container looks like state. It is none if it holds parts of a graph, functions or its own holder."""
    for name, value in undeclared_values(target).items():
        if not isinstance(value, CONTAINERS) or is_data(value):
            continue
        leaves = [item for _, item in walk(value, "", set(_holders.get())) if not isinstance(item, CONTAINERS)]
        strangers = [item for item in leaves if not (is_data(item) or callable(item) or hasattr(item, "graph"))]
        if strangers:
            warnings.warn(
                f"{type(target).__name__}.{name} holds a {type(strangers[0]).__name__}, so it isn't saved. If it is "
                "state, keep that in a Stateful class or a namedtuple. If not, annotate it as a ClassVar.",
                stacklevel=1,
            )


def restored_attributes(target: HasFields, state: Mapping[str, Any]) -> dict[str, str]:
    """By key: the declared fields, and those annotated attributes that `state` has."""
    annotated = undeclared_values(target)
    takers = [name for name, value in annotated.items() if name in state and (value is _UNSET or is_data(value))]
    return declared_attributes(target) | {name: name for name in takers}


def undeclared_values(target: HasFields) -> dict[str, Any]:
    """The attributes that the user's classes annotate without the decorator. No property is evaluated."""
    class_: type = type(target)
    names = [name for name in _annotated_by_users(class_) if name not in target.stateful_fields_names]
    return {name: inspect.getattr_static(target, name, _UNSET) for name in names}


def annotated_names(class_: type) -> tuple[str, ...]:
    return tuple(name for name, kind in inspect.get_annotations(class_).items() if "ClassVar" not in str(kind))


def has_own(class_: type, method: str) -> bool:
    """Whether it overrides that method of Stateful."""
    return sum(method in vars(base) for base in class_.__mro__) > 1


def is_data(value: Any) -> bool:
    """Whether a checkpoint can hold it. A reference back to an object that holds this one is no data."""
    if isinstance(value, HasFields):
        return id(value) not in _holders.get()
    if isinstance(value, dict):
        return all(map(is_data, value.items()))
    if isinstance(value, (*SEQUENCES, set, frozenset)):
        return all(map(is_data, value))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return is_data(value.tolist())
    return type(value) in _LEAF_TYPES or isinstance(value, np.ndarray | np.generic | RandomGenerator)


def restores_in_place(value: Any) -> bool:
    if isinstance(value, CONTAINERS):
        return any(restores_in_place(item) for _, item in items_of(value))
    return isinstance(value, HasFields | RandomGenerator)


def walk(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """`value` and all that is within it, each with its path."""
    if isinstance(value, (HasFields, *CONTAINERS)):
        if id(value) in seen and not isinstance(value, tuple):
            return
        seen.add(id(value))
    yield path, value
    if isinstance(value, HasFields):
        for name in saved_attributes(value).values():
            yield from walk(getattr(value, name, None), f"{path}.{name}", seen)
    elif isinstance(value, CONTAINERS):
        for key, item in items_of(value):
            if type(item) not in _LEAF_TYPES:
                yield from walk(item, f"{path}[{key!r}]", seen)


@functools.lru_cache(maxsize=256)
def _annotated_by_users(class_: type) -> tuple[str, ...]:
    bases = [base for base in reversed(class_.__mro__) if issubclass(base, HasFields) and not is_ours(base)]
    return tuple(name for base in bases if KEYS not in vars(base) for name in annotated_names(base))

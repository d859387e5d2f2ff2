"""What a class declares about its attributes: which are always state, and which never are."""

import fnmatch
import functools
import inspect
from collections.abc import Mapping
from typing import Any, Self

# Attributes of a class: the keys of the fields that it declares, by attribute; and patterns of names that are no state.
KEYS = "_stored_keys"
UNSAVED = "_unsaved_attributes"
# Attributes of an object: the fields that its constructor named; and its `Baseline`, if it is tracked.
INSTANCE_FIELDS = "_instance_state_fields"
BASELINE = "_state_baseline"


class HasState:
    """The base of `Stateful`, by which the code that `Stateful` is built on knows such objects."""

    @property
    def stateful_fields_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def get_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def set_state(self, state: Mapping[str, Any]) -> Self:
        raise NotImplementedError


def declared_keys(class_: type) -> dict[str, str]:
    """The key of each field, by attribute. The class that declared a field first names its key."""
    keys: dict[str, str] = {}
    for base in reversed(class_.__mro__):
        for name, key in vars(base).get(KEYS, {}).items():
            keys.setdefault(name, key)
    return keys


def fields_of(target: object) -> dict[str, str]:
    """The attribute of each declared field, by key."""
    if not isinstance(target, HasState):
        return {}
    keys = declared_keys(type(target))
    return {keys.get(name, name): name for name in target.stateful_fields_names}


def annotated_names(class_: type, *, class_variables: bool) -> list[str]:
    """The attributes that this class itself annotates: either those that are a `ClassVar`, or the others."""
    annotations = inspect.get_annotations(class_)
    return [name for name, kind in annotations.items() if ("ClassVar" in str(kind)) == class_variables]


@functools.lru_cache(maxsize=8192)
def is_unsaved(class_: type, attribute: str) -> bool:
    """Whether the class or one of its bases keeps this attribute out of snapshots."""
    patterns = [BASELINE]
    for base in class_.__mro__:
        patterns += [*vars(base).get(UNSAVED, ()), *annotated_names(base, class_variables=True)]
    return any(fnmatch.fnmatchcase(attribute, pattern) for pattern in patterns)


def overrides(target: HasState, method: str) -> bool:
    """Whether its class has its own `get_state` or `set_state`, besides those of `HasState` and `Stateful`."""
    return sum(method in vars(base) for base in type(target).__mro__) > 2


def is_tracked(value: object) -> bool:
    """Whether it has a baseline of its own, and so is no part of another object's attributes."""
    return BASELINE in getattr(value, "__dict__", ())


def saves_itself(target: HasState) -> bool:
    """Whether only its own `get_state` and `set_state` know what its state is."""
    return overrides(target, "get_state") or overrides(target, "set_state") or is_tracked(target)

"""Reading, comparing and writing what a container or a plain object holds. None of its class's own code runs."""

import copy
import pickle
import types
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.state.fields import fields_of, is_tracked, is_unsaved
from basic_model.support.state.kinds import Kind, is_framework_object, kind_of_class
from basic_model.support.state.records import Record, cached_by_class

Items = list[Any] | dict[Any, Any] | None

CONTAINERS = (dict, list, tuple, deque)
# The containers that a snapshot holds as they are. A subclass comes before its base.
_BUILT_IN: tuple[type, ...] = (OrderedDict, defaultdict, Counter, dict, deque, list, set, tuple, frozenset)
# Only these factories of a defaultdict are saved, as calling whatever a file names would run code.
FACTORIES = {class_.__name__: class_ for class_ in (bool, int, float, complex, str, bytes, *_BUILT_IN)}


def lost_factory() -> NoReturn:
    """Stands for the factory of a defaultdict that neither the snapshot nor the constructor has."""
    raise InputError(
        "This defaultdict was restored without its factory, as a checkpoint holds no code. "
        "Make the defaultdict in the constructor, or set its default_factory afterwards."
    )


def attributes_of(value: object) -> dict[str, Any]:
    """The attributes in an object's `__dict__` and slots, but for those that its class keeps out of snapshots."""
    class_: type = type(value)
    own = getattr(value, "__dict__", {})
    # A dict may be its own `__dict__`, and then has only items.
    found = {} if own is value else dict(own)
    for name, slot in _slots(class_).items():
        with suppress(AttributeError):
            found[name] = slot.__get__(value)
    return {name: item for name, item in found.items() if not is_unsaved(class_, name)}


def undeclared_attributes(value: object) -> dict[str, Any]:
    declared = fields_of(value).values()
    return {name: item for name, item in attributes_of(value).items() if name not in declared}


def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    for name, item in attributes.items():
        if name in _slots(type(value)):
            object.__setattr__(value, name, item)
        else:
            vars(value)[name] = item


def items_of(value: Any) -> Items:
    if isinstance(value, dict):
        return dict(base_of(value).items(value))
    return list(value) if isinstance(value, list | tuple | deque | set | frozenset) else None


def keyed(items: Items) -> Iterable[tuple[Any, Any]]:
    """Each item with its key or its position."""
    return items.items() if isinstance(items, dict) else enumerate(items or ())


def set_items(container: Any, items: Any) -> None:
    """Replace all of a container's items. Those of a dict may also come as pairs."""
    base = base_of(container)
    base.clear(container)
    if isinstance(container, dict):
        for key, item in dict(items).items():
            base.__setitem__(container, key, item)
    elif base is set:
        set.update(container, items)
    else:
        base.extend(container, items)


def refilled(container: Any, items: Any) -> Any:
    """A container of the same class, with the same `maxlen`, factory or attributes, that holds `items`."""
    if isinstance(container, tuple | frozenset):
        return base_of(container).__new__(type(container), items)
    result = copy.copy(container)
    set_items(result, items)
    if getattr(container, "__dict__", None) is container:
        result.__dict__ = result
    return result


def map_items(function: Callable[[Any], Any], container: Any) -> Any:
    """A container of the same class, with the result for each item."""
    items = {key: function(item) for key, item in keyed(items_of(container))}
    result = refilled(container, items if isinstance(container, dict) else items.values())
    if isinstance(container, Record):
        result.details = map_items(function, container.details)
    return result


def is_built_in(container: object, copies: list[Any]) -> bool:
    """Whether a snapshot can hold it as a container of its own class, with these `copies` of its items or pairs."""
    if isinstance(container, dict) and not all(is_plain_key(key) for key, _ in copies):
        return False
    if isinstance(container, set | frozenset) and not all(map(is_plain_key, copies)):
        return False
    if isinstance(container, defaultdict) and container.default_factory not in (None, *FACTORIES.values()):
        return False
    return type(container) in _BUILT_IN


def is_plain_key(key: Any) -> bool:
    """Whether a snapshot can hold it, as it is, as a key of a dict or in a set."""
    if type(key) in (tuple, frozenset):
        return all(map(is_plain_key, key))
    return kind_of_class(type(key)) is Kind.ATOM


def is_unchanged(now: Any, before: Any) -> bool:
    """Whether an attribute or an item holds what it did: the same object, or an equal number."""
    if now is before:
        return True
    if type(now) is not type(before) or isinstance(now, str | bytes):
        return False
    if isinstance(now, tuple):
        return are_the_same(now, before)
    return kind_of_class(type(now)) is Kind.ATOM and bool(now == before)


def are_the_same(now: Any, before: Any) -> bool:
    """Whether a container holds the items that it did, in their order."""
    if isinstance(now, dict):
        return are_the_same(now.keys(), before.keys()) and are_the_same(now.values(), before.values())
    return len(now) == len(before) and all(map(is_unchanged, now, before))


def checksum(value: object) -> int | None:
    """A number that changes when anything within `value` does. None for a handle to something that isn't data."""
    if type(value) in (np.ndarray, np.memmap) and isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if not value.flags.writeable:
            return 0
        return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    if is_framework_object(value) or is_tracked(value):
        return None
    # The pickle is only summed, and never kept or loaded.
    total = _Checksum()
    try:
        pickle.Pickler(total, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return None
    return total.value


class _Checksum:
    value = 0

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(pickle.PickleBuffer(data).raw(), self.value)


def base_of(container: object) -> Any:
    """The built-in class of a container."""
    return next(base for base in _BUILT_IN if isinstance(container, base))


@cached_by_class
def _slots(class_: type) -> dict[str, types.MemberDescriptorType]:
    members = [item for base in class_.__mro__ if "__slots__" in vars(base) for item in vars(base).items()]
    return {name: member for name, member in members if isinstance(member, types.MemberDescriptorType)}

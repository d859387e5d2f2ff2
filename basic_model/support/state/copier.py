"""Copying a value as data: a declared field, or something that the constructor didn't make."""

import copy
import enum
import functools
import numbers
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from basic_model.support.state import records
from basic_model.support.state.contents import (
    FACTORIES,
    Items,
    attributes_of,
    checksum,
    is_built_in,
    is_plain_key,
    items_of,
    keyed,
    refilled,
    undeclared_attributes,
)
from basic_model.support.state.fields import INSTANCE_FIELDS, HasState, fields_of, is_tracked, saves_itself
from basic_model.support.state.kinds import Kind, is_library, kind_of
from basic_model.support.state.natives import generator_name, read_native
from basic_model.support.state.records import Record, item_path, name_of
from basic_model.support.state.secrets import concealed, known_secrets

_NUMBERS = frozenset({type(None), bool, int, float, complex})
# An undeclared value that lies deeper isn't copied, as a checkpoint couldn't hold it.
_MOST_DEPTH = 20
_ABSENT = object()


class Copier:
    """Takes one snapshot. Each value is copied once, and any further use of it refers to the path of that copy.

    Args:
        names: The names of the values that the constructor made, by id. The snapshot refers to those by name.
        with_text: False leaves all text out.

    Attributes:
        lost: The paths of the values that couldn't be copied.
        size: A measure of the work done, in values.
    """

    def __init__(self, names: Mapping[int, str], with_text: bool = True) -> None:
        self._names = names
        self._with_text = with_text
        # By id. The value is held too, so that no other gets its id.
        self._copied: dict[int, tuple[str, object]] = {}
        self._depth = 0
        self.lost: list[str] = []
        self.size = 0

    def root(self, target: object, left_out: Collection[str] = ()) -> Record:
        """The declared fields of the object whose snapshot it is, but for those whose keys are `left_out`."""
        self._copied[id(target)] = "self", target
        return self._fields(target, "self", left_out)

    def has_copied(self, value: object) -> bool:
        return id(value) in self._copied

    def copy(self, value: Any, path: str, is_declared: bool = False) -> Any:
        """Copy any value as data.

        One that can't be copied is noted as lost. In a declared field it stays as it is, so that saving is refused.
        """
        if type(value) in _NUMBERS or (is_declared and type(value) is str):
            return value
        self.size += 1
        if id(value) in self._copied:
            return Record(records.ALIAS, path=self._copied[id(value)][0])
        if is_declared and isinstance(value, HasState):
            return self._child(value, path)
        if id(value) in self._names:
            return Record(records.ORIGINAL, name=self._names[id(value)])
        result = _ABSENT
        if is_declared or self._depth < _MOST_DEPTH:
            self._depth += 1
            result = self._new_value(value, path, is_declared)
            self._depth -= 1
        if result is not _ABSENT:
            return result
        if not is_declared:
            return self.lose(value, path)
        return copy.deepcopy(value) if isinstance(value, np.ndarray) else value

    def lose(self, value: object, path: str) -> Record:
        """Note a value that can't be copied. A restore warns of lost data, but not of a handle such as a file."""
        self.lost.append(path)
        is_data = kind_of(value) not in (Kind.ATOM, Kind.TOOL) and checksum(value) is not None
        return Record(records.LOST, is_data=is_data)

    def state(self, child: HasState, path: str) -> Record:
        if not saves_itself(child):
            return self._fields(child, path)
        state = child.get_state()
        if isinstance(state, dict):
            return Record(records.STATEFUL, state, **getattr(state, "details", {}))
        return Record(records.STATEFUL, value=state)

    def items(self, items: Items, path: str, is_declared: bool = False) -> list[Any]:
        """The copies of some items. Those of a dict come as pairs, since the copy of a key may not be hashable."""
        copies = []
        for position, (key, item) in enumerate(keyed(items)):
            if not is_plain_key(key):
                key = self.copy(key, f"{path}.keys[{position}]")
            elif type(key) is not int and not is_declared:
                key = self._concealed(key)
            if type(item) not in _NUMBERS:
                item = self.copy(item, item_path(path, key, position), is_declared)
            copies.append((key, item) if isinstance(items, dict) else item)
        self.size += len(copies) // 16
        return copies

    def _fields(self, target: object, path: str, left_out: Collection[str] = ()) -> Record:
        values = {key: getattr(target, name, None) for key, name in fields_of(target).items() if key not in left_out}
        return Record(records.STATEFUL, {key: self.copy(value, f"{path}.{key}", True) for key, value in values.items()})

    def _new_value(self, value: Any, path: str, is_declared: bool) -> Any:
        """The copy of a value that the constructor didn't make, or `_ABSENT` if there can be none."""
        kind = kind_of(value)
        if kind is Kind.ATOM:
            if isinstance(value, str) and not self._with_text:
                return _ABSENT
            return value if is_declared else self._concealed(value)
        if kind is Kind.CONSTANT:
            class_, arguments = (type(value), [value.value]) if isinstance(value, enum.Enum) else value.__reduce__()[:2]
            return Record(records.CONSTANT, cls=name_of(class_), items=self.items(list(arguments), path))
        if kind is Kind.TUPLE:
            items = self.items(items_of(value), path, is_declared)
            if is_built_in(value, items) or (is_declared and hasattr(value, "_fields")):
                return refilled(value, items)
            return Record(records.TUPLE, cls=name_of(type(value)), items=items)
        is_plain_object = kind is Kind.OBJECT and not is_tracked(value) and not _only_saves_itself(value)
        if not (is_plain_object or kind in (Kind.ARRAY, Kind.CONTAINER) or generator_name(value)):
            return _ABSENT

        # The rest can change, so it matters which of them are one and the same.
        self._copied[id(value)] = path, value
        if kind is Kind.ARRAY:
            return self._array(value, path, is_declared)
        if kind is Kind.NATIVE:
            return Record(records.NATIVE, read_native(value), generator=generator_name(value))
        attributes = self._attributes(attributes_of(value), path)
        record = Record(records.OBJECT, attributes, cls=name_of(type(value)))
        if kind is Kind.CONTAINER:
            items = record.details["items"] = self.items(items_of(value), path, is_declared)
            if is_built_in(value, items):
                return refilled(value, items)
        if isinstance(value, deque):
            record.details["maxlen"] = value.maxlen
        if isinstance(value, defaultdict) and value.default_factory in (None, *FACTORIES.values()):
            record.details["factory"] = getattr(value.default_factory, "__name__", None)
        return record

    def _array(self, array: Any, path: str, is_declared: bool) -> Any:
        """Copy an array. A view of an array that the snapshot knows stays a view, which shares that one's memory."""
        base: Any = getattr(array, "base", None)
        is_slice = type(array) is type(base) is np.ndarray and array.dtype == base.dtype and base.flags.c_contiguous
        if is_slice and array.size and not is_declared and (id(base) in self._names or id(base) in self._copied):
            offset = array.ctypes.data - base.ctypes.data
            return Record(records.VIEW, base=self.copy(base, path), layout=(array.shape, offset, array.strides))
        self.size += np.asarray(array).nbytes // 1024
        return copy.deepcopy(array)

    def _child(self, child: HasState, path: str) -> Record:
        """A Stateful object in a declared field: its state, and what it takes to find or make an object for that."""
        self._copied[id(child)] = path, child
        details: dict[str, Any] = {"cls": name_of(type(child))}
        others = undeclared_attributes(child)
        is_original = id(child) in self._names
        if is_original:
            details["original"] = self._names[id(child)]
        if self._names and not (is_original or is_tracked(child) or _only_saves_itself(child)):
            details["attributes"] = self._attributes(others, path)
        elif not saves_itself(child) and all(_is_numeric(others[name]) for name in others.keys() - {INSTANCE_FIELDS}):
            # Only numbers are kept, as text may be a secret, and an array a data set.
            details["attributes"] = others
        state = self.state(child, path)
        state.details |= details
        return state

    def _attributes(self, attributes: dict[str, Any], path: str) -> dict[str, Any]:
        return {name: self.copy(value, f"{path}.{name}") for name, value in attributes.items()}

    def _concealed(self, value: Any) -> Any:
        return concealed(value, self._secrets) if isinstance(value, str | bytes | tuple) else value

    @functools.cached_property
    def _secrets(self) -> dict[str, str]:
        return known_secrets()


def _only_saves_itself(value: object) -> bool:
    """Whether it is a library's Stateful object, such as a replay buffer, of which only `get_state` is saved."""
    return isinstance(value, HasState) and saves_itself(value) and is_library(type(value).__module__)


def _is_numeric(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_numeric, value))
    return value is None or (isinstance(value, numbers.Number | np.bool_) and is_plain_key(value))

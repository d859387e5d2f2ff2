"""What an object consisted of when it had just been constructed."""

import functools
import types
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from basic_model.support.state import records
from basic_model.support.state.contents import CONTAINERS, checksum, items_of, keyed
from basic_model.support.state.copier import Copier
from basic_model.support.state.fields import HasState, fields_of, is_tracked, saves_itself
from basic_model.support.state.kinds import Kind, is_library, is_written_in_python, kind_of
from basic_model.support.state.originals import (
    Original,
    OriginalArray,
    OriginalNative,
    OriginalObject,
    OriginalOpaque,
    OriginalStateful,
)
from basic_model.support.state.records import item_path
from basic_model.support.state.restorer import Restorer

Changes = dict[str, Any]

# Text of this length that the constructor left may be a secret. A snapshot only ever refers to it by its name.
_SHORTEST_SECRET = 8
# Past this many values, a container of `_SHORTEST_DATA_SET` items or more is taken for a data set. It gets one
# checksum, and its items get no names.
_MOST_ORIGINALS = 2000
_SHORTEST_DATA_SET = 16


class Baseline:
    """Everything that can be reached from some roots, each value under a name such as `self.levels[2].goal`.

    The same constructor gives the same names, which is how a snapshot finds its places in another object.

    Args:
        roots: The objects whose state it is, by name.
        links: For some of the roots, the attributes that only say how they are put together.
        outside: Objects that the roots may refer to, but whose state is none of theirs.

    Attributes:
        values: All that a snapshot may refer to, by name.
        names: The names of those values, by their ids.
        originals: Those of the values that can change, by name.
        handles: The names of those that stand for something that can't be read, such as a simulator in C.
    """

    def __init__(
        self,
        roots: Mapping[str, object],
        links: Mapping[str, Collection[str]] | None = None,
        outside: Mapping[str, object] | None = None,
    ) -> None:
        self.values: dict[str, Any] = {**(outside or {}), **roots}
        self.names = {id(value): name for name, value in self.values.items()}
        self.originals: dict[str, Original] = {}
        self.handles = [name for name, root in roots.items() if not is_written_in_python(type(root))]
        self._waiting: deque[tuple[str, object]] = deque()
        for name, root in roots.items():
            self._open(OriginalObject(name, root, (links or {}).get(name, ())))
        while self._waiting:
            self._note(*self._waiting.popleft())

    def changes(self, copier: Copier | None = None) -> Changes:
        """What has changed in each original, by name."""
        copier = copier or Copier(self.names)
        copier.size += len(self.originals)
        changes = {name: original.change(copier, is_whole=False) for name, original in self.originals.items()}
        return {name: change for name, change in changes.items() if change is not None}

    def prepare(self, restorer: Restorer, changes: Mapping[str, Any]) -> None:
        """Have the restorer put each original back to how it was constructed, and then apply its change."""
        for name, original in self.originals.items():
            with restorer.noting_loss(name):
                original.restore(restorer, changes.get(name))
        # A generator is listed whether it has changed or not.
        gone = [name for name in changes if name not in self.originals]
        restorer.lost += [name for name in gone if getattr(changes[name], "kind", None) != records.NATIVE]

    def restore(self, changes: Mapping[str, Any]) -> list[str]:
        """Put the changes back. Gives what doesn't fit or can't be made, which stays as it is."""
        restorer = Restorer(self.values)
        self.prepare(restorer, changes)
        restorer.apply()
        return restorer.misfits + restorer.missing + restorer.lost

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a tracked object isn't tracked, as the baseline describes the other one's values."""
        return tuple, ()

    def _note(self, name: str, value: Any) -> None:
        """Give a value its name, and record how it is now if it can change."""
        kind = kind_of(value)
        is_long_text = isinstance(value, str | bytes) and len(value) >= _SHORTEST_SECRET
        if id(value) in self.names or (kind in (Kind.ATOM, Kind.CONSTANT) and not is_long_text):
            return
        if kind is Kind.TUPLE:
            self._wait_for_items(name, value)
            return
        self.values[name] = value
        self.names[id(value)] = name
        if is_tracked(value):
            return
        if kind is Kind.CODE:
            self._waiting.append((name, _bound_to(value)))
        elif isinstance(value, HasState) and saves_itself(value):
            self.originals[name] = OriginalStateful(name, value)
        elif kind in (Kind.OBJECT, Kind.CONTAINER):
            self._open(OriginalObject(name, value))
        elif kind is Kind.NATIVE:
            self.originals[name] = OriginalNative(name, value)
        elif kind in (Kind.ARRAY, Kind.OPAQUE):
            original = OriginalArray(name, value) if kind is Kind.ARRAY else OriginalOpaque(name, value)
            if original.checksum is None:
                self.handles.append(name)
            else:
                self.originals[name] = original

    def _open(self, original: OriginalObject) -> None:
        """Record an object or a container, and queue what it holds."""
        name, value, attributes = original.name, original.value, original.attributes
        self.originals[name] = original
        for key, attribute in fields_of(value).items():
            for path, child in _children_in(getattr(value, attribute, None), f"{name}.{key}", set()):
                self._note(path, child)
                if path in self.originals:
                    self.originals[path].is_in_a_field = True
        # Containers come first, so that a value is named by its place in one, and not by an attribute that points
        # at it for now.
        for key in sorted(attributes, key=lambda key: not isinstance(attributes[key], CONTAINERS)):
            self._waiting.append((f"{name}.{key}", attributes[key]))
        count = len(original.items or ())
        is_data_set = count >= _SHORTEST_DATA_SET and len(self.originals) + count > _MOST_ORIGINALS
        if is_data_set or isinstance(value, set):
            original.checksum = checksum(value)
            original.is_small = original.checksum is None
        if original.checksum is None:
            self._wait_for_items(name, value)

    def _wait_for_items(self, name: str, container: object) -> None:
        # The order of a set differs between processes, so its items can have no names.
        if not isinstance(container, set | frozenset):
            self._waiting.extendleft(reversed(list(_named_items(container, name))))


def _named_items(container: object, name: str) -> Iterator[tuple[str, Any]]:
    for position, (key, item) in enumerate(keyed(items_of(container))):
        if type(item) not in (int, float, bool):
            yield item_path(name, key, position), item


def _bound_to(code: Any) -> tuple[Any, ...]:
    """The values that a function or a method is bound to. Code has no state, but those may have."""
    if isinstance(code, types.MethodType):
        return (code.__self__,)
    if isinstance(code, functools.partial):
        return code.func, code.args, code.keywords
    if isinstance(code, types.FunctionType) and not is_library(code.__globals__.get("__name__", "")):
        # A variable may not have been assigned yet.
        with suppress(ValueError):
            return tuple(cell.cell_contents for cell in code.__closure__ or ())
    return ()


def _children_in(value: object, path: str, seen: set[int]) -> Iterator[tuple[str, HasState]]:
    """The Stateful objects in a declared field. All else in there is saved whole, and needs no baseline."""
    if isinstance(value, HasState):
        yield path, value
    elif isinstance(value, CONTAINERS) and id(value) not in seen:
        seen.add(id(value))
        for item_name, item in _named_items(value, path):
            yield from _children_in(item, item_name, seen)

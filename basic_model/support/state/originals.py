"""The values that a constructor made: for each kind, how a change of it is noticed, and how that is put back."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from basic_model.support.state import records
from basic_model.support.state.contents import (
    are_the_same,
    checksum,
    is_unchanged,
    items_of,
    set_attributes,
    set_items,
    undeclared_attributes,
)
from basic_model.support.state.copier import Copier
from basic_model.support.state.fields import HasState
from basic_model.support.state.kinds import Kind, kind_of
from basic_model.support.state.natives import generator_name, read_native, write_native
from basic_model.support.state.records import Record
from basic_model.support.state.restorer import CannotBeMadeError, Restorer, is_handle

# An array up to this size is also copied, so that a later change of it can be undone.
_MOST_COPIED_BYTES = 2**16


class Original(ABC):
    """A value that was there after construction, and can change.

    Attributes:
        is_small: Whether it is cheap to save whole.
        is_in_a_field: Whether its own declared fields are saved as a part of another object's.
    """

    is_small = False
    is_in_a_field = False

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value

    @abstractmethod
    def change(self, copier: Copier, is_whole: bool) -> Any:
        """How it differs from what it was, or None. If `is_whole`, all that it holds counts as changed."""

    @abstractmethod
    def restore(self, restorer: Restorer, change: Any) -> None:
        """Have it go back to how it was constructed, and then get this change."""


class OriginalNative(Original):
    is_small = True

    def __init__(self, name: str, value: Any) -> None:
        super().__init__(name, value)
        self._state = read_native(value)

    def change(self, copier: Copier, is_whole: bool) -> Record | None:
        state = read_native(self.value)
        copier.size += len(state)
        # A generator is always saved, as the next one may be seeded otherwise.
        if not generator_name(self.value):
            state = {key: part for key, part in state.items() if part != self._state[key]}
        return Record(records.NATIVE, state) if state else None

    def restore(self, restorer: Restorer, change: Any) -> None:
        restorer.later(write_native, self.value, self._state | _record(change, records.NATIVE))


class OriginalOpaque(Original):
    """Data that can't be saved, such as a table of pandas. A change of it is only noticed."""

    def __init__(self, name: str, value: Any) -> None:
        super().__init__(name, value)
        self.checksum = checksum(value)

    def change(self, copier: Copier, is_whole: bool) -> Record | None:
        return copier.lose(self.value, self.name) if checksum(self.value) != self.checksum else None

    def restore(self, restorer: Restorer, change: Any) -> None:
        if change is not None:
            raise CannotBeMadeError


class OriginalArray(OriginalOpaque):
    def __init__(self, name: str, value: Any) -> None:
        super().__init__(name, value)
        self.is_small = np.asarray(value).nbytes <= _MOST_COPIED_BYTES
        self._copy = copy.copy(value) if self.is_small else None

    def change(self, copier: Copier, is_whole: bool) -> Any:
        copier.size += np.asarray(self.value).nbytes // 4096
        return copy.deepcopy(self.value) if is_whole or checksum(self.value) != self.checksum else None

    def restore(self, restorer: Restorer, change: Any) -> None:
        array = self.value
        if change is None and checksum(array) == self.checksum:
            return
        saved: Any = self._copy if change is None else change
        if isinstance(array, bytearray) and isinstance(saved, bytearray):
            restorer.later(array.__setitem__, slice(None), saved)
        elif kind_of(saved) is Kind.ARRAY and np.shape(saved) == np.shape(array):
            restorer.later(array.__setitem__, ..., saved)
        else:
            raise CannotBeMadeError


class OriginalStateful(Original):
    """An object of which only the state that it declares is saved."""

    def change(self, copier: Copier, is_whole: bool) -> Record | None:
        if not isinstance(self.value, HasState) or self.is_in_a_field or copier.has_copied(self.value):
            return None
        return Record(records.CHANGE, state=copier.state(self.value, self.name))

    def restore(self, restorer: Restorer, change: Any) -> None:
        if "state" in _record(change, records.CHANGE).details:
            restorer.prepare_state(self.value, change.details["state"], self.name)


class OriginalObject(OriginalStateful):
    """An object or a container. Its attributes are saved one by one, and its items all together.

    Attributes:
        attributes: The attributes that it had after construction, but for its declared fields and its `links`.
        items: The items that it had then, if it is a container.
        checksum: If it is a data set, the checksum of its items, which then aren't originals of their own.
    """

    def __init__(self, name: str, value: Any, links: Collection[str] = ()) -> None:
        super().__init__(name, value)
        self._links = links
        self.attributes = self._current_attributes()
        self.items = items_of(value)
        self.checksum: int | None = None
        self.is_small = True

    def change(self, copier: Copier, is_whole: bool) -> Record | None:
        is_whole = is_whole or (self.checksum is not None and checksum(self.value) != self.checksum)
        change = Record(records.CHANGE)
        now = self._current_attributes()
        for key, value in now.items():
            if not is_whole and key in self.attributes and is_unchanged(value, self.attributes[key]):
                continue
            if kind_of(value) is Kind.TOOL:
                # That is no loss: the restored object keeps its own, or makes one.
                change[key] = Record(records.LOST, is_data=False)
            else:
                change[key] = copier.copy(value, f"{self.name}.{key}")
        if removed := [key for key in self.attributes if key not in now]:
            change.details["removed"] = removed
        items = items_of(self.value)
        if items is not None and (is_whole or not are_the_same(items, self.items)):
            change.details["items"] = copier.items(items, self.name)
        if (declared := super().change(copier, is_whole)) is not None:
            change.details |= declared.details
        return change if change or change.details else None

    def restore(self, restorer: Restorer, change: Any) -> None:
        change = _record(change, records.CHANGE)
        self._restore_attributes(restorer, change)
        if "items" in change.details:
            items = restorer.items(change.details["items"], self.value, self.value, self.name)
            restorer.later(set_items, self.value, items)
        elif self.items is not None:
            restorer.later(set_items, self.value, self.items)
        super().restore(restorer, change)

    def _restore_attributes(self, restorer: Restorer, change: Record) -> None:
        before, now = self.attributes, self._current_attributes()
        # A handle that has been opened since stays. So does an added attribute, unless it hides its class's default.
        handles = {key for key, value in now.items() if kind_of(value) in (Kind.OPAQUE, Kind.TOOL, Kind.CODE)}
        hiding = {key for key in now.keys() - before.keys() - handles if hasattr(type(self.value), key)}
        removed = {*change.details.get("removed", ()), *hiding} - change.keys()
        wanted = {key: before[key] for key in before.keys() - handles - removed - change.keys()}
        for key, saved in change.items():
            if not is_handle(saved):
                with restorer.noting_loss(f"{self.name}.{key}"):
                    wanted[key] = restorer.value(saved, now.get(key), f"{self.name}.{key}")
        restorer.later(set_attributes, self.value, wanted)
        for key in removed & now.keys():
            restorer.later(object.__delattr__, self.value, key)

    def _current_attributes(self) -> dict[str, Any]:
        return {name: item for name, item in undeclared_attributes(self.value).items() if name not in self._links}


def _record(change: Any, kind: str) -> Record:
    """The change, or an empty one. It has another kind if the constructor has since come to make something else."""
    if change is None:
        return Record(kind)
    if getattr(change, "kind", None) != kind:
        raise CannotBeMadeError
    return change

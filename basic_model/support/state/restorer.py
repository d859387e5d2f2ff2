"""Making values from a snapshot. Everything is prepared first, so that one that doesn't fit changes nothing."""

import copy
import enum
import functools
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from basic_model.support.state import records
from basic_model.support.state.contents import (
    CONTAINERS,
    FACTORIES,
    attributes_of,
    items_of,
    keyed,
    lost_factory,
    refilled,
    set_attributes,
    set_items,
)
from basic_model.support.state.fields import HasState, fields_of, saves_itself
from basic_model.support.state.kinds import ATOMS, CONSTANTS, Kind, kind_of, kind_of_class
from basic_model.support.state.natives import generator_name, new_generator, write_native
from basic_model.support.state.records import ClassName, Record, item_path
from basic_model.support.state.secrets import MissingSecretError, revealed

# Whether fields may come back with other sizes. As a context variable, it gets through a class's own `set_state`.
MAY_RESIZE = ContextVar("may_resize", default=False)


class CannotBeMadeError(Exception):
    """A value isn't in the snapshot, and the object has nothing that can stand for it."""


class Restorer:
    """Restores one snapshot: all is prepared, and then `apply` makes the changes.

    Each value is made from what was saved, with the help of the `current` value in its place. That has what a snapshot
    can't hold: a handle, a factory, or an object to restore in place.

    Args:
        originals: The values that the constructor made, by name.
        may_resize: Whether declared fields may come back with other sizes than they have.
        is_exact: False for a state that was written by hand, whose plain dicts and lists stand for what is current.

    Attributes:
        misfits: The ways in which the declared fields don't fit. Nothing may be applied if there are any.
        missing: The declared fields that need an object which only the user's code can make.
        lost: The names of the undeclared values that don't come back, and stay as they are.
    """

    def __init__(self, originals: Mapping[str, Any], may_resize: bool = True, is_exact: bool = True) -> None:
        self._originals = originals
        self._may_resize = may_resize
        self._is_exact = is_exact
        # What has been made for each path of the snapshot, and the ids of the objects that are restored in place.
        self._made: dict[str, Any] = {}
        self._taken: set[int] = set(map(id, originals.values()))
        self._steps: list[Callable[[], object]] = []
        self._loaded_class = functools.cache(records.loaded_class)
        self.misfits: list[str] = []
        self.missing: list[str] = []
        self.lost: list[str] = []

    def prepare_fields(self, target: object, state: Any, path: str = "self") -> None:
        self._made[path] = target
        if not isinstance(state, Mapping):
            self.misfits.append(f"{path} needs a mapping, but its state is {state!r:.60}")
            return
        fields = fields_of(target)
        if not getattr(state, "details", {}).get("is_partial"):
            self.misfits += [f"{path}.{key} is missing from the state" for key in fields if key not in state]
        for key in [key for key in state if key != records.CHANGES]:
            # A field that has lost its declaration is still an attribute, and a tracked object needs none.
            if key not in fields and not (self._may_resize and target is self._originals.get("self")):
                self.misfits.append(f"{path} has no {key!r}, but its state does")
                continue
            name = fields.get(key, key)
            current = getattr(target, name, None)
            if not self._may_resize:
                self.misfits += _size_misfits(current, state[key], f"{path}.{key}")
            try:
                self.later(setattr, target, name, self.value(state[key], current, f"{path}.{key}"))
            except CannotBeMadeError as error:
                self.missing.append(f"{error}, which its state alone can't make; put one there before restoring")
            except MissingSecretError as error:
                self.missing.append(f"{path}.{key} {error}")

    def apply(self) -> None:
        outer = MAY_RESIZE.set(self._may_resize)
        try:
            for step in self._steps:
                step()
        finally:
            MAY_RESIZE.reset(outer)

    def prepare_state(self, target: HasState, saved: Any, path: str) -> None:
        if saves_itself(target):
            self.later(target.set_state, getattr(saved, "details", {}).get("value", saved))
        else:
            self.prepare_fields(target, saved, path)

    def value(self, saved: Any, current: Any, path: str) -> Any:
        if isinstance(saved, Record):
            return self._from_record(saved, current, path)
        if not self._is_exact and saved is not None and isinstance(current, HasState):
            self.prepare_state(current, saved, path)
            return current
        if not self._is_exact and saved is not None and generator_name(current):
            if not _fits_generator(current, saved):
                self.misfits.append(f"{path} is a random generator, but its state is {saved!r:.60}")
            self.later(write_native, current, saved)
            return current
        if isinstance(saved, np.ndarray | np.void | bytearray):
            self._made[path] = copy.deepcopy(saved)
            return self._made[path]
        if not isinstance(saved, (*CONTAINERS, set)):
            return saved
        model = current if not self._is_exact and _stands_for(saved, current) else saved
        listed = list(saved.items() if isinstance(saved, dict) else saved)
        if isinstance(model, tuple):
            return refilled(model, self.items(listed, model, current, path))
        # It is noted before it is filled, as it may hold itself.
        made = self._made[path] = refilled(model, ())
        set_items(made, self.items(listed, made, current, path))
        return made

    def items(self, saved: list[Any], container: object, current: Any, path: str) -> list[Any]:
        """The items for a `container`. Those of a dict are pairs."""
        present = dict(keyed(items_of(current)))
        factory = getattr(current, "default_factory", None)
        is_dict = isinstance(container, dict)
        items = []
        for position, (saved_key, item) in enumerate(saved if is_dict else enumerate(saved)):
            key = self.value(saved_key, None, f"{path}.keys[{position}]") if is_dict else position
            if is_dict and key not in present and is_handle(item):
                continue
            if type(item) not in ATOMS:
                # A nested defaultdict gets its own factory from that of the outer one.
                if key not in present and isinstance(item, dict) and factory not in (None, lost_factory):
                    present[key] = factory()
                item = self.value(item, present.get(key), item_path(path, saved_key, position))
            items.append((key, item) if is_dict else item)
        return items

    @contextmanager
    def noting_loss(self, name: str) -> Iterator[None]:
        try:
            yield
        except CannotBeMadeError:
            self.lost.append(name)
        except MissingSecretError as error:
            self.lost.append(f"{name} (which {error})")

    def later(self, function: Callable[..., object], *arguments: object) -> None:
        self._steps.append(functools.partial(function, *arguments))

    def _from_record(self, saved: Record, current: Any, path: str) -> Any:
        details = saved.details
        match saved.kind:
            case records.ORIGINAL if details["name"] in self._originals:
                return self._originals[details["name"]]
            case records.ALIAS if details["path"] in self._made:
                return self._made[details["path"]]
            case records.LOST if current is not None and is_handle(saved):
                return current
            case records.SECRET:
                return revealed(saved)
            case records.STATEFUL:
                return self._child(saved, current, path)
            case records.OBJECT:
                return self._object(saved, current, path)
            case records.NATIVE:
                self._made[path] = self._generator(saved, current)
                return self._made[path]
            case records.VIEW:
                base = self.value(details["base"], None, path)
                shape, offset, strides = details["layout"]
                # NumPy refuses a slice that doesn't lie within the array.
                with suppress(TypeError, ValueError):
                    if kind_of(base) is Kind.ARRAY:
                        self._made[path] = np.ndarray(shape, base.dtype, base.data, offset, strides)
                        return self._made[path]
            case records.TUPLE | records.CONSTANT:
                class_ = self._class(details["cls"], current, path)
                items = self.items(details["items"], (), current, path)
                # The class may have changed since, as when an enum has lost that member.
                with suppress(TypeError, ValueError):
                    if class_ in CONSTANTS or issubclass(class_, enum.Enum):
                        return class_(*items)
                    return (frozenset if issubclass(class_, frozenset) else tuple).__new__(class_, items)
        raise CannotBeMadeError(f"{path} held a value")

    def _child(self, saved: Record, current: Any, path: str) -> HasState:
        details = saved.details
        target = current
        is_alike = type(current).__qualname__ == details["cls"][1] and id(current) not in self._taken
        if details.get("original") in self._originals:
            target = self._originals[details["original"]]
        elif "attributes" in details and is_alike:
            # They aren't needed here, but other values may be aliases of what they hold.
            self._made[path] = current
            self._attributes(details["attributes"], current, path)
        elif "attributes" in details:
            target = self._made[path] = self._blank(details["cls"], current, path)
            set_attributes(target, self._attributes(details["attributes"], current, path))
        if not isinstance(target, HasState):
            raise CannotBeMadeError(f"{path} held a {details['cls'][1]}")
        self._made[path] = target
        self._taken.add(id(target))
        self.prepare_state(target, saved, path)
        return target

    def _object(self, saved: Record, current: Any, path: str) -> Any:
        details = saved.details
        made = self._blank(details["cls"], current, path)
        if "items" in details and type(current) is type(made):
            # That has the factory, or whatever else its constructor gave it.
            made = refilled(current, ())
        elif isinstance(made, defaultdict):
            made.default_factory = lost_factory
        if "factory" in details:
            made.default_factory = FACTORIES.get(details["factory"])
        if "maxlen" in details:
            deque.__init__(made, (), details["maxlen"])
        self._made[path] = made
        set_attributes(made, self._attributes(saved, current, path))
        if "items" in details:
            set_items(made, self.items(details["items"], made, current, path))
        return made

    def _generator(self, saved: Record, current: Any) -> Any:
        name = saved.details["generator"]
        if generator_name(current) != name or id(current) in self._taken or not _fits_generator(current, saved):
            return new_generator(name, saved)
        self._taken.add(id(current))
        self.later(write_native, current, saved)
        return current

    def _blank(self, name: ClassName, current: object, path: str) -> Any:
        """An object of a plain class, made without running any of its code."""
        class_ = self._class(name, current, path)
        if kind_of_class(class_) not in (Kind.OBJECT, Kind.CONTAINER) or hasattr(class_, "__del__"):
            raise CannotBeMadeError(f"{path} held a {name[1]}")
        allocators = (vars(base).get("__new__") for base in class_.__mro__)
        return next(new for new in allocators if isinstance(new, types.BuiltinFunctionType))(class_)

    def _class(self, name: ClassName, current: object, path: str) -> Any:
        class_ = type(current) if type(current).__qualname__ == name[1] else self._loaded_class(*name)
        if class_ is None:
            raise CannotBeMadeError(f"{path} held a {name[1]}")
        return class_

    def _attributes(self, saved: Mapping[str, Any], current: object, path: str) -> dict[str, Any]:
        present = attributes_of(current) if kind_of(current) in (Kind.OBJECT, Kind.CONTAINER) else {}
        return {name: self.value(item, present.get(name), f"{path}.{name}") for name, item in saved.items()}


def holds_objects(value: object) -> bool:
    """Whether it is or holds something that is restored in place."""
    if isinstance(value, CONTAINERS):
        return any(holds_objects(item) for _, item in keyed(items_of(value)))
    return isinstance(value, HasState) or generator_name(value) is not None


def is_handle(saved: object) -> bool:
    """Whether a snapshot's entry stands for something that isn't data, such as a file or a connection."""
    return isinstance(saved, Record) and saved.kind == records.LOST and not saved.details["is_data"]


def _stands_for(saved: Any, current: Any) -> bool:
    """Whether a plain container may stand for one of the class of `current`."""
    if isinstance(saved, dict):
        return type(saved) is dict and isinstance(current, dict)
    if hasattr(current, "_fields"):
        return isinstance(saved, tuple | list) and len(current) == len(saved)
    return type(saved) in (list, tuple, type(current)) and isinstance(current, list | tuple | deque)


def _size_misfits(current: Any, saved: Any, path: str) -> list[str]:
    """How a saved value misfits by its size, which is fixed for arrays, tuples and containers of Stateful objects."""
    if isinstance(current, np.ndarray) and isinstance(saved, np.ndarray):
        fits = not current.size or current.shape == saved.shape
        return [] if fits else [f"{path} has shape {current.shape}, but its state has shape {saved.shape}"]
    if holds_objects(current) and saved is None:
        return [f"{path} is missing from the state"]
    if isinstance(current, CONTAINERS) and current and type(saved) in CONTAINERS:
        is_fixed = isinstance(current, tuple) or (holds_objects(current) and not isinstance(current, defaultdict))
        if is_fixed and dict(keyed(items_of(current))).keys() != dict(keyed(items_of(saved))).keys():
            return [f"{path} has {len(current)} items, but its state is {saved!r:.60}"]
    return []


def _fits_generator(generator: object, state: Any) -> bool:
    try:
        write_native(copy.deepcopy(generator), state)
    except (TypeError, ValueError, LookupError):
        return False
    return True

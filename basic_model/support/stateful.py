"""Objects that can hand over their state, and take it back."""

import copy
import functools
import hashlib
import inspect
import numbers
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import numpy as np

from basic_model.support import containers
from basic_model.support.containers import CONTAINERS, SEQUENCES, UntypedDict, items_of, map_items
from basic_model.support.errors import InputError
from basic_model.support.generators import RandomGenerator
from basic_model.support.keywords import also_taking
from basic_model.support.object_state import (
    Blueprint,
    ObjectState,
    new_generator,
    restore_generator,
    snapshot_of_generator,
    stands_for_object,
)
from basic_model.support.own_code import is_ours

Class = TypeVar("Class", bound=type)
_KEYS = "_stored_keys"
_INSTANCE_FIELDS = "_instance_state_fields"
_LEAF_TYPES = (type(None), bool, int, float, complex, str, bytes, bytearray)
_UNSET = object()

# The ids of the objects whose snapshots are being taken, the outermost first.
_holders: ContextVar[tuple[int, ...]] = ContextVar("holders", default=())


class Stateful:
    """An object whose named fields are its state. Those of a Model that is also Stateful go into its checkpoints.

    Fields may hold numbers, text, arrays, random generators and other Stateful objects, also inside lists,
    tuples, deques and dicts. Name them in the constructor, or annotate them under `@Stateful.infer_class_state`.
    Without that decorator, an annotated attribute is saved whenever it holds such data.

    Args:
        stateful_fields_names: The attributes that are state, besides the annotated ones.

    Examples:
        >>> from basic_model import Stateful
        >>> @Stateful.infer_class_state
        ... class Visits(Stateful):
        ...     counts: dict
        >>> visits = Visits()
        >>> visits.counts = {"start": 1}
        >>> state = visits.get_state()
        >>> visits.counts["start"] += 1
        >>> visits.set_state(state).counts
        {'start': 1}
    """

    def __init__(self, stateful_fields_names: Iterable[str] = ()) -> None:
        self._instance_state_fields = tuple(stateful_fields_names)

    @staticmethod
    @also_taking(class_type="class_")
    def infer_class_state(class_: Class) -> Class:
        """Class decorator that makes the annotated attributes state, ClassVars aside. Each is None until it is set.

        Args:
            class_: A subclass of Stateful. It inherits the fields of its bases.

        Returns:
            The same class.

        Raises:
            TypeError: It isn't a subclass of Stateful.
        """
        if not issubclass(class_, Stateful):
            raise TypeError(f"{class_.__name__} must be a subclass of Stateful to have its state inferred.")
        for name in _annotated(class_):
            if not hasattr(class_, name):
                setattr(class_, name, None)
        return stored(**{name: name for name in _annotated(class_)})(class_)

    @property
    def stateful_fields_names(self) -> tuple[str, ...]:
        """The attributes that are state: those of the class and its bases, then those given to the constructor."""
        return tuple(dict.fromkeys([*_declared_keys(type(self)), *vars(self).get(_INSTANCE_FIELDS, ())]))

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot that later changes don't reach.

        Returns:
            A copy of each field, by name. A Stateful child or a generator is there as its own state, and a field that
                was never set as None.
        """
        outer = _holders.set((*_holders.get(), id(self)))
        try:
            return {key: _snapshot(getattr(self, name, None)) for key, name in _saved_attributes(self).items()}
        finally:
            _holders.reset(outer)

    @also_taking(value="state")
    def set_state(self, state: Mapping[str, Any]) -> Self:
        """Restore a snapshot. Stateful children and random generators are restored in place, or made if missing.

        Args:
            state: A result of `get_state`. Lists, deques and dicts of plain data may have any size.

        Returns:
            This object.

        Raises:
            InputError: A key, an array's shape, a tuple's length or the layout of a container of Stateful children
                differs, or a missing child can't be made from its state. Nothing has been changed.
        """
        if problems := list(_Fit().of_fields(self, state, type(self).__name__)):
            raise InputError("The state doesn't fit, so nothing was changed:\n  " + "\n  ".join(problems))
        for key, name in _restored_attributes(self, state).items():
            setattr(self, name, _restored(getattr(self, name, None), state[key]))
        return self

    def clear_state(self) -> None:
        """Set every value to None. Children, generators and their containers stay, for `set_state` to fill again."""
        for name in self.stateful_fields_names:
            setattr(self, name, _cleared(getattr(self, name, None)))

    def pop_state(self) -> dict[str, Any]:
        """Take a snapshot with `get_state`, and then call `clear_state`.

        Returns:
            The snapshot.
        """
        state = self.get_state()
        self.clear_state()
        return state

    def _add_stateful_fields_names(self, value: Iterable[str]) -> None:
        """For a subclass that has more fields than those that it passed to the constructor."""
        self._instance_state_fields = (*vars(self).get(_INSTANCE_FIELDS, ()), *value)


def stored(**attributes: str) -> Callable[[Class], Class]:
    """Class decorator for our own Stateful classes: `key="attribute"` for each field.

    The keys are the checkpoint format, and change only with a migration. The attributes are free to be renamed.
    """

    def declare(class_: Class) -> Class:
        setattr(class_, _KEYS, {name: key for key, name in attributes.items()})
        return class_

    return declare


def state_misfits(target: Stateful, state: Any, after_making_room: bool = False) -> list[str]:
    """Every way in which `state` doesn't fit `target`, or wouldn't even after `make_room`."""
    return list(_Fit(after_making_room).of(target, state, type(target).__name__))


def make_room(target: Any, state: Any) -> None:
    """Give the fields the sizes and types that they have in `state`, so that `set_state` brings back exactly that.

    It is for an object that was built as the saved one was, so that what differs has changed since.
    """
    if not isinstance(target, Stateful) or not isinstance(state, Mapping):
        return
    for key, name in _restored_attributes(target, state).items():
        current = getattr(target, name, None)
        if key in state and (resized := _with_room(current, state[key])) is not current:
            setattr(target, name, resized)


def layout_of(target: Stateful) -> str:
    """A digest of the sizes in its fields, which tells whether two objects were built alike."""
    sizes = []
    for path, value in _walk(target, "", set()):
        if isinstance(value, np.ndarray):
            sizes.append((path, value.shape))
        elif isinstance(value, deque):
            sizes.append((path, (value.maxlen,)))
        elif isinstance(value, tuple | Stateful | RandomGenerator):
            sizes.append((path, (len(value),) if isinstance(value, tuple) else ()))
    return hashlib.sha256(ascii(sizes).encode()).hexdigest()


def objects_in(target: Stateful) -> set[str]:
    """The paths of the Stateful objects in its fields whose state can be put only into ones that exist."""
    found = _walk(target, "", set())
    return {path[1:] for path, item in found if path and isinstance(item, Stateful) and _constants(item) is None}


def warn_of_unsaved_fields(target: Stateful) -> None:
    """Annotated data is saved with or without the decorator, so there is nothing to warn of."""


def plain_size(value: Any) -> int | None:
    """The bytes in its arrays and text. None unless it holds only those and numbers, in lists, tuples and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.nbytes if value.dtype.kind in "biufcSU" else None
    if value is None or type(value) in (bool, int, float, str, bytes):
        return len(value) if isinstance(value, str | bytes) else 8
    if type(value) not in (list, tuple, dict):
        return None
    sizes = [plain_size(item) for item in (value.items() if isinstance(value, dict) else value)]
    return None if None in sizes else sum(filter(None, sizes))


def _declared_keys(class_: type) -> dict[str, str]:
    """By attribute. The class that declared one first names its key."""
    keys: dict[str, str] = {}
    for base in reversed(class_.__mro__):
        keys |= {name: key for name, key in vars(base).get(_KEYS, {}).items() if name not in keys}
    return keys


def _declared_attributes(target: Stateful) -> dict[str, str]:
    """By key."""
    keys = _declared_keys(type(target))
    return {keys.get(name, name): name for name in target.stateful_fields_names}


def _saved_attributes(target: Stateful) -> dict[str, str]:
    """By key: the declared fields, and the annotated attributes that hold data."""
    declared, annotated = _declared_attributes(target), _undeclared_values(target)
    return declared | {name: name for name, value in annotated.items() if _is_data(value)}


def _restored_attributes(target: Stateful, state: Mapping[str, Any]) -> dict[str, str]:
    """By key: the declared fields, and those annotated attributes that `state` has."""
    annotated = _undeclared_values(target)
    takers = [name for name, value in annotated.items() if name in state and (value is _UNSET or _is_data(value))]
    return _declared_attributes(target) | {name: name for name in takers}


def _undeclared_values(target: Stateful) -> dict[str, Any]:
    """The attributes that the user's classes annotate without the decorator. No property is evaluated."""
    names = [name for name in _annotated_by_users(type(target)) if name not in target.stateful_fields_names]
    return {name: inspect.getattr_static(target, name, _UNSET) for name in names}


@functools.lru_cache(maxsize=256)
def _annotated_by_users(class_: type) -> tuple[str, ...]:
    bases = [base for base in reversed(class_.__mro__) if issubclass(base, Stateful) and not is_ours(base)]
    return tuple(name for base in bases if _KEYS not in vars(base) for name in _annotated(base))


def _annotated(class_: type) -> tuple[str, ...]:
    return tuple(name for name, kind in inspect.get_annotations(class_).items() if "ClassVar" not in str(kind))


def _is_data(value: Any) -> bool:
    """Whether a checkpoint can hold it. A reference back to an object that holds this one is no data."""
    if isinstance(value, Stateful):
        return id(value) not in _holders.get()
    if isinstance(value, dict):
        return all(map(_is_data, value.items()))
    if isinstance(value, (*SEQUENCES, set, frozenset)):
        return all(map(_is_data, value))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return _is_data(value.tolist())
    return type(value) in _LEAF_TYPES or isinstance(value, np.ndarray | np.generic | RandomGenerator)


def _walk(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """`value` and all that is within it, each with its path."""
    if isinstance(value, (Stateful, *CONTAINERS)):
        if id(value) in seen and not isinstance(value, tuple):
            return
        seen.add(id(value))
    yield path, value
    if isinstance(value, Stateful):
        for name in _saved_attributes(value).values():
            yield from _walk(getattr(value, name, None), f"{path}.{name}", seen)
    elif isinstance(value, CONTAINERS):
        for key, item in items_of(value):
            if type(item) not in _LEAF_TYPES:
                yield from _walk(item, f"{path}[{key!r}]", seen)


def _snapshot(value: Any) -> Any:
    if type(value) in (int, float, str):
        return value
    if isinstance(value, Stateful):
        state = value.get_state()
        blueprint = Blueprint(type(value).__qualname__, type(value).__module__, _constants(value))
        return ObjectState.of(state, blueprint) if type(state) is dict else state
    if isinstance(value, RandomGenerator):
        return snapshot_of_generator(value)
    if isinstance(value, ObjectState):
        return value.nested({key: _snapshot(item) for key, item in value.items()}, +1)
    if isinstance(value, CONTAINERS):
        return map_items(_snapshot, value)
    return _copy_of_leaf(value)


def _copy_of_leaf(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.void):
        return copy.deepcopy(value)
    return copy.copy(value) if isinstance(value, set | bytearray) else value


def _constants(child: Stateful) -> dict[str, Any] | None:
    """Its attributes that aren't state, if they are only numbers. With those it can be made without its constructor.

    Text isn't taken, as it may be a secret that the user never asked to save.
    """
    if type(child).set_state is not Stateful.set_state:
        return None
    fields = _saved_attributes(child).values()
    others = {name: value for name, value in vars(child).items() if name not in fields}
    are_numbers = all(_is_numeric(value) for name, value in others.items() if name != _INSTANCE_FIELDS)
    return others if are_numbers else None


def _is_numeric(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_numeric, value))
    return value is None or (isinstance(value, numbers.Number | np.bool_) and _is_data(value))


def _class_of(blueprint: Blueprint) -> Any:
    """The class from which a missing Stateful object can be made, or None."""
    if blueprint.constants is None or blueprint.module is None:
        return None
    return containers.loaded_subclass(
        Stateful, blueprint.module, blueprint.name, lambda cls: getattr(cls, "set_state", None) is Stateful.set_state
    )


def _blank_object(blueprint: Blueprint) -> Stateful:
    blank = object.__new__(_class_of(blueprint))
    vars(blank).update(blueprint.constants or {})
    return blank


def _restores_in_place(value: Any) -> bool:
    if isinstance(value, CONTAINERS):
        return any(_restores_in_place(item) for _, item in items_of(value))
    return isinstance(value, Stateful | RandomGenerator)


def _cleared(value: Any) -> Any:
    if isinstance(value, Stateful):
        value.clear_state()
    elif not _restores_in_place(value):
        return None
    elif isinstance(value, CONTAINERS):
        return map_items(_cleared, value)
    return value


def _are_alike(current: Any, state: Any) -> bool:
    """Whether both are dicts or both are sequences, so that their items correspond."""
    are_dicts = isinstance(current, dict) and isinstance(state, Mapping) and not stands_for_object(state)
    return are_dicts or (isinstance(current, SEQUENCES) and isinstance(state, SEQUENCES))


def _is_replaced(current: Any, state: Any) -> bool:
    """Whether the generator or Stateful object `current` had given way to something else when `state` was taken."""
    if not stands_for_object(state):
        return state is None
    if isinstance(current, Stateful):
        return state.blueprint.name != type(current).__qualname__ and _class_of(state.blueprint) is not None
    own = snapshot_of_generator(current)
    return (own.blueprint.name, own.get("bit_generator")) != (state.blueprint.name, state.get("bit_generator"))


class _Fit:
    """Lists the ways in which a state doesn't fit the value that it is to be restored into."""

    def __init__(self, may_resize: bool = False, may_lack_objects: bool = False) -> None:
        self._may_resize, self._may_lack_objects = may_resize, may_lack_objects

    def of(self, current: Any, state: Any, path: str) -> Iterator[str]:
        if isinstance(current, Stateful | RandomGenerator) and self._may_resize and _is_replaced(current, state):
            current = None
        if isinstance(current, Stateful):
            # A `set_state` of its own may make the missing objects before it calls ours.
            has_own_way = type(current).set_state is not Stateful.set_state
            yield from _Fit(self._may_resize, has_own_way).of_fields(current, state, path)
        elif isinstance(current, RandomGenerator):
            yield from self._of_generator(current, state, path)
        elif problems := [] if self._may_resize else list(self._of_size(current, state, path)):
            yield from problems
        elif stands_for_object(state):
            yield from self._of_missing_object(state, path)
        elif isinstance(state, CONTAINERS):
            yield from self._of_items(current, state, path)

    def of_fields(self, target: Stateful, state: Any, path: str) -> Iterator[str]:
        if not isinstance(state, Mapping):
            yield f"{path} needs a mapping, but its state is {state!r:.60}"
            return
        attributes, annotated = _restored_attributes(target, state), _undeclared_values(target)
        yield from _key_misfits(attributes, [key for key in state if key in attributes or key not in annotated], path)
        for key, name in attributes.items():
            if key in state:
                yield from self.of(getattr(target, name, None), state[key], f"{path}.{key}")

    def _of_generator(self, generator: RandomGenerator, state: Any, path: str) -> Iterator[str]:
        try:
            restore_generator(copy.deepcopy(generator), state)
        except (TypeError, ValueError, KeyError):
            yield f"{path} is a random generator, but its state is {state!r:.60}"

    def _of_size(self, current: Any, state: Any, path: str) -> Iterator[str]:
        """Arrays, tuples and the containers of objects have fixed sizes. Other containers may grow."""
        if isinstance(current, np.ndarray) and isinstance(state, np.ndarray):
            if current.size and current.shape != state.shape:
                yield f"{path} has shape {current.shape}, but its state has shape {state.shape}"
        elif isinstance(current, dict) and not isinstance(current, defaultdict) and _restores_in_place(current):
            if isinstance(state, Mapping):
                yield from _key_misfits(current, state, path)
            else:
                yield f"{path} needs a mapping, but its state is {state!r:.60}"
        elif isinstance(current, SEQUENCES):
            is_fixed = _restores_in_place(current) or (isinstance(current, tuple) and current and state is not None)
            if is_fixed and not (isinstance(state, SEQUENCES) and len(state) == len(current)):
                yield f"{path} has {len(current)} items, but its state is {state!r:.60}"

    def _of_missing_object(self, state: ObjectState, path: str) -> Iterator[str]:
        blueprint = state.blueprint
        if blueprint.module is None or self._may_lack_objects:
            return
        if _class_of(blueprint) is None:
            yield f"{path} held a {blueprint.name}, which its state alone can't make; put one there before restoring"
        else:
            yield from self.of_fields(_blank_object(blueprint), state, path)

    def _of_items(self, current: Any, state: Any, path: str) -> Iterator[str]:
        present = dict(items_of(current)) if _are_alike(current, state) else {}
        has_factory = getattr(current, "default_factory", None) is not None
        # The arrays in a container of plain data may have any shape, as the container may have any size.
        is_fixed = isinstance(current, tuple) or _restores_in_place(current)
        fit = self if is_fixed else _Fit(True, self._may_lack_objects)
        for key, item in items_of(state):
            if key in present or (isinstance(item, CONTAINERS) and not has_factory):
                step = f".{key}" if isinstance(state, dict) else f"[{key}]"
                yield from fit.of(present.get(key), item, path + step)


def _key_misfits(current: Mapping[Any, Any], saved: Iterable[Any], path: str) -> Iterator[str]:
    saved = dict.fromkeys(saved)
    yield from (f"{path} has no {key!r}, but its state does" for key in saved if key not in current)
    yield from (f"{path}.{key} is missing from the state" for key in current if key not in saved)


def _with_room(current: Any, state: Any) -> Any:
    """What is worth keeping of `current`, laid out as `state` is: its objects, and the types that `state` lacks."""
    if isinstance(current, Stateful | RandomGenerator):
        if _is_replaced(current, state):
            return None
        make_room(current, state)
        return current
    if isinstance(current, np.ndarray):
        return current if current.shape == getattr(state, "shape", None) else None
    if not isinstance(current, CONTAINERS):
        return current
    if not _are_alike(current, state) or not isinstance(state, CONTAINERS):
        return None
    present = dict(items_of(current))
    items = {key: _with_room(present.get(key), item) for key, item in items_of(state)}
    if not _lends_its_type(current, state):
        return containers.refilled(state, items)
    return containers.refilled_by_its_class(current, items)


def _lends_its_type(current: Any, state: Any) -> bool:
    """Whether `state` is in a stand-in for the type of the container `current`, or in that type itself."""
    if getattr(current, "_fields", None) != getattr(state, "_fields", None):
        return False
    if containers.is_stand_in(state):
        return isinstance(current, containers.base_of(state))
    # Of a subclass with attributes, only the items are stored.
    return isinstance(current, type(state)) and type(state) is not dict and containers.has_attributes(current)


def _restored(current: Any, state: Any) -> Any:
    """`current` holding `state` where it is restored in place, and else a copy of `state`."""
    if isinstance(current, Stateful):
        current.set_state(state)
        return current
    if isinstance(current, RandomGenerator):
        return restore_generator(current, state)
    if stands_for_object(state):
        is_generator = state.blueprint.module is None
        return new_generator(state) if is_generator else _blank_object(state.blueprint).set_state(state)
    if isinstance(state, ObjectState):
        return state.nested({key: _restored(None, item) for key, item in state.items()}, -1)
    if _are_alike(current, state) and not isinstance(state, CONTAINERS):
        state = dict(state)
    return _restored_container(current, state) if isinstance(state, CONTAINERS) else _copy_of_leaf(state)


def _restored_container(current: Any, state: Any) -> Any:
    is_alike = _are_alike(current, state)
    present = dict(items_of(current)) if is_alike else {}
    factory = getattr(current, "default_factory", None) if is_alike else None
    items = {}
    for key, item in items_of(state):
        # A factory may have side effects, such as a random draw, so it is called only for what can't do without it.
        if factory not in (None, containers.lost_default) and present.get(key) is None and _needs_model(item):
            present[key] = factory()  # type: ignore[misc]
        items[key] = _restored(present.get(key), item)
    # A state that was written by hand has plain containers where the field may have others.
    is_plain = type(state) in (dict, list, tuple) or (type(state) is deque and isinstance(current, deque))
    if is_alike and (_lends_its_type(current, state) or (is_plain and _can_hold(current, items))):
        return containers.refilled_by_its_class(current, items)
    return items if type(state) is UntypedDict else containers.refilled(state, items)


def _can_hold(container: Any, items: dict[Any, Any]) -> bool:
    return not hasattr(container, "_fields") or len(container) == len(items)


def _needs_model(state: Any) -> bool:
    """Whether it comes back whole only into an object that the user's code has made."""
    if stands_for_object(state):
        return state.blueprint.constants is None or any(map(_needs_model, state.values()))
    if isinstance(state, CONTAINERS):
        return containers.is_stand_in(state) or any(_needs_model(item) for _, item in items_of(state))
    return False

"""Copying the values of fields into a state, and back into the fields."""

import copy
import numbers
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.support import containers
from basic_model.support.containers import CONTAINERS, SEQUENCES, UntypedDict, items_of, map_items
from basic_model.support.generators import RandomGenerator
from basic_model.support.object_state import (
    Blueprint,
    ObjectState,
    fits_generator,
    new_generator,
    restore_generator,
    snapshot_of_generator,
    stands_for_object,
)
from basic_model.support.state_fields import (
    INSTANCE_FIELDS,
    HasFields,
    declared_attributes,
    has_own,
    is_data,
    restored_attributes,
    restores_in_place,
    saved_attributes,
)


def snapshot(value: Any) -> Any:
    """A copy of a field's value, with each generator and Stateful object in it as its state."""
    if type(value) in (int, float, str):
        return value
    if isinstance(value, HasFields):
        state = value.get_state()
        blueprint = Blueprint(type(value).__qualname__, type(value).__module__, constants_of(value))
        return ObjectState.of(state, blueprint) if type(state) is dict else state
    if isinstance(value, RandomGenerator):
        return snapshot_of_generator(value)
    if isinstance(value, ObjectState):
        return value.nested({key: snapshot(item) for key, item in value.items()}, +1)
    if isinstance(value, CONTAINERS):
        return map_items(snapshot, value)
    return _copy_of_leaf(value)


def restored(current: Any, state: Any) -> Any:
    """`current` holding `state` where it is restored in place, and else a copy of `state`."""
    if isinstance(current, HasFields):
        current.set_state(state)
        return current
    if isinstance(current, RandomGenerator):
        return restore_generator(current, state)
    if stands_for_object(state):
        is_generator = state.blueprint.module is None
        return new_generator(state) if is_generator else blank_object(state.blueprint).set_state(state)
    if isinstance(state, ObjectState):
        return state.nested({key: restored(None, item) for key, item in state.items()}, -1)
    if are_alike(current, state) and not isinstance(state, CONTAINERS):
        state = dict(state)
    return _restored_container(current, state) if isinstance(state, CONTAINERS) else _copy_of_leaf(state)


def make_room(target: Any, state: Any, has_dict_types: bool = False) -> None:
    """Give the fields the sizes and types that they have in `state`, so that `set_state` brings back exactly that.

    It is for an object that was built as the saved one was, so that what differs has changed since. Unless the
    state `has_dict_types` for certain, a plain dict in it goes into whatever kind of dict the field holds.
    """
    if not isinstance(target, HasFields) or not isinstance(state, Mapping):
        return
    for key, name in restored_attributes(target, state).items():
        current = getattr(target, name, None)
        if key in state and (resized := _with_room(current, state[key], has_dict_types)) is not current:
            setattr(target, name, resized)


def cleared(value: Any) -> Any:
    if isinstance(value, HasFields):
        value.clear_state()
    elif not restores_in_place(value):
        return None
    elif isinstance(value, CONTAINERS):
        return map_items(cleared, value)
    return value


def constants_of(child: HasFields) -> dict[str, Any] | None:
    """Its attributes that aren't state, if they are only numbers. With those it can be made without its constructor.

    Text isn't taken, as it may be a secret that the user never asked to save.
    """
    if has_own(type(child), "set_state"):
        return None
    fields = saved_attributes(child).values()
    others = {name: value for name, value in vars(child).items() if name not in fields}
    are_numbers = all(_is_numeric(value) for name, value in others.items() if name != INSTANCE_FIELDS)
    return others if are_numbers else None


def class_of(blueprint: Blueprint) -> Any:
    """The class from which a missing Stateful object can be made, or None."""
    if blueprint.constants is None or blueprint.module is None:
        return None
    return containers.loaded_subclass(
        HasFields, blueprint.module, blueprint.name, lambda cls: not has_own(cls, "set_state")
    )


def blank_object(blueprint: Blueprint) -> HasFields:
    blank = object.__new__(class_of(blueprint))
    vars(blank).update(blueprint.constants or {})
    return blank


def are_alike(current: Any, state: Any) -> bool:
    """Whether both are dicts or both are sequences, so that their items correspond."""
    are_dicts = isinstance(current, dict) and isinstance(state, Mapping) and not stands_for_object(state)
    return are_dicts or (isinstance(current, SEQUENCES) and isinstance(state, SEQUENCES))


def is_replaced(current: HasFields | RandomGenerator, state: Any) -> bool:
    """Whether the object `current` had given way to something else when `state` was taken."""
    if not isinstance(current, HasFields):
        is_other_kind = isinstance(state, ObjectState) and state.blueprint != snapshot_of_generator(current).blueprint
        return is_other_kind or not fits_generator(current, state)
    if stands_for_object(state):
        is_makeable = state.blueprint.module is None or class_of(state.blueprint) is not None
        return is_makeable and state.blueprint.name != type(current).__qualname__
    if has_own(type(current), "get_state") or isinstance(state, UntypedDict):
        return state is None
    if type(state) is not dict:
        return True
    # The earlier formats, and a parent's own `get_state`, give a child's state as a plain dict.
    keys = declared_attributes(current)
    return bool(keys) and keys.keys().isdisjoint(state)


def _copy_of_leaf(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.void):
        return copy.deepcopy(value)
    return copy.copy(value) if isinstance(value, set | bytearray) else value


def _is_numeric(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_numeric, value))
    return value is None or (isinstance(value, numbers.Number | np.bool_) and is_data(value))


def _with_room(current: Any, state: Any, has_dict_types: bool) -> Any:
    """What is worth keeping of `current`, laid out as `state` is: its objects, and the types that `state` lacks."""
    if isinstance(current, HasFields | RandomGenerator):
        if is_replaced(current, state):
            return None
        make_room(current, state, has_dict_types)
        return current
    if isinstance(current, np.ndarray):
        return current if current.shape == getattr(state, "shape", None) else None
    if not isinstance(current, CONTAINERS):
        return current
    if not are_alike(current, state) or not isinstance(state, CONTAINERS):
        return None
    present = dict(items_of(current))
    items = {key: _with_room(present.get(key), item, has_dict_types) for key, item in items_of(state)}
    if _lends_its_type(current, state) or (type(state) is dict and not has_dict_types):
        return containers.refilled_by_its_class(current, items)
    return containers.refilled(state, items)


def _lends_its_type(current: Any, state: Any) -> bool:
    """Whether `state` is in a stand-in for the type of the container `current`, or in that type itself."""
    if getattr(current, "_fields", None) != getattr(state, "_fields", None):
        return False
    if containers.is_stand_in(state):
        return isinstance(current, containers.base_of(state))
    # Of a subclass with attributes, only the items are stored.
    return isinstance(current, type(state)) and type(state) is not dict and containers.has_attributes(current)


def _restored_container(current: Any, state: Any) -> Any:
    is_alike = are_alike(current, state)
    present = dict(items_of(current)) if is_alike else {}
    factory = getattr(current, "default_factory", None) if is_alike else None
    items = {}
    for key, item in items_of(state):
        # A factory may have side effects, such as a random draw, so it is called only for what can't do without it.
        if factory and factory is not containers.lost_default and present.get(key) is None and _needs_model(item):
            present[key] = factory()
        items[key] = restored(present.get(key), item)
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

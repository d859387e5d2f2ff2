"""Objects that can hand over their state, and take it back."""

import copy as copying
import inspect
import numbers
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.generators import RandomGenerator, generator_state, set_generator_state
from basic_model.support.keywords import also_taking

Class = TypeVar("Class", bound=type)
_SEQUENCES = (list, tuple, deque)
_KEYS = "_stored_keys"


class Stateful:
    """An object whose named fields are its state. Those of a Model that is also Stateful go into its checkpoints.

    Fields may hold numbers, text, arrays, random generators and other Stateful objects, also inside lists,
    tuples, deques and dicts. Name them in the constructor, or annotate them under `@Stateful.infer_class_state`.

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
            class_: A subclass of Stateful. It inherits the fields of its bases, but needs the decorator for its own.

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
        return tuple(dict.fromkeys([*_declared_keys(type(self)), *vars(self).get("_instance_state_fields", ())]))

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot that later changes don't reach.

        Returns:
            A copy of each field, by name. A Stateful child or a generator is there as its own state, and a field that
                was never set as None.
        """
        return {key: _snapshot(getattr(self, name, None)) for key, name in _attributes_by_key(self).items()}

    @also_taking(value="state")
    def set_state(self, state: Mapping[str, Any]) -> Self:
        """Restore a snapshot. Stateful children and random generators are restored in place.

        Args:
            state: A result of `get_state`. Lists, deques and dicts of plain data may have any size.

        Returns:
            This object.

        Raises:
            InputError: A key, an array's shape, a tuple's length or the layout of a container of Stateful children
                differs. Nothing has been changed.
        """
        if problems := state_misfits(self, state):
            raise InputError("The state doesn't fit, so nothing was changed:\n  " + "\n  ".join(problems))
        for key, name in _attributes_by_key(self).items():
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
        self._instance_state_fields = (*vars(self).get("_instance_state_fields", ()), *value)


def stored(**attributes: str) -> Callable[[Class], Class]:
    """Class decorator for our own Stateful classes: `key="attribute"` for each field.

    The keys are the checkpoint format, and change only with a migration. The attributes are free to be renamed.
    """

    def declare(class_: Class) -> Class:
        setattr(class_, _KEYS, {name: key for key, name in attributes.items()})
        return class_

    return declare


def state_misfits(target: Stateful, state: Any) -> list[str]:
    """Every way in which `state` doesn't fit `target`."""
    return list(_misfits(target, state, type(target).__name__))


def make_room(target: Any, state: Any) -> None:
    """Empty each array or plain tuple whose size differs from its state's, so that `set_state` takes that."""
    if not isinstance(target, Stateful) or not isinstance(state, Mapping):
        return
    for key, name in _attributes_by_key(target).items():
        current, saved = getattr(target, name, None), state.get(key)
        make_room(current, saved)
        is_plain = isinstance(current, np.ndarray | tuple) and not _restores_in_place(current)
        if is_plain and type(saved) is type(current) and any(_misfits(current, saved, key)):
            setattr(target, name, None)


def objects_in(target: Stateful) -> set[str]:
    """The fields that hold Stateful objects or generators, whose state can be put only into ones that exist."""
    return {name for name in target.stateful_fields_names if _restores_in_place(getattr(target, name, None))}


def warn_of_unsaved_fields(target: Stateful) -> None:
    """Annotated data in a class without the decorator looks saved, and would start afresh at each restart."""
    for base in type(target).__mro__:
        for name in _annotated(base) if issubclass(base, Stateful) else ():
            value = getattr(target, name, None)
            is_data = isinstance(value, (numbers.Number, np.ndarray, dict, set, list, deque, Stateful))
            if is_data and name not in target.stateful_fields_names:
                warnings.warn(
                    f"{base.__name__}.{name} isn't saved with the run. Put @Stateful.infer_class_state above the "
                    "class, or annotate it as a ClassVar if it is no state.",
                    stacklevel=3,
                )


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


def _attributes_by_key(target: Stateful) -> dict[str, str]:
    keys = _declared_keys(type(target))
    return {keys.get(name, name): name for name in target.stateful_fields_names}


def _annotated(class_: type) -> tuple[str, ...]:
    return tuple(name for name, kind in inspect.get_annotations(class_).items() if "ClassVar" not in str(kind))


def _like(model: Any, items: Any) -> Any:
    """`items` in a container of the same type as `model`."""
    if isinstance(model, dict):
        container = copying.copy(model)  # keeps a defaultdict's factory
        container.clear()
        for key, item in items:
            container[key] = item
        return container
    if isinstance(model, deque):
        return deque(items, model.maxlen)
    return type(model)(*items) if hasattr(model, "_fields") else type(model)(items)


def _map_children(function: Callable[[Any], Any], container: Any) -> Any:
    if isinstance(container, dict):
        return _like(container, [(key, function(item)) for key, item in container.items()])
    return _like(container, [function(item) for item in container])


def _snapshot(value: Any) -> Any:
    if isinstance(value, Stateful):
        return value.get_state()
    if isinstance(value, (dict, *_SEQUENCES)):
        return _map_children(_snapshot, value)
    if isinstance(value, RandomGenerator):
        return generator_state(value)
    return value.copy() if isinstance(value, np.ndarray | set) else value


def _restores_in_place(value: Any) -> bool:
    if isinstance(value, (dict, *_SEQUENCES)):
        return any(map(_restores_in_place, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Stateful | RandomGenerator)


def _cleared(value: Any) -> Any:
    if isinstance(value, Stateful):
        value.clear_state()
    elif not _restores_in_place(value):
        return None
    elif isinstance(value, (dict, *_SEQUENCES)):
        return _map_children(_cleared, value)
    return value


def _misfits(current: Any, state: Any, path: str) -> Iterable[str]:
    if isinstance(current, Stateful):
        fields = {key: getattr(current, name, None) for key, name in _attributes_by_key(current).items()}
        yield from _key_misfits(fields, state, path)
    elif isinstance(current, dict):
        if _restores_in_place(current):
            yield from _key_misfits(current, state, path)
    elif isinstance(current, _SEQUENCES):
        if _restores_in_place(current) or (isinstance(current, tuple) and current and state is not None):
            if not isinstance(state, _SEQUENCES) or len(state) != len(current):
                yield f"{path} has {len(current)} items, but its state is {state!r:.60}"
                return
            for index, (item, saved) in enumerate(zip(current, state, strict=True)):
                yield from _misfits(item, saved, f"{path}[{index}]")
    elif _restores_in_place(current):
        try:
            _restored(copying.deepcopy(current), state)
        except (TypeError, ValueError, KeyError):
            yield f"{path} is a random generator, but its state is {state!r:.60}"
    elif (
        isinstance(current, np.ndarray)
        and isinstance(state, np.ndarray)
        and current.size
        and current.shape != state.shape
    ):
        yield f"{path} has shape {current.shape}, but its state has shape {state.shape}"


def _key_misfits(current: Mapping[Any, Any], state: Any, path: str) -> Iterable[str]:
    if not isinstance(state, Mapping):
        yield f"{path} needs a mapping, but its state is {state!r:.60}"
        return
    yield from (f"{path} has no {key!r}, but its state does" for key in state if key not in current)
    for key, item in current.items():
        if key in state:
            yield from _misfits(item, state[key], f"{path}.{key}")
        else:
            yield f"{path}.{key} is missing from the state"


def _restored(current: Any, state: Any) -> Any:
    """`current` holding `state` where it is restored in place, else a copy of `state` in the types of `current`."""
    if isinstance(current, Stateful):
        current.set_state(state)
    elif isinstance(current, RandomGenerator):
        set_generator_state(current, state)
    elif isinstance(current, dict) and isinstance(state, Mapping):
        return _like(current, [(key, _restored(current.get(key), item)) for key, item in state.items()])
    elif isinstance(current, _SEQUENCES) and isinstance(state, _SEQUENCES):
        models = current if len(current) == len(state) else [None] * len(state)
        return _like(current, [_restored(model, item) for model, item in zip(models, state, strict=True)])
    else:
        return _snapshot(state)
    return current

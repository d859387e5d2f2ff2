"""Objects that can hand over their state, and take it back."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.generators import RandomGenerator
from basic_model.support.keywords import also_taking
from basic_model.support.state_copies import cleared, constants_of, restored, snapshot
from basic_model.support.state_copies import make_room as make_room
from basic_model.support.state_fields import (
    INSTANCE_FIELDS,
    KEYS,
    HasFields,
    annotated_names,
    declared_keys,
    holding,
    restored_attributes,
    saved_attributes,
    walk,
    warn_of_unsavable,
)
from basic_model.support.state_fit import Fit

Class = TypeVar("Class", bound=type)


class Stateful(HasFields):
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
        for name in annotated_names(class_):
            if not hasattr(class_, name):
                setattr(class_, name, None)
        return stored(**{name: name for name in annotated_names(class_)})(class_)

    @property
    def stateful_fields_names(self) -> tuple[str, ...]:
        """The attributes that are state: those of the class and its bases, then those given to the constructor."""
        return tuple(dict.fromkeys([*declared_keys(type(self)), *vars(self).get(INSTANCE_FIELDS, ())]))

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot that later changes don't reach.

        Returns:
            A copy of each field, by name. A Stateful child or a generator is there as its own state, and a field that
                was never set as None.
        """
        with holding(self):
            warn_of_unsavable(self)
            return {key: snapshot(getattr(self, name, None)) for key, name in saved_attributes(self).items()}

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
        if problems := list(Fit().of_fields(self, state, type(self).__name__)):
            raise InputError("The state doesn't fit, so nothing was changed:\n  " + "\n  ".join(problems))
        for key, name in restored_attributes(self, state).items():
            setattr(self, name, restored(getattr(self, name, None), state[key]))
        return self

    def clear_state(self) -> None:
        """Set every value to None. Children, generators and their containers stay, for `set_state` to fill again."""
        for name in self.stateful_fields_names:
            setattr(self, name, cleared(getattr(self, name, None)))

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
        self._instance_state_fields = (*vars(self).get(INSTANCE_FIELDS, ()), *value)


def stored(**attributes: str) -> Callable[[Class], Class]:
    """Class decorator for our own Stateful classes: `key="attribute"` for each field.

    The keys are the checkpoint format, and change only with a migration. The attributes are free to be renamed.
    """

    def declare(class_: Class) -> Class:
        setattr(class_, KEYS, {name: key for key, name in attributes.items()})
        return class_

    return declare


def state_misfits(target: Stateful, state: Any, after_making_room: bool = False) -> list[str]:
    """Every way in which `state` doesn't fit `target`, or wouldn't even after `make_room`."""
    return list(Fit(after_making_room).of_object(target, state, type(target).__name__))


def layout_of(target: Stateful) -> str:
    """A digest of the sizes in its fields, which tells whether two objects were built alike."""
    sizes = []
    for path, value in walk(target, "", set()):
        if isinstance(value, np.ndarray):
            sizes.append((path, value.shape))
        elif isinstance(value, deque):
            sizes.append((path, (value.maxlen,)))
        elif isinstance(value, tuple | Stateful | RandomGenerator):
            sizes.append((path, (len(value),) if isinstance(value, tuple) else ()))
    return hashlib.sha256(ascii(sizes).encode()).hexdigest()


def objects_in(target: Stateful) -> set[str]:
    """The paths of the Stateful objects in its fields whose state can be put only into ones that exist."""
    found = walk(target, "", set())
    return {path[1:] for path, item in found if path and isinstance(item, Stateful) and constants_of(item) is None}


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

"""The one rule for saving an object: its declared fields, and each plain attribute that changed after construction.

`track` notes how an object was constructed, `snapshot` takes its state as data, and `restore` puts that back.
`Stateful` declares fields. An object that isn't tracked has no state but its declared fields.
"""

import functools
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.keywords import also_taking
from basic_model.support.state import fields, records
from basic_model.support.state.baseline import Baseline
from basic_model.support.state.contents import CONTAINERS, map_items
from basic_model.support.state.copier import Copier
from basic_model.support.state.fields import HasState
from basic_model.support.state.restorer import MAY_RESIZE, Restorer, holds_objects

Class = TypeVar("Class", bound=type)
State = dict[str, Any]


class Stateful(HasState):
    """An object with declared fields, which are always part of its state, whether they have changed or not.

    Fields may hold numbers, text, arrays, random generators, plain objects and other Stateful objects, in any
    containers. Name them in the constructor, or annotate them under `@Stateful.infer_class_state`.

    An agent, a callback, an environment and a Model that is Stateful need to declare nothing: their checkpoints also
    have every plain attribute that has changed since they were constructed.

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
        names = fields.annotated_names(class_, class_variables=False)
        for name in names:
            if not hasattr(class_, name):
                setattr(class_, name, None)
        return stored(**{name: name for name in names})(class_)

    @property
    def stateful_fields_names(self) -> tuple[str, ...]:
        """The declared fields: those of the class and its bases, then those given to the constructor."""
        names = [*fields.declared_keys(type(self)), *vars(self).get(fields.INSTANCE_FIELDS, ())]
        return tuple(dict.fromkeys(names))

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot that later changes don't reach.

        Returns:
            A copy of each field, by name. A Stateful child or a generator is there as its own state, and a field that
                was never set as None. Any other attributes that are state lie under the key `__changes__`.
        """
        return _take(self)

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
        _put_back(self, state)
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
        """Declare more fields than those that were passed to the constructor."""
        self._instance_state_fields = (*vars(self).get(fields.INSTANCE_FIELDS, ()), *value)


def stored(**attributes: str) -> Callable[[Class], Class]:
    """Class decorator for our own Stateful classes: `key="attribute"` for each field.

    The keys are the checkpoint format, and change only with a migration. The attributes are free to be renamed.
    """

    def declare(class_: Class) -> Class:
        setattr(class_, fields.KEYS, {name: key for key, name in attributes.items()})
        return class_

    return declare


def unsaved(*patterns: str) -> Callable[[Class], Class]:
    """Class decorator that names attributes which are no state, though they change. `*` stands for any characters."""

    def declare(class_: Class) -> Class:
        setattr(class_, fields.UNSAVED, patterns)
        return class_

    return declare


def track(target: object) -> None:
    """Note that an object is fully constructed, so that what changes in it from here on is state."""
    if _baseline_of(target) is None:
        vars(target)[fields.BASELINE] = _Construction(target)


def tracked_after_init(class_: Any) -> None:
    """Have each object of this very class tracked as its constructor returns."""
    own_constructor = vars(class_).get("__init__")

    @functools.wraps(class_.__init__)
    def construct_and_track(self: object, *args: Any, **kwargs: Any) -> None:
        if own_constructor:
            own_constructor(self, *args, **kwargs)
        else:
            super(class_, self).__init__(*args, **kwargs)
        # Otherwise a subclass's constructor has called this one, and may set more.
        if type(self) is class_:
            track(self)

    class_.__init__ = construct_and_track


def snapshot(target: object) -> State:
    """The state of any object, as data."""
    if isinstance(target, Stateful):
        return target.get_state()
    return _take(target)


def restore(target: object, state: Mapping[str, Any]) -> None:
    """Put a snapshot into an object that was constructed as the saved one was. Its fields may have grown since."""
    outer = MAY_RESIZE.set(True)
    try:
        if isinstance(target, Stateful):
            target.set_state(state)
        else:
            _put_back(target, state)
    finally:
        MAY_RESIZE.reset(outer)


def partial_snapshot(target: object, left_out: Collection[str]) -> State:
    """The state of an object without some of its declared fields, by their keys. No `get_state` of its own is asked."""
    return _take(target, left_out)


def restore_partial(target: object, state: Mapping[str, Any]) -> None:
    """Put a `partial_snapshot` back. The fields that it lacks stay as they are."""
    _put_back(target, records.Record(records.STATEFUL, state, is_partial=True))


def misfits(target: object, state: Any) -> list[str]:
    """Every way in which `state` doesn't fit, so that restoring it would be refused."""
    if state is None:
        return [f"{type(target).__name__} is missing from the state"]
    if isinstance(target, Stateful) and fields.overrides(target, "get_state"):
        return []
    restorer = _prepared(target, state)
    # A `set_state` of its own may make the missing objects before it calls ours.
    if isinstance(target, Stateful) and fields.overrides(target, "set_state"):
        return _named(target, restorer.misfits)
    return _named(target, restorer.misfits + restorer.missing)


class _Construction(Baseline):
    """A tracked object's baseline, with the `shapes` that its constructor gave the arrays among its fields."""

    def __init__(self, target: object) -> None:
        super().__init__({"self": target})
        values = {key: getattr(target, name, None) for key, name in fields.fields_of(target).items()}
        self.shapes = {key: value.shape for key, value in values.items() if isinstance(value, np.ndarray)}


def _baseline_of(target: object) -> _Construction | None:
    baseline = getattr(target, "__dict__", {}).get(fields.BASELINE)
    # A shallow copy of a tracked object has the original's baseline, which doesn't count.
    if isinstance(baseline, _Construction) and baseline.values["self"] is target:
        return baseline
    return None


def _take(target: object, left_out: Collection[str] = ()) -> State:
    baseline = _baseline_of(target)
    copier = Copier(baseline.names if baseline else {})
    state = copier.root(target, left_out)
    if baseline:
        state.details["shapes"] = baseline.shapes
        if changes := baseline.changes(copier):
            state[records.CHANGES] = changes
    return state


def _prepared(target: object, state: Any) -> Restorer:
    """A Restorer that has checked the state against the target, and has changed nothing yet."""
    baseline = _baseline_of(target)
    is_a_snapshot = isinstance(state, records.Record)
    # If both were constructed alike, a field of another size has grown since.
    is_alike = baseline is not None and getattr(state, "details", {}).get("shapes", baseline.shapes) == baseline.shapes
    restorer = Restorer(baseline.values if baseline else {}, MAY_RESIZE.get() or is_alike, is_exact=is_a_snapshot)
    restorer.prepare_fields(target, state)
    if isinstance(state, Mapping) and (is_a_snapshot or records.CHANGES in state):
        (baseline or Baseline({})).prepare(restorer, state.get(records.CHANGES, {}))
    return restorer


def _put_back(target: object, state: Mapping[str, Any]) -> None:
    restorer = _prepared(target, state)
    if problems := _named(target, restorer.misfits + restorer.missing):
        raise InputError("The state doesn't fit, so nothing was changed:\n  " + "\n  ".join(problems))
    restorer.apply()
    if restorer.lost:
        warnings.warn(
            f"{', '.join(_named(target, restorer.lost[:10]))} can't be restored from data alone. If it matters, keep "
            "it in numbers, arrays and plain objects, or give the class its own get_state and set_state.",
            stacklevel=1,
        )


def _named(target: object, texts: list[str]) -> list[str]:
    """The texts with the name of the target's class in place of the `self` that each starts with."""
    return [type(target).__name__ + text.removeprefix("self") for text in texts]


def _cleared(value: Any) -> Any:
    if not holds_objects(value):
        return None
    if isinstance(value, Stateful):
        value.clear_state()
    return map_items(_cleared, value) if isinstance(value, CONTAINERS) else value

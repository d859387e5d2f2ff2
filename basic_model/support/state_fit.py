"""Checking that a state fits the fields that it is for, before any of them is changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from basic_model.support.containers import CONTAINERS, SEQUENCES, items_of
from basic_model.support.generators import RandomGenerator
from basic_model.support.object_state import ObjectState, fits_generator, stands_for_object
from basic_model.support.own_code import is_ours
from basic_model.support.state_copies import are_alike, blank_object, class_of, is_replaced
from basic_model.support.state_fields import (
    HasFields,
    has_own,
    restored_attributes,
    restores_in_place,
    undeclared_values,
)


class Fit:
    """Lists the ways in which a state doesn't fit the value that it is to be restored into."""

    def __init__(self, may_resize: bool = False, may_lack_objects: bool = False) -> None:
        self._may_resize, self._may_lack_objects = may_resize, may_lack_objects

    def of(self, current: Any, state: Any, path: str) -> Iterator[str]:
        if isinstance(current, HasFields | RandomGenerator) and self._may_resize and is_replaced(current, state):
            current = None
        if isinstance(current, HasFields):
            yield from self.of_object(current, state, path)
        elif isinstance(current, RandomGenerator):
            if not fits_generator(current, state):
                yield f"{path} is a random generator, but its state is {state!r:.60}"
        elif not self._may_resize and (problems := list(self._of_size(current, state, path))):
            yield from problems
        elif stands_for_object(state):
            yield from self._of_missing_object(state, path)
        elif isinstance(state, CONTAINERS):
            yield from self._of_items(current, state, path)

    def of_object(self, target: HasFields, state: Any, path: str) -> Iterator[str]:
        if not is_ours(target) and has_own(type(target), "get_state") and has_own(type(target), "set_state"):
            # Only the user's own methods know what its state looks like.
            if state is None:
                return iter([f"{path} is missing from the state"])
            return iter(())
        # A `set_state` of its own may make the missing objects before it calls ours.
        return Fit(self._may_resize, has_own(type(target), "set_state")).of_fields(target, state, path)

    def of_fields(self, target: HasFields, state: Any, path: str) -> Iterator[str]:
        if not isinstance(state, Mapping):
            yield f"{path} needs a mapping, but its state is {state!r:.60}"
            return
        attributes, annotated = restored_attributes(target, state), undeclared_values(target)
        yield from _key_misfits(attributes, [key for key in state if key in attributes or key not in annotated], path)
        for key, name in attributes.items():
            if key in state:
                yield from self.of(getattr(target, name, None), state[key], f"{path}.{key}")

    def _of_size(self, current: Any, state: Any, path: str) -> Iterator[str]:
        """Arrays, tuples and the containers of objects have fixed sizes. Other containers may grow."""
        if isinstance(current, np.ndarray) and isinstance(state, np.ndarray):
            if current.size and current.shape != state.shape:
                yield f"{path} has shape {current.shape}, but its state has shape {state.shape}"
        elif isinstance(current, dict) and not isinstance(current, defaultdict) and restores_in_place(current):
            if isinstance(state, Mapping):
                yield from _key_misfits(current, state, path)
            else:
                yield f"{path} needs a mapping, but its state is {state!r:.60}"
        elif isinstance(current, SEQUENCES):
            is_fixed = restores_in_place(current) or (isinstance(current, tuple) and current and state is not None)
            if is_fixed and not (isinstance(state, SEQUENCES) and len(state) == len(current)):
                yield f"{path} has {len(current)} items, but its state is {state!r:.60}"

    def _of_missing_object(self, state: ObjectState, path: str) -> Iterator[str]:
        blueprint = state.blueprint
        if blueprint.module is None or self._may_lack_objects:
            return
        if class_of(blueprint) is None:
            yield f"{path} held a {blueprint.name}, which its state alone can't make; put one there before restoring"
        else:
            yield from self.of_fields(blank_object(blueprint), state, path)

    def _of_items(self, current: Any, state: Any, path: str) -> Iterator[str]:
        present = dict(items_of(current)) if are_alike(current, state) else {}
        has_factory = getattr(current, "default_factory", None) is not None
        # The arrays in a container of plain data may have any shape, as the container may have any size.
        is_fixed = isinstance(current, tuple) or restores_in_place(current)
        fit = self if is_fixed else Fit(True, self._may_lack_objects)
        for key, item in items_of(state):
            if present.get(key) is not None or (isinstance(item, CONTAINERS) and not has_factory):
                step = f".{key}" if isinstance(state, dict) else f"[{key}]"
                yield from fit.of(present.get(key), item, path + step)


def _key_misfits(current: Mapping[Any, Any], saved: Iterable[Any], path: str) -> Iterator[str]:
    saved = dict.fromkeys(saved)
    yield from (f"{path} has no {key!r}, but its state does" for key in saved if key not in current)
    yield from (f"{path}.{key} is missing from the state" for key in current if key not in saved)

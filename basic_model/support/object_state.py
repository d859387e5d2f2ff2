"""The state of a generator or a Stateful object that lies in a field, with what it takes to make that object anew."""

import copy
import random
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from basic_model.support.generators import RandomGenerator, generator_state, set_generator_state

_GENERATORS = {"Generator": np.random.Generator, "RandomState": np.random.RandomState, "Random": random.Random}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}
_PYTHON = "python"  # the key of a `random.Random`'s state, which is a tuple


@dataclass(frozen=True)
class Blueprint:
    """How to make an object for a state to go into.

    Attributes:
        name: The qualified name of its class.
        module: The module of that class. None for a random generator.
        constants: Its attributes that aren't state. None if they can't be stored, and it can't be made.
        nesting: How many snapshots have been taken of this state itself. A field may hold a result of `get_state`,
            and must get that back, and not the object.
    """

    name: str
    module: str | None = None
    constants: dict[str, Any] | None = field(default_factory=dict)
    nesting: int = 0


class ObjectState(dict[str, Any]):
    """An object's state, which also says what kind of object it came from."""

    blueprint: Blueprint

    @classmethod
    def of(cls, items: dict[str, Any], blueprint: Blueprint) -> "ObjectState":
        state = cls(items)
        state.blueprint = blueprint
        return state

    def nested(self, items: dict[str, Any], change: int) -> "ObjectState":
        return self.of(items, replace(self.blueprint, nesting=self.blueprint.nesting + change))


def stands_for_object(state: object) -> bool:
    return isinstance(state, ObjectState) and not state.blueprint.nesting


def snapshot_of_generator(generator: RandomGenerator) -> ObjectState:
    name = next(name for name, kind in _GENERATORS.items() if isinstance(generator, kind))
    state = generator_state(generator)
    return ObjectState.of({_PYTHON: state} if name == "Random" else state, Blueprint(name))


def restore_generator(generator: RandomGenerator, state: Any) -> RandomGenerator:
    """`state` is from `snapshot_of_generator`, or is the generator's own."""
    is_wrapped = isinstance(generator, random.Random) and isinstance(state, dict)
    set_generator_state(generator, state[_PYTHON] if is_wrapped else state)
    return generator


def fits_generator(generator: RandomGenerator, state: Any) -> bool:
    try:
        restore_generator(copy.deepcopy(generator), state)
    except (TypeError, ValueError, LookupError):
        return False
    return True


def new_generator(state: ObjectState) -> RandomGenerator:
    if state.blueprint.name == "Random":
        return restore_generator(random.Random(), state)
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    return restore_generator(_GENERATORS[state.blueprint.name](bits), state)

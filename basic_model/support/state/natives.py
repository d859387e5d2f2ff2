"""Objects that keep their state in C, but have calls to read and write it: random generators, and some simulators."""

import random
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from basic_model.support.state.records import package_of

RandomGenerator = np.random.Generator | np.random.RandomState | random.Random

_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


class Native(NamedTuple):
    """`read` gives an object's state as a dict of data, and `write` takes the object and such a dict."""

    read: Callable[[Any], dict[str, Any]]
    write: Callable[[Any, Any], None]


# By the package and the name of a class, so that adding one imports nothing.
NATIVES: dict[tuple[str, str], Native] = {}


def native_of(class_: type) -> Any:
    """The `Native` for a class or one of its bases, or None."""
    found = (NATIVES.get((package_of(base), base.__name__)) for base in class_.__mro__)
    return None if class_ is random.SystemRandom else next(filter(None, found), None)


def read_native(value: object) -> dict[str, Any]:
    return native_of(type(value)).read(value)


def write_native(value: object, state: Mapping[str, Any]) -> None:
    native_of(type(value)).write(value, state)


def generator_name(generator: object) -> str | None:
    """The name by which `new_generator` makes another like it. None if it is no generator."""
    for class_ in np.random.Generator, np.random.RandomState, random.Random:
        if isinstance(generator, class_):
            return class_.__name__
    return None


def new_generator(name: str, state: Mapping[str, Any]) -> RandomGenerator:
    if name == "Random":
        generator: RandomGenerator = random.Random()
    elif name == "RandomState":
        generator = np.random.RandomState(_BIT_GENERATORS[state["bit_generator"]]())
    else:
        generator = np.random.Generator(_BIT_GENERATORS[state["bit_generator"]]())
    write_native(generator, state)
    return generator


def _write_generator(generator: np.random.Generator, state: Mapping[str, Any]) -> None:
    generator.bit_generator.state = dict(state)


def _write_random(generator: random.Random, state: Any) -> None:
    """Set the state of Python's generator, from a snapshot's dict or from the result of its own `getstate`."""
    generator.setstate(state["python"] if isinstance(state, Mapping) else state)


NATIVES["numpy", "Generator"] = Native(lambda generator: generator.bit_generator.state, _write_generator)
NATIVES["numpy", "RandomState"] = Native(lambda old: old.get_state(legacy=False), np.random.RandomState.set_state)
NATIVES["random", "Random"] = Native(lambda generator: {"python": generator.getstate()}, _write_random)

"""Lets Python's `random` take its old arguments. Its generator is the same, so a seed gives the old numbers."""

import numbers
import random
from collections.abc import Callable, MutableSequence, Set
from types import ModuleType
from typing import Any

from basic_model.compat.dropped.python import whole_number

_todays = dict(vars(random.Random))


def mend_random(module: ModuleType) -> None:
    # The module's functions are the methods of one generator.
    shared = vars(module)["seed"].__self__
    for method in seed, sample, shuffle, randrange:
        setattr(random.Random, method.__name__, method)
        setattr(module, method.__name__, getattr(shared, method.__name__))


def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    """Seed the generator with any hashable, such as a NumPy integer."""
    if isinstance(a, numbers.Integral):
        a = int(a)
    elif not isinstance(a, float | str | bytes | bytearray | None):
        a = hash(a) % 2**64
    _todays["seed"](self, a, version)


def sample(self: random.Random, population: Any, k: int, **kwargs: Any) -> list[Any]:
    """Sample from a sequence or from a set."""
    if isinstance(population, Set):
        population = tuple(population)
    return _todays["sample"](self, population, k, **kwargs)


def shuffle(self: random.Random, x: MutableSequence[Any], random: Callable[[], float] | None = None) -> None:
    """Shuffle in place, by the draws of `random` if given. Programs pass a constant to shuffle two lists alike."""
    if random is None:
        _todays["shuffle"](self, x)
        return
    for last in range(len(x) - 1, 0, -1):
        chosen = int(random() * (last + 1))
        x[last], x[chosen] = x[chosen], x[last]


def randrange(self: random.Random, start: Any, stop: Any = None, step: Any = 1) -> int:
    """Draw from a range whose bounds may be whole floats. `randint` calls this too."""
    # Replay buffers call this for each row of a batch.
    if type(start) is type(stop) is type(step) is int:
        return _todays["randrange"](self, start, stop, step)
    return _todays["randrange"](self, whole_number(start), whole_number(stop), whole_number(step))

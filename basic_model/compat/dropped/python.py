"""What Python's own library has dropped."""

import functools
import inspect
import numbers
from collections.abc import Callable, Set
from typing import Any, NamedTuple

from basic_model.compat import old_promotion


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def mend_random(random: Any) -> None:
    """A seed could be any hashable, such as a NumPy integer, and a population could be a set."""
    seed, sample = random.seed, random.sample

    @functools.wraps(seed)
    def old_seed(a: Any = None, version: int = 2) -> None:
        is_taken = isinstance(a, int | float | str | bytes | bytearray | None)
        seed(a if is_taken else int(a) if isinstance(a, numbers.Integral) else hash(a), version)

    @functools.wraps(sample)
    def old_sample(population: Any, k: int, **kwargs: Any) -> list[Any]:
        return sample(tuple(population) if isinstance(population, Set) else population, k, **kwargs)

    random.seed, random.sample = old_seed, old_sample


def mend_threading(threading: Any) -> None:
    threading.Thread.isAlive = threading.Thread.is_alive
    old_promotion.use_in_new_threads(threading)

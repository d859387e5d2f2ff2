"""The random streams of a run, all derived from its one seed and none shared with another seed's."""

import enum
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from basic_model.support.stateful import Stateful


class Stream(enum.IntEnum):
    ENVIRONMENTS = 0
    RESTARTS = 1
    EVALUATION = 2
    AGENT = 3
    GLOBAL = 4
    WORKERS = 5
    DATASET = 6
    OPPONENTS = 7


def derived_seed(seed: int, stream: Stream, index: int = 0) -> int:
    """A 32-bit seed, which is all that some simulators take."""
    return int(np.random.SeedSequence(seed, spawn_key=(int(stream), index)).generate_state(1)[0])


def environment_seeds(seed: int, count: int, first_index: int = 0) -> list[int]:
    """A seed for each of `count` environments. `first_index` is the first one's place among all of the run's."""
    return [derived_seed(seed, Stream.ENVIRONMENTS, first_index + index) for index in range(count)]


def global_random_states() -> dict[str, Any]:
    """The states of `random` and `np.random`, which users' agents and environments often draw from."""
    return {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}


def set_global_random_states(states: Mapping[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])


class GlobalRandomState(Stateful):
    """`random` and `np.random` as a part of a run's state."""

    def get_state(self) -> dict[str, Any]:
        return global_random_states()

    def set_state(self, state: Mapping[str, Any]) -> Self:
        set_global_random_states(state)
        return self


def seed_globally(seed: int) -> None:
    random.seed(derived_seed(seed, Stream.GLOBAL))
    np.random.seed(derived_seed(seed, Stream.GLOBAL, 1))


@contextmanager
def global_random_state(seed: int | None = None) -> Iterator[None]:
    """Undo what this block does to `random` and `np.random`. With a seed, the block draws from that."""
    before = global_random_states()
    if seed is not None:
        seed_globally(seed)
    try:
        yield
    finally:
        set_global_random_states(before)

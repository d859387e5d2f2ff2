"""Generators with the methods of `RandomState`, which Gym's had."""

import hashlib
import secrets
from typing import Any

import numpy as np

__all__ = ["create_seed", "hash_seed", "np_random"]


def np_random(seed: int | None = None) -> tuple[np.random.RandomState, int]:
    """A generator and its seed."""
    sequence: Any = np.random.SeedSequence(seed)
    return np.random.RandomState(np.random.MT19937(sequence)), sequence.entropy


def create_seed(a: int | None = None, max_bytes: int = 8) -> int:
    return secrets.randbits(8 * max_bytes) if a is None else a % 256**max_bytes


def hash_seed(seed: int | None = None, max_bytes: int = 8) -> int:
    digest = hashlib.sha512(str(create_seed() if seed is None else seed).encode()).digest()
    return int.from_bytes(digest[:max_bytes], "little")


class BothGenerators(np.random.Generator):
    """Gymnasium's code calls `integers` on it, and the program's `randint`. They draw from one stream."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np.random.RandomState(self.bit_generator), name)

    def seed(self, seed: int | None = None) -> None:
        self.bit_generator.state = type(self.bit_generator)(seed).state


def _get(owner: Any) -> BothGenerators:
    if type(generator := vars(owner).get("_np_random")) is not BothGenerators:
        generator = vars(owner)["_np_random"] = BothGenerators(np.random.default_rng(generator).bit_generator)
    return generator


def _set(owner: Any, generator: Any) -> None:
    vars(owner)["_np_random"] = generator


NP_RANDOM = property(_get, _set)  # in place of the property of Gymnasium's environments and spaces

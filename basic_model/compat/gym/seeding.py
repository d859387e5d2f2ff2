"""Gym's random generators. A seed gives the numbers that it gave there."""

import hashlib
import secrets
from typing import Any

import numpy as np

__all__ = ["create_seed", "hash_seed", "np_random"]

_WORD = 2**32


def np_random(seed: int | None = None) -> tuple[np.random.RandomState, int]:
    """Make a generator, and return it with its seed."""
    seed = create_seed(seed)
    # The generator takes the hash as words of 32 bits, without leading zeros.
    high, low = divmod(hash_seed(seed), _WORD)
    words = [low, high] if high else [low]
    return np.random.RandomState(words), seed


def create_seed(a: int | None = None, max_bytes: int = 8) -> int:
    if a is None:
        return secrets.randbits(8 * max_bytes)
    return int(a) % 256**max_bytes


def hash_seed(seed: int | None = None, max_bytes: int = 8) -> int:
    if seed is None:
        seed = create_seed(max_bytes=max_bytes)
    digest = hashlib.sha512(str(seed).encode()).digest()
    return int.from_bytes(digest[:max_bytes], "little")


class OldGenerator(np.random.Generator):
    """A `RandomState`, as Gym's generators were, in the class that Gymnasium expects."""

    def __init__(self, random_state: np.random.RandomState) -> None:
        super().__init__(random_state._bit_generator)  # noqa: SLF001, it has no public name
        self.random_state = random_state

    def __reduce__(self) -> tuple[Any, ...]:
        return OldGenerator, (self.random_state,)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
        if high is None:
            low, high = 0, low
        return self.random_state.randint(low, high + endpoint, size, dtype)


def _forwarding(name: str) -> property:
    return property(lambda generator: getattr(generator.random_state, name))


# The methods that both classes have use other algorithms today.
for _name in dir(np.random.RandomState):
    if not _name.startswith("_"):
        setattr(OldGenerator, _name, _forwarding(_name))


def _get_generator(owner: Any) -> OldGenerator:
    generator = vars(owner).get("_np_random")
    if isinstance(generator, OldGenerator):
        return generator
    if isinstance(generator, np.random.Generator):
        generator = np.random.RandomState(generator.bit_generator)
    old = vars(owner)["_np_random"] = OldGenerator(generator or np.random.RandomState())
    return old


def _set_generator(owner: Any, generator: Any) -> None:
    vars(owner)["_np_random"] = generator


def seed_generator(owner: Any, seed: int | None = None) -> list[int]:
    """The `seed` method of environments."""
    owner.np_random, seed = np_random(seed)
    return [seed]


# This replaces the property `np_random` of Gymnasium's environments and spaces.
NP_RANDOM = property(_get_generator, _set_generator)

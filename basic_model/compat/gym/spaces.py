"""Makes Gymnasium's spaces behave as Gym's did. The classes themselves change, as its environments make them too."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from basic_model.compat.gym.seeding import NP_RANDOM, OldGenerator, np_random
from basic_model.compat.lookalike import lookalike

_spaces: Any = gymnasium.spaces
_SHARED = OldGenerator(np.random.RandomState())


def old_spaces() -> ModuleType:
    _spaces.Space.np_random = NP_RANDOM
    _spaces.Space.seed = _seed_space
    # A program's own space may not call `__init__`.
    for name in "dtype", "_shape", "_np_random":
        setattr(_spaces.Space, name, None)
    for kind in _spaces.Space, _spaces.Box, _spaces.MultiBinary, _spaces.MultiDiscrete:
        kind.shape = kind.shape.setter(_set_shape)
    _spaces.Box.contains = _is_within
    _spaces.Dict.__init__ = _keeping_an_ordered_dict(_spaces.Dict.__init__)
    _spaces.Discrete.__init__ = _taking_any_count(_spaces.Discrete.__init__)
    _spaces.Discrete.sample = _giving_an_int(_spaces.Discrete.sample)

    prng = lookalike("gym.spaces.prng", {"np_random": _SHARED, "seed": _seed_every_space})
    files = {"prng": prng, "dict_space": _spaces.dict, "tuple_space": _spaces.tuple, "seed": _seed_every_space}
    return lookalike("gym.spaces", files, _spaces)


def _seed_space(space: Any, seed: int | None = None) -> list[int]:
    """Give one space a generator of its own, even after `_seed_every_space`."""
    random_state, seed = np_random(seed)
    space.np_random = OldGenerator(random_state)
    return [seed]


def _seed_every_space(seed: int | None = None) -> None:
    """Have the spaces draw from one seeded generator, as they did up to Gym 0.10."""
    _SHARED.random_state.seed(seed)
    _spaces.Space.np_random = _SHARED


def _set_shape(space: gymnasium.Space, shape: tuple[int, ...]) -> None:
    vars(space)["_shape"] = shape


def _is_within(box: gymnasium.spaces.Box, x: Any) -> bool:
    """Whether `x` has the box's shape and is within its bounds. Its type doesn't matter."""
    x = np.asarray(x)
    if x.shape != box.shape or x.dtype.kind not in "biuf":
        return False
    return bool(np.all((box.low <= x) & (x <= box.high)))


def _keeping_an_ordered_dict(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def old(space: Any, *args: Any, **kwargs: Any) -> None:
        initialize(space, *args, **kwargs)
        space.spaces = OrderedDict(space.spaces)

    return old


def _taking_any_count(initialize: Callable[..., None]) -> Callable[..., None]:
    """Let `Discrete` take an `n` that is a whole float, or 0, as for an agent that can't communicate."""

    @functools.wraps(initialize)
    def old(space: Any, n: Any, *args: Any, **kwargs: Any) -> None:
        if n == int(n):
            n = int(n)
        initialize(space, n or 1, *args, **kwargs)
        space.n = n
        space.start = int(space.start)

    return old


def _giving_an_int(sample: Callable[..., Any]) -> Callable[..., int]:
    @functools.wraps(sample)
    def old(*args: Any, **kwargs: Any) -> int:
        return int(sample(*args, **kwargs))

    return old

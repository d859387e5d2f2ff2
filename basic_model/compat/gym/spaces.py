"""Gymnasium's spaces with Gym's habits. The classes themselves change, as its environments make them too."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from basic_model.compat.gym.seeding import NP_RANDOM, BothGenerators
from basic_model.compat.lookalike import lookalike

_SHARED = BothGenerators(np.random.PCG64())


def old_spaces() -> ModuleType:
    spaces: Any = gymnasium.spaces
    _set(spaces.Space, np_random=NP_RANDOM, dtype=None, _shape=None, _np_random=None)
    for kind in spaces.Space, spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete:
        kind.shape = kind.shape.setter(lambda space, shape: _set(space, _shape=shape))
    spaces.Discrete.__init__ = _taking_any_count(spaces.Discrete.__init__)
    _after_init(spaces.Dict, lambda space: _set(space, spaces=OrderedDict(space.spaces)))
    sample = spaces.Discrete.sample
    spaces.Discrete.sample = functools.wraps(sample)(lambda *args, **kwargs: int(sample(*args, **kwargs)))
    spaces.Box.contains = _is_within
    prng = lookalike("gym.spaces.prng", {"np_random": _SHARED, "seed": _seed_every_space})
    files = {"prng": prng, "dict_space": spaces.dict, "tuple_space": spaces.tuple, "seed": _seed_every_space}
    return lookalike("gym.spaces", files, spaces)


def _seed_every_space(seed: int | None = None) -> None:
    """Up to Gym 0.10 all spaces drew from one generator."""
    _SHARED.seed(seed)
    _set(gymnasium.Space, np_random=_SHARED)


def _is_within(box: gymnasium.spaces.Box, x: Any) -> bool:
    """Whatever its type."""
    x = np.asarray(x)
    return bool(x.shape == box.shape and x.dtype.kind in "biuf" and np.all((box.low <= x) & (x <= box.high)))


def _taking_any_count(initialize: Callable[..., None]) -> Callable[..., None]:
    """`n` could be 0, as for an agent without a voice, or a whole float."""

    @functools.wraps(initialize)
    def old(space: Any, n: Any, *args: Any, **kwargs: Any) -> None:
        initialize(space, int(n) or 1 if n == int(n) else n, *args, **kwargs)
        _set(space, n=int(n), start=int(space.start))

    return old


def _after_init(kind: Any, mend: Callable[[Any], None]) -> None:
    initialize = kind.__init__

    @functools.wraps(initialize)
    def old(space: Any, *args: Any, **kwargs: Any) -> None:
        initialize(space, *args, **kwargs)
        mend(space)

    kind.__init__ = old


def _set(owner: Any, **values: Any) -> None:
    for name, value in values.items():
        setattr(owner, name, value)

"""Finding out how a function shifts, scales and clips each number of an array, by trying it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np

_FAR = 1e12
_HALVINGS = 100
_TRIALS = 32
# A wrapper that learns takes in each observation before it scales it, which bends the line by a little.
_TOLERANCE = 0.05


class Scaling(NamedTuple):
    """The function `clip(reshape(x) * scale + shift, low, high)`. All four have the shape of its result."""

    scale: np.ndarray
    shift: np.ndarray
    low: np.ndarray
    high: np.ndarray


def fitted_scaling(function: Callable[[np.ndarray], np.ndarray], taken: gym.Space, given: gym.Space) -> Scaling | None:
    """The scaling that `function` is, from the space `taken` to the space `given`. None if it is none."""
    if not (isinstance(taken, gym.spaces.Box) and isinstance(given, gym.spaces.Box)):
        return None
    if math.prod(taken.shape) != math.prod(given.shape):
        return None

    def result(x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(function(x.reshape(taken.shape).copy()), float).reshape(given.shape)

    far = np.full(given.shape, _FAR)
    first, last = result(-far), result(far)
    low, high = np.minimum(first, last), np.maximum(first, last)

    # The line is drawn through two results that lie well inside the clipping: -1 and 1 if there is room.
    width = np.minimum((high - low) / 4, 1.0)
    middle = np.clip(0.0, low + 2 * width, high - 2 * width)
    lower = _input_for(result, middle - width, is_rising=last > first)
    upper = _input_for(result, middle + width, is_rising=last > first)
    scale = np.divide(2 * width, upper - lower, out=np.zeros(given.shape), where=upper != lower)
    scaling = Scaling(scale, middle - scale * (lower + upper) / 2, low, high)

    generator = np.random.default_rng(0)
    for _ in range(_TRIALS):
        x = lower + (upper - lower) * generator.uniform(-0.7, 1.7, given.shape)
        error = np.abs(np.clip(x * scale + scaling.shift, low, high) - result(x))
        if not (error <= 2 * width * _TOLERANCE).all():
            return None
    return scaling


def _input_for(result: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, is_rising: np.ndarray) -> np.ndarray:
    """The inputs that give the `wanted` results, by bisection for all numbers at once."""
    below = np.full(wanted.shape, -_FAR)
    above = np.full(wanted.shape, _FAR)
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        is_past = (result(middle) > wanted) == is_rising
        above = np.where(is_past, middle, above)
        below = np.where(is_past, below, middle)
    return (below + above) / 2

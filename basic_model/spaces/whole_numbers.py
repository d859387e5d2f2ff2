"""Fitting observations of another type than their space declares into the integers in which they are kept."""

import warnings

import gymnasium as gym
import numpy as np

from basic_model.support.errors import InputError

# Arithmetic may miss a whole number by this much.
_FLOAT_ERROR = 1e-4
# A Box with this many levels is taken for a picture, in which a fraction of a level means nothing.
_SHADES_OF_A_PICTURE = 64
# The share of its range by which noise or interpolation may take a picture past its type.
_OVERSHOOT = 1 / 16


class WholeNumbers:
    """Converts observations to an integer type, and refuses those that would lose their meaning.

    A plain cast would cut off fractions, and wrap around what is out of range. Only a picture can spare such detail.
    """

    def __init__(self, space: gym.Space, dtype: np.dtype) -> None:
        self._space, self._dtype = space, dtype
        self._has_warned = False

    def fitted(self, batch: np.ndarray) -> np.ndarray:
        """The batch in the integer type. It is refused if different observations would become the same."""
        if np.can_cast(batch.dtype, self._dtype):
            return batch.astype(self._dtype, copy=False)
        limits = np.iinfo(self._dtype)
        if batch.dtype.kind != "f":
            self._refuse_any(batch, (batch < limits.min) | (batch > limits.max))
            return batch.astype(self._dtype)
        self._refuse_any(batch, ~np.isfinite(batch))
        numbers = batch.astype(float)
        nearest = np.rint(numbers)
        is_whole = np.abs(numbers - nearest) <= _FLOAT_ERROR
        held = np.clip(np.where(is_whole, nearest, np.trunc(numbers)), limits.min, limits.max)
        change = np.abs(numbers - held)
        is_changed = change > _FLOAT_ERROR
        if is_changed.any():
            # Whole numbers may be counts, and rounding would leave nothing of a picture from 0 to 1.
            is_picture = self._has_shades() and not is_whole.all() and np.abs(numbers).max() > 1
            tolerance = _OVERSHOOT * limits.max if is_picture else _FLOAT_ERROR
            self._refuse_any(batch, change > tolerance)
            self._warn_of_rounding(batch[is_changed][0])
        return held.astype(self._dtype)

    def _has_shades(self) -> bool:
        space = self._space
        return isinstance(space, gym.spaces.Box) and (space.high - space.low).max() >= _SHADES_OF_A_PICTURE

    def _refuse_any(self, batch: np.ndarray, is_lost: np.ndarray) -> None:
        if is_lost.any():
            raise InputError(
                f"The observation space is {self._space!s:.200}, but the environment sends {batch.dtype} such as "
                f"{batch[is_lost][0]!s}, which {self._dtype} can't hold. Declare the type and the bounds that it "
                "really has."
            )

    def _warn_of_rounding(self, example: float) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"The observation space is {self._space!s:.200}, but the environment sends floats such as {example!s}, "
                "which are rounded to bytes. To keep the fractions, declare it as float32.",
                stacklevel=1,
            )

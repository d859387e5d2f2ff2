"""Storing one part of the observations, before and after each transition."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from basic_model.support.errors import InputError

# Each episode takes a frame more than it has steps.
_SPARE_FRAMES = 1 / 16
# TensorFlow copies a fed array that starts anywhere else.
_ALIGNMENT = 64
_GROWTH = 1.25


def allocated(shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """Zeros that take memory only once they are written to, and that a compiled run can read in place."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        space = np.zeros(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise InputError(f"A replay buffer of shape {shape} doesn't fit in memory. Lower agent.buffer_size.") from None
    start = -space.ctypes.data % _ALIGNMENT
    return space[start : start + size].view(dtype).reshape(shape)


class PlainColumn:
    """Values that are stored as they come."""

    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.arrays = {side: allocated((capacity, *shape), dtype) for side in ("before", "after")}
        self.counts: dict[str, Any] = {}

    def write(self, slots: slice, before: np.ndarray, after: np.ndarray, goes_on: np.ndarray) -> None:
        self.arrays["before"][slots] = before
        self.arrays["after"][slots] = after

    def read(self, side: str, slots: np.ndarray) -> np.ndarray:
        return self.arrays[side].take(slots, 0)

    def filled(self, transitions: int) -> dict[str, np.ndarray]:
        return {name: array[:transitions] for name, array in self.arrays.items()}


class FrameColumn:
    """Images, as numbers into a ring of frames. A frame that an observation shares with the last is stored once.

    Whether frames are stacked on the first axis, the last or none is seen from the first transitions. Every
    sharing is checked, so what is read is always what was written. The ring grows if the transitions share too few
    frames to fit in it, as those of short episodes do.
    """

    def __init__(self, capacity: int, shape: tuple[int, ...], n_envs: int) -> None:
        self._capacity = capacity
        self._shape = shape
        self._n_envs = n_envs
        self.arrays: dict[str, np.ndarray] = {}
        self.counts: dict[str, Any] = {"axis": None, "frames": 0}
        # The number of the oldest frame that a transition has.
        self._first_needed = 0

    def allocate(self, axis: int | None, ring_size: int | None = None) -> None:
        self.counts["axis"] = axis
        depth, *frame = self._as_frames(np.zeros((1, *self._shape), np.uint8)).shape[1:]
        size = ring_size or self._capacity + int(self._capacity * _SPARE_FRAMES) + 4 * depth * self._n_envs
        self.arrays = {side: allocated((self._capacity, depth), np.int64) for side in ("before", "after")}
        self.arrays["frames"] = allocated((size, *frame), np.uint8)

    def write(self, slots: slice, before: np.ndarray, after: np.ndarray, goes_on: np.ndarray) -> None:
        """Store observations. `goes_on` says of each slot whether its environment's next transition continues it."""
        if not self.arrays:
            axes = [0, len(self._shape) - 1] if len(self._shape) > 2 else []
            self.allocate(next((axis for axis in axes if _is_shifted(before, after, axis + 1)), None))
        transitions = zip(self._as_frames(before), self._as_frames(after), strict=True)
        for slot, (old, new) in enumerate(transitions, slots.start):
            earlier = slot - self._n_envs
            numbers = self.arrays["after"][earlier].tolist() if goes_on[earlier] else self._append(old)
            self.arrays["before"][slot] = numbers
            if np.array_equal(old[1:], new[:-1]):
                self.arrays["after"][slot] = numbers[1:] + self._append(new[-1:])
            else:
                self.arrays["after"][slot] = self._append(new)

    def read(self, side: str, slots: np.ndarray) -> np.ndarray:
        frames = self.arrays["frames"].take(self.arrays[side][slots], 0, mode="wrap")
        axis = self.counts["axis"]
        return frames.squeeze(slots.ndim) if axis is None else np.moveaxis(frames, slots.ndim, slots.ndim + axis)

    def free_frames_before(self, slots: slice) -> None:
        """Let later writes overwrite the frames that are older than those of these transitions."""
        self._first_needed = int(self.arrays["before"][slots].min())

    def filled(self, transitions: int) -> dict[str, np.ndarray]:
        return {name: array[: self.counts.get(name, transitions)] for name, array in self.arrays.items()}

    def _as_frames(self, observations: np.ndarray) -> np.ndarray:
        axis = self.counts["axis"]
        return observations[:, None] if axis is None else np.moveaxis(observations, axis + 1, 1)

    def _append(self, frames: np.ndarray) -> list[int]:
        """Store the frames of one observation, and give their numbers."""
        numbers = []
        for index, frame in enumerate(frames):
            # A reset repeats its frame.
            if not index or not np.array_equal(frame, frames[index - 1]):
                if self.counts["frames"] - self._first_needed >= len(self.arrays["frames"]):
                    self._grow()
                ring = self.arrays["frames"]
                ring[self.counts["frames"] % len(ring)] = frame
                self.counts["frames"] += 1
            numbers.append(self.counts["frames"] - 1)
        return numbers

    def _grow(self) -> None:
        old = self.arrays["frames"]
        new = allocated((math.ceil(_GROWTH * len(old)), *old.shape[1:]), old.dtype)
        # One by one, as indexing with all the numbers would make a third copy.
        for number in range(self._first_needed, self.counts["frames"]):
            new[number % len(new)] = old[number % len(old)]
        self.arrays["frames"], self.counts["ring"] = new, len(new)


def _is_shifted(before: np.ndarray, after: np.ndarray, axis: int) -> bool:
    """Whether the observations are stacks along this axis, which each step moves on by one frame."""
    old, new = np.moveaxis(before, axis, 0), np.moveaxis(after, axis, 0)
    return 1 < len(old) <= min(before.shape[1:]) and np.array_equal(old[1:], new[:-1])

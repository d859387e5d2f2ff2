"""`env.keep_info`: the entries of each step's `info` that go into the rollout, and their sums over each episode."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from basic_model.envs.infos import Info
from basic_model.support.errors import InputError, suggest
from basic_model.support.stateful import Stateful, stored


@stored(shapes="_shapes", is_seen="_is_seen", sums="_sums")
class KeptInfo(Stateful):
    """Reads those entries as float32. A step that lacks a key has zeros. The first step decides the shapes.

    Attributes:
        latest: The values of the last step, `[env, ...]`, in the order of the keys.
    """

    def __init__(self, count: int, keys: Sequence[str]) -> None:
        self.latest: list[np.ndarray] = []
        self._keys = keys
        self._shapes: list[list[int]] = []
        self._is_seen = [False] * len(keys)
        self._sums = np.zeros((count, len(keys)))

    def add(self, infos: Sequence[Info], idle: np.ndarray | None) -> None:
        playing = range(len(infos)) if idle is None else np.flatnonzero(~idle).tolist()
        by_copy = {copy: infos[copy] or {} for copy in playing}
        self.latest = []
        if not (by_copy or self._shapes):
            # In a turn-based game, the first outcome comes with a later step.
            return
        for column, key in enumerate(self._keys):
            given = {copy: _as_numbers(key, info[key]) for copy, info in by_copy.items() if info.get(key) is not None}
            if column == len(self._shapes):
                self._shapes.append(list(next(iter(given.values()), np.zeros(())).shape))
            self._is_seen[column] |= bool(given)

            values = np.zeros((len(infos), *self._shapes[column]), np.float32)
            for copy, value in given.items():
                values[copy] = _fitted(key, value, values.shape[1:])
            self._sums[:, column] += values.reshape(len(values), -1).sum(1, float)
            self.latest.append(values)

    def take_sums(self, copy: int) -> dict[str, float]:
        """The sums of a copy's episode, which start again from here."""
        sums = {f"sum/{key}": float(total) for key, total in zip(self._keys, self._sums[copy], strict=True)}
        self._sums[copy] = 0
        return sums

    def warn_of_unseen(self, info: Info) -> None:
        """Warn of any key that no step has had so far. Call this as an episode ends, with its last `info`."""
        for column, key in enumerate(self._keys):
            if not self._is_seen[column]:
                self._is_seen[column] = True
                problem = f"env.keep_info has {key!r}, which no `info` of a whole episode had, so it counts as 0"
                warnings.warn(f"{problem}. {suggest(key, [str(name) for name in info or ()])}", stacklevel=1)

    def abandon_unfinished(self) -> None:
        self._sums[:] = 0


def _as_numbers(key: str, value: Any) -> np.ndarray:
    try:
        numbers = np.asarray(value)
    except ValueError:
        # It is a list of unequal parts.
        numbers = np.array(None)
    if numbers.dtype.kind not in "biuf":
        raise InputError(
            f"env.keep_info has {key!r}, whose value is neither a number nor an array of numbers: {value!r:.60}. "
            "Remove it, or convert it in a wrapper."
        )
    return numbers


def _fitted(key: str, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The value in the shape of the first step's. An axis of length 1 more or less changes no meaning."""
    if value.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(
            f"env.keep_info has {key!r}, which has the shape {value.shape} here, and had {shape} at the first step. "
            "Give it one shape. An array must be in the `info` of the run's first step, if only as zeros."
        )
    return value.reshape(shape)

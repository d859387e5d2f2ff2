"""Keeping each seat's decision until a turn-based game tells what it has led to."""

from typing import Any

import numpy as np

from basic_model.support.stateful import Stateful, stored


@stored(held="_held")
class HeldDecisions(Stateful):
    """Each copy's last real decision. The policy decides for all in each step, also for those that are idle."""

    def __init__(self) -> None:
        self._held: list[Any] = []

    def update(self, idle: np.ndarray | None, *batches: np.ndarray | None) -> tuple[Any, ...]:
        """The batches, in which each idle copy has the row that it had when it last moved."""
        assert idle is not None
        if self._held:
            self._held = [_merged(idle, held, new) for held, new in zip(self._held, batches, strict=True)]
        else:
            self._held = list(batches)
        return tuple(self._held)

    def forget(self) -> None:
        self._held = []


def _merged(idle: np.ndarray, held: Any, new: np.ndarray | None) -> np.ndarray | None:
    if new is None:
        return None
    merged = new.astype(np.result_type(held, new))
    merged[idle] = held[idle]
    return merged

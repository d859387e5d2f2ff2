"""Bulk arrays: state that only further training needs, and that may fill most of the memory, as a replay buffer does.

Loading a policy passes them over, and only the newest checkpoints keep them.
"""

from abc import ABC, abstractmethod

import numpy as np


class BulkArray(np.ndarray):
    """The mark on such an array in a state."""


class ArrayOnDisk(ABC):
    """Stands for a bulk array in a loaded state, so that it can be read straight into its place."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of its rows."""

    @abstractmethod
    def read(self) -> np.ndarray:
        """All of it, as a new array."""

    @abstractmethod
    def read_into(self, target: np.ndarray) -> None:
        """Fill `target`, which has as many rows."""


def as_bulk(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Mark arrays as bulk, without copying them."""
    return {name: array.view(BulkArray) for name, array in arrays.items()}


def copy_rows(saved: np.ndarray | ArrayOnDisk, target: np.ndarray) -> None:
    """Put a saved bulk array into the first rows of `target`."""
    if isinstance(saved, ArrayOnDisk):
        saved.read_into(target[: len(saved)])
    else:
        target[: len(saved)] = saved

"""Sampling in proportion to priorities, in logarithmic time and for many samples at once."""

import numpy as np

# Few, wide levels suit NumPy.
_FAN_OUT = 16


class SumTree:
    """A tree whose leaves are priorities, and each of whose other nodes is the sum of its children."""

    def __init__(self, size: int) -> None:
        # From the leaves up, each in groups of siblings.
        self._levels: list[np.ndarray] = []
        while not self._levels or size > 1:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
        self.leaves = self._levels[0].reshape(-1)

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        """Set some leaves. The sums above them are made afresh from their children, so that they don't drift."""
        self.leaves[indices] = values
        for level, above in zip(self._levels, self._levels[1:], strict=False):
            indices = np.unique(indices // _FAN_OUT)
            above.reshape(-1)[indices] = level[indices].sum(1)

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The leaves at these fractions, from 0 up to 1, of the total. A leaf of 0 is never found."""
        nodes, rows = np.zeros(len(fractions), np.int64), np.arange(len(fractions))
        left = fractions * self._levels[-1].sum()
        for level in reversed(self._levels):
            sums = level[nodes].cumsum(1)
            # Rounding must not carry a draw past the last child.
            left = np.minimum(left, np.nextafter(sums[:, -1], 0))
            child = (sums <= left[:, None]).sum(1)
            left = left - np.where(child, sums[rows, child - 1], 0)
            nodes = nodes * _FAN_OUT + child
        return nodes

"""`Rows`: minibatches for `repeat`, which are copied out of their array one at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rows:
    """Stands for `source[numbers]` as an input of `repeat`, without holding each row once for every epoch.

    Args:
        source: An array of shape `[rows, ...]`.
        numbers: An array of row indices of shape `[updates, batch]`, as `minibatches` gives them.

    Examples:
        >>> import numpy as np
        >>> from basic_model.rl import Rows
        >>> rows = Rows(np.array([10, 20, 30]), np.array([[2, 0], [1, 2]]))
        >>> rows.shape, rows[0].tolist()
        ((2, 2), [30, 10])
    """

    source: Any
    numbers: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `source[numbers]`, which is `[updates, batch, ...]`."""
        return (*self.numbers.shape, *self.source.shape[1:])

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """A field of a structured array, or some of the minibatches."""
        if isinstance(key, str):
            return Rows(self.source[key], self.numbers)
        return self.source.take(self.numbers[key], 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

"""A vector environment's `info`, copy by copy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from basic_model.envs.environments import Info


class BatchedInfos(Sequence[Info]):
    """Each is picked out only when it is read, as most never are. Those in `known` are taken from there."""

    def __init__(self, batched: Any, count: int, known: Mapping[int, Info] | None = None) -> None:
        self._batched, self._count, self._known = batched, count, known or {}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Info]:
        return map(self.__getitem__, range(self._count))

    def __getitem__(self, index: Any) -> Any:
        if index in self._known:
            return self._known[index]
        return self._picked(self._batched, index) if isinstance(self._batched, Mapping) else self._batched[index]

    def _picked(self, batched: Mapping[Any, Any], index: int) -> dict[Any, Any]:
        """Gymnasium says under `_key` which copies have `key`. A value that isn't one for each copy is for all."""
        info = {}
        for key, value in batched.items():
            if not str(key).startswith("_") and (f"_{key}" not in batched or batched[f"_{key}"][index]):
                is_each = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
                if isinstance(value, Mapping):
                    info[key] = self._picked(value, index)
                else:
                    info[key] = value[index] if is_each and len(value) == self._count else value
        return info

"""Timing a block or a call."""

import time
from typing import Self

from basic_model.support.text import pwc
from utility.debug_tools import timeit

__all__ = ["Timer", "timeit"]


class Timer:
    """A `with` block that prints how long it took, after `summary_name`."""

    def __init__(self, summary_name: str) -> None:
        self.summary_name = summary_name

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        pwc(f"{self.summary_name}: {time.perf_counter() - self._start:.3g} s", "blue")

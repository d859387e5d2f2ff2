"""Timing a block or a call."""

import time
from typing import Self

from basic_model.support.text import pwc
from utility.debug_tools import timeit

__all__ = ["Timer", "timeit"]


class Timer:
    """A context manager that prints the wall-clock seconds that its block took, even if the block raises.

    Args:
        summary_name: The label that is printed before the time.

    Attributes:
        summary_name: As given.
    """

    def __init__(self, summary_name: str) -> None:
        self.summary_name = summary_name

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        pwc(f"{self.summary_name}: {time.perf_counter() - self._start:.3g} s", "blue")

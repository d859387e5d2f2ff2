"""Assertions, variable tables and timing."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from basic_model.support.text import colorize, display_var_info, pwc

__all__ = ["assert_colorize", "display_var_info", "pwc", "timeit"]

Result = TypeVar("Result")


def assert_colorize(cond: object, err_msg: str = "") -> None:
    """Raise an AssertionError with a red message unless `cond` holds, under `python -O` too."""
    if not cond:
        raise AssertionError(colorize(err_msg, "red"))


def timeit(
    func: Callable[..., Result], *args: Any, name: str | None = None, to_print: bool = False, **kwargs: Any
) -> tuple[float, Result]:
    """Call `func`, and return the seconds that it took with its result."""
    start = time.perf_counter()
    result = func(*args, **kwargs)
    seconds = time.perf_counter() - start
    if to_print:
        pwc(f"{name or getattr(func, '__name__', func)}: {seconds:.3g} s", "blue")
    return seconds, result

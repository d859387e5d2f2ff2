"""Assertions, variable tables and timing."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from basic_model.support.text import colorize, display_var_info, pwc

__all__ = ["assert_colorize", "display_var_info", "pwc", "timeit"]

Result = TypeVar("Result")


def assert_colorize(cond: object, err_msg: str = "") -> None:
    """An assertion with a red message, which is checked under `python -O` too.

    Args:
        cond: What must be true.
        err_msg: The error's message.

    Raises:
        AssertionError: `cond` is false.
    """
    if not cond:
        raise AssertionError(colorize(err_msg, "red"))


def timeit(
    func: Callable[..., Result], *args: Any, name: str | None = None, to_print: bool = False, **kwargs: Any
) -> tuple[float, Result]:
    """Time one call of a function.

    Args:
        func: What to call.
        *args: Its positional arguments.
        name: The label that is printed. By default, the function's name.
        to_print: Whether to print the time.
        **kwargs: Its keyword arguments.

    Returns:
        The wall-clock seconds that it took, and its result.
    """
    start = time.perf_counter()
    result = func(*args, **kwargs)
    seconds = time.perf_counter() - start
    if to_print:
        pwc(f"{name or getattr(func, '__name__', func)}: {seconds:.3g} s", "blue")
    return seconds, result

"""Assertions, variable tables and timing."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from utility.utils import colorize, pwc

__all__ = ["assert_colorize", "display_var_info", "timeit"]

Result = TypeVar("Result")


def assert_colorize(cond: object, err_msg: str = "") -> None:
    """Raise an AssertionError with a red message unless `cond` holds, under `python -O` too."""
    if not cond:
        raise AssertionError(colorize(err_msg, "red"))


def display_var_info(vars: Iterable[Any], name: str = "trainable") -> None:
    """Print each variable's name, shape and size, and their total."""
    rows = [(variable.name, variable.shape.as_list()) for variable in vars]
    width = max((len(label) for label, _ in rows), default=0)
    pwc(f"{name} variables:", "yellow")
    for label, shape in rows:
        print(f"  {label:<{width}}  {shape!s:<20}{math.prod(shape):>12,}")
    pwc(f"Total: {sum(math.prod(shape) for _, shape in rows):,} {name} parameters", "yellow")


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

"""NumPy 1's behaviour for the functions that give another result today, or refuse arguments that they took."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from basic_model.compat.patching import is_called_by_old_code

Function = Callable[..., Any]


def restore() -> None:
    replacements: dict[str, Function] = {
        "delete": _delete,
        "histogram": _histogram,
        "issubdtype": _issubdtype,
        "linspace": _linspace,
        "nonzero": _nonzero,
        "unique": _unique,
        "where": _where,
        **dict.fromkeys(["atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"], _giving_a_list),
        **dict.fromkeys(["gradient", "meshgrid"], _giving_a_list),
    }
    for name, old in replacements.items():
        _replace(np, name, old)
    _replace(np.linalg, "solve", _solve)


def _replace(module: ModuleType, name: str, old: Function) -> None:
    """Send the program's calls of a function to `old`, which gets today's function as its first argument."""
    todays = getattr(module, name)

    @functools.wraps(todays)
    def either(*args: Any, **kwargs: Any) -> Any:
        if is_called_by_old_code():
            return old(todays, *args, **kwargs)
        return todays(*args, **kwargs)

    setattr(module, name, either)


def _giving_a_list(todays: Function, *args: Any, **kwargs: Any) -> Any:
    result = todays(*args, **kwargs)
    return list(result) if isinstance(result, tuple) else result


def _delete(todays: Function, arr: Any, obj: Any, axis: int | None = None) -> np.ndarray:
    """`np.delete`, whose positions may be floats, as those of an empty array are."""
    if not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "f":
        obj = np.asarray(obj, np.intp)
    return todays(arr, obj, axis)


def _histogram(todays: Function, *args: Any, normed: bool | None = None, **kwargs: Any) -> Any:
    if normed is not None:
        kwargs.setdefault("density", normed)
    return todays(*args, **kwargs)


def _issubdtype(todays: Function, arg1: Any, arg2: Any) -> bool:
    """`np.issubdtype`, in which `float` and `int` stand for all sizes, and not just for 64 bits."""
    if arg2 is float:
        arg2 = np.floating
    elif arg2 is int:
        arg2 = np.signedinteger
    return todays(arg1, arg2)


def _linspace(
    todays: Function,
    start: Any,
    stop: Any,
    num: float = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`np.linspace`, whose count may be a float. Scalars give float64, and integers are rounded towards zero."""
    start, stop = (end.item() if isinstance(end, np.generic) else end for end in (start, stop))
    points, step = todays(start, stop, int(num), endpoint, retstep=True, axis=axis)
    if dtype is not None:
        points = points.astype(dtype)
    return (points, step) if retstep else points


def _nonzero(todays: Function, a: Any) -> tuple[np.ndarray, ...]:
    return todays(np.atleast_1d(a))


def _where(todays: Function, condition: Any, *choices: Any) -> Any:
    if not choices:
        condition = np.atleast_1d(condition)
    return todays(condition, *choices)


def _unique(todays: Function, *args: Any, **kwargs: Any) -> Any:
    """`np.unique`, with a flat inverse, and with each NaN as a value of its own."""
    result = todays(*args, **{"equal_nan": False, **kwargs})
    if not isinstance(result, tuple):
        return result
    values, *positions = result
    return (values, *map(np.ravel, positions))


def _solve(todays: Function, a: Any, b: Any) -> np.ndarray:
    """`np.linalg.solve`, in which a `b` with one axis fewer than `a` is a stack of vectors."""
    if np.ndim(b) == np.ndim(a) - 1:
        return todays(a, np.expand_dims(b, -1))[..., 0]
    return todays(a, b)

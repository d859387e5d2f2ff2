"""Lets NumPy make arrays of what NumPy 1 took: ragged rows, generators, and integers that overflow."""

import functools
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_MAKING = "array asarray asanyarray"
_JOINING = "column_stack concatenate dstack hstack stack vstack"
_CONVERTING = """
    amax amin append argmax argmin array_split atleast_1d atleast_2d copy cumsum delete expand_dims flip max mean min
    ndim ones_like ravel reshape roll shape size squeeze std sum take transpose var zeros_like
"""


def restore() -> None:
    for name in _MAKING.split():
        setattr(np, name, _taking_ragged_rows(getattr(np, name)))
    for name in _JOINING.split():
        setattr(np, name, _taking_any_iterable(getattr(np, name)))
    for name in _CONVERTING.split():
        setattr(np, name, _converting_as_before(getattr(np, name), position=0))
    vars(np).update(save=_converting_as_before(np.save, position=1), row_stack=np.vstack)


def _taking_ragged_rows(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    is_array = make.__name__ == "array"

    @functools.wraps(make)
    def old(*args: Any, **kwargs: Any) -> np.ndarray:
        # `copy=False` meant "only if necessary". Today it means "never".
        if is_array and kwargs.get("copy") == 0:
            kwargs["copy"] = None
        try:
            return make(*args, **kwargs)
        except OverflowError:
            # An integer that its type can't hold wrapped around.
            if not args:
                raise
            return make(make(args[0], np.int64), *args[1:], **kwargs)
        except ValueError as error:
            if not args or "inhomogeneous" not in str(error):
                raise
        # With a dtype, arrays of one element could stand among numbers, as targets often do.
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        return make(args[0], object).astype(dtype or object)

    return old


def _converting_as_before(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    """Wrap a function that converts its argument at `position` without `np.asarray`, so it takes ragged rows too."""

    @functools.wraps(function)
    def old(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position and isinstance(args[position], list | tuple | deque):
            args = (*args[:position], np.asarray(args[position]), *args[position + 1 :])
        return function(*args, **kwargs)

    return old


def _taking_any_iterable(stack: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def listed(value: Any) -> Any:
        return list(value) if isinstance(value, Iterable) and not hasattr(value, "__getitem__") else value

    @functools.wraps(stack)
    def old(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(listed, args))
        try:
            return stack(*args, **kwargs)
        except ValueError as error:
            if not args or "inhomogeneous" not in str(error):
                raise
        return stack(list(map(np.asarray, args[0])), *args[1:], **kwargs)

    return old

"""What NumPy 1.x had, and programs of TensorFlow 1.x's time still use."""

import ctypes
import functools
import gc
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from basic_model.compat import old_promotion

OLD_NAMES = {
    **{kind.__name__: kind for kind in (float, int, complex, object, str)},
    **dict.fromkeys(["Inf", "Infinity", "infty", "PINF"], np.inf),
    **dict.fromkeys(["NaN", "NAN"], np.nan),
    **{name: getattr(np.exceptions, name) for name in np.exceptions.__all__},
    **{"NINF": -np.inf, "NZERO": -0.0, "PZERO": 0.0, "math": math, "warnings": warnings},
    **{"float_": np.float64, "complex_": np.complex128, "cfloat": np.complex128, "longfloat": np.longdouble},
    **{"bool8": np.bool_, "int0": np.intp, "uint0": np.uintp},
    **{"string_": np.bytes_, "unicode_": np.str_, "unicode": str},
    **{"product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any, "round_": np.round},
    **{"trapz": np.trapezoid, "mat": np.asmatrix, "rank": np.ndim, "issubsctype": np.issubdtype},
    "alen": lambda a: len(np.atleast_1d(a)),
    "asfarray": lambda a, dtype=float: np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float),
    "asscalar": lambda a: a.item(),
    "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(np.ravel(ar1), ar2, *args, **kwargs),
    "msort": functools.partial(np.sort, axis=0),
}
_CONVERTING = "append array_split copy delete expand_dims mean ravel reshape save shape squeeze take transpose"
_OLD_METHODS: dict[str, Any] = {
    "itemset": lambda array, *args: _set_item(array, args[:-1], args[-1]),
    "newbyteorder": lambda array, order="S": array.view(array.dtype.newbyteorder(order)),
    "ptp": lambda array, *args, **kwargs: np.ptp(array, *args, **kwargs),
    "tostring": np.ndarray.tobytes,
}


class _Casts:
    def __getitem__(self, dtype: Any) -> Callable[[Any], np.ndarray]:
        return lambda value: np.asarray(value).astype(dtype)


def mend_numpy(numpy: ModuleType) -> None:
    old_promotion.use_in_this_thread()
    vars(numpy).update(OLD_NAMES, cast=_Casts(), fromstring=_reading_bytes(np.fromstring))
    for name in "array", "asarray", "asanyarray":
        setattr(numpy, name, _taking_ragged_rows(getattr(np, name)))
    for name in "stack", "hstack", "vstack", "dstack", "column_stack":
        setattr(numpy, name, _taking_any_iterable(getattr(np, name)))
    for name in _CONVERTING.split():
        setattr(numpy, name, _converting_as_before(getattr(np, name), position=name == "save"))
    vars(numpy).update(row_stack=np.vstack, linspace=_taking_a_float_count(np.linspace))
    np.set_printoptions(legacy="1.25")  # a list of scalars prints as numbers, for logs that are read back
    # A built-in class refuses new attributes, so they go into the dict behind it.
    gc.get_referents(vars(np.ndarray))[0].update(_OLD_METHODS)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.ndarray))


def _taking_ragged_rows(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    is_array = make.__name__ == "array"

    @functools.wraps(make)
    def old(*args: Any, **kwargs: Any) -> np.ndarray:
        if is_array and kwargs.get("copy") is False:  # it meant "if possible", not "never"
            kwargs["copy"] = None
        try:
            return make(*args, **kwargs)
        except OverflowError:  # an integer that its type can't hold wrapped around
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
    """For a function that makes an array of an argument without going through the name `np.asarray`."""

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


def _taking_a_float_count(linspace: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(linspace)
    def old(start: Any, stop: Any, num: Any = 50, *args: Any, **kwargs: Any) -> Any:
        return linspace(start, stop, int(num), *args, **kwargs)

    return old


def _reading_bytes(read_text: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def fromstring(string: str | bytes, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
        if sep:
            return read_text(string, dtype, count, sep=sep)
        return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()

    return fromstring


def _set_item(array: np.ndarray, position: Sequence[Any], value: Any) -> None:
    index = position[0] if len(position) == 1 else tuple(position) or 0
    (array if isinstance(index, tuple) else array.flat)[index] = value

"""The names that NumPy has dropped."""

import builtins
import functools
import math
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from basic_model.compat.old_numpy import arrays, inputs, promotion, results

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
    **{"bytes0": np.bytes_, "object0": np.object_, "str0": np.str_, "singlecomplex": np.complex64},
    **{"typeDict": np.sctypeDict, "DataSource": np.lib.npyio.DataSource},
    "sctypes": {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64, np.longdouble],
        "complex": [np.complex64, np.complex128, np.clongdouble],
        "others": [bool, object, bytes, str, np.void],
    },
    "alen": lambda a: len(np.atleast_1d(a)),
    "asfarray": lambda a, dtype=float: np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float),
    "asscalar": lambda a: a.item(),
    "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(np.ravel(ar1), ar2, *args, **kwargs),
    "msort": functools.partial(np.sort, axis=0),
}


class _Casts:
    def __getitem__(self, dtype: Any) -> Callable[[Any], np.ndarray]:
        return lambda value: np.asarray(value).astype(dtype)


def mend_numpy(numpy: ModuleType) -> None:
    # The runner has checked the version already, but a notebook's kernel starts without it.
    promotion.require_the_switch()
    promotion.use_in_this_thread()
    vars(numpy).update(OLD_NAMES, cast=_Casts(), fromstring=_reading_bytes(np.fromstring))
    # `from numpy import *` brought the old names, and left Python's `max`, `round` and their like alone.
    exported = {*numpy.__all__, *OLD_NAMES} - {*dir(builtins), "warnings"} | {"all", "any", "divmod", "sum"}
    vars(numpy)["__all__"] = sorted(exported)
    arrays.restore()
    inputs.restore()
    results.restore()
    # A list of scalars prints as numbers, for logs that are read back.
    numpy.set_printoptions(legacy="1.25")


def _reading_bytes(read_text: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def fromstring(string: str | bytes, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
        if sep:
            return read_text(string, dtype, count, sep=sep)
        return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()

    return fromstring

"""What NumPy 1.x had, and programs of TensorFlow 1.x's time still use."""

import functools
from typing import Any

import numpy as np

OLD_NAMES = {
    **{kind.__name__: kind for kind in (float, int, complex, object, str)},
    **dict.fromkeys(["Inf", "Infinity", "infty", "PINF"], np.inf),
    **dict.fromkeys(["NaN", "NAN"], np.nan),
    "NINF": -np.inf,
    "float_": np.float64,
    "bool8": np.bool_,
    "string_": np.bytes_,
    "unicode_": np.str_,
    "product": np.prod,
    "cumproduct": np.cumprod,
    "alltrue": np.all,
    "sometrue": np.any,
    "round_": np.round,
    "asscalar": np.ndarray.item,
}


def restore_old_names() -> None:
    array = np.array

    @functools.wraps(array)
    def old_array(*args: Any, copy: bool | None = True, **kwargs: Any) -> np.ndarray:
        return array(*args, copy=None if copy is False else copy, **kwargs)  # it meant "if possible", not "never"

    vars(np).update(OLD_NAMES, array=old_array)

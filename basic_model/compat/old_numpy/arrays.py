"""The methods and operators of NumPy 1's arrays."""

from collections.abc import Callable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from basic_model.compat.patching import is_called_by_old_code, set_methods

_MAX_AXES = 32
_LONG_DOUBLE_HOLDS_ANY_NUMBER = np.finfo(np.longdouble).nmant >= 63
_INDEX_OF_AN_AXIS = (np.ndarray, Sequence, slice, EllipsisType, NoneType)

_todays_getitem = np.ndarray.__getitem__
_todays_setitem = np.ndarray.__setitem__
_todays_clip = np.ndarray.clip
_todays_argsort = np.ndarray.argsort


def restore() -> None:
    set_methods(
        np.ndarray,
        __getitem__=_getitem,
        __setitem__=_setitem,
        __eq__=_comparing_any_shapes(np.ndarray.__eq__, if_unlike=False),
        __ne__=_comparing_any_shapes(np.ndarray.__ne__, if_unlike=True),
        argsort=_argsort,
        clip=_clip,
        itemset=_itemset,
        newbyteorder=lambda array, order="S": array.view(array.dtype.newbyteorder(order)),
        ptp=np.ptp,
        tostring=np.ndarray.tobytes,
    )


def _getitem(array: np.ndarray, index: Any) -> Any:
    if type(index) is list and _stands_for_a_tuple(index) and is_called_by_old_code():
        index = tuple(index)
    return _todays_getitem(array, index)


def _setitem(array: np.ndarray, index: Any, value: Any) -> None:
    if type(index) is list and _stands_for_a_tuple(index) and is_called_by_old_code():
        index = tuple(index)
    _todays_setitem(array, index, value)


def _stands_for_a_tuple(index: list[Any]) -> bool:
    """Whether NumPy 1 read this list as a tuple. `q[[rows, actions]]` meant `q[rows, actions]`, not whole rows."""
    if len(index) >= _MAX_AXES:
        return False
    # Texts are the names of fields.
    return any(isinstance(item, _INDEX_OF_AN_AXIS) and not isinstance(item, str) for item in index)


def _comparing_any_shapes(compare: Callable[..., Any], if_unlike: bool) -> Callable[..., Any]:
    """Wrap `==` or `!=` to give `if_unlike` where the operands don't fit, as in `batch == []` or `state == "end"`."""

    def old(array: np.ndarray, other: Any) -> Any:
        if isinstance(other, str) and array.dtype.kind in "biufc" and is_called_by_old_code():
            return if_unlike
        try:
            return compare(array, other)
        except ValueError as error:
            if "could not be broadcast" in str(error) and is_called_by_old_code():
                return if_unlike
            raise

    return old


def _argsort(array: np.ndarray, axis: int | None = -1, kind: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Sort with equal values in NumPy 1's order. Today's sort keeps that order only for `np.longdouble`."""
    is_default = kind in (None, "quicksort") and not kwargs.get("stable")
    if is_default and array.dtype.kind in "iuf" and _LONG_DOUBLE_HOLDS_ANY_NUMBER:
        array = array.astype(np.longdouble)
    return _todays_argsort(array, axis, kind, *args, **kwargs)


def _clip(array: np.ndarray, min: Any = None, max: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Clip as NumPy 1 did. A bound of NaN is no bound, and one that the array's type can't hold widens the result."""
    if _is_nan(min):
        min = -np.inf
    if _is_nan(max):
        max = np.inf
    if array.dtype.kind in "iu":
        min, max = (np.asarray(bound) if type(bound) is int else bound for bound in (min, max))
    return _todays_clip(array, min, max, *args, **kwargs)


def _is_nan(bound: Any) -> bool:
    return isinstance(bound, float | np.floating) and bound != bound


def _itemset(array: np.ndarray, *args: Any) -> None:
    *position, value = args
    if len(position) > 1:
        array[tuple(position)] = value
    elif position and isinstance(position[0], tuple):
        array[position[0]] = value
    else:
        array.flat[position[0] if position else 0] = value

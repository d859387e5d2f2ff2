"""Spaces as plain data, so that a run can be loaded without its simulator, and a changed space is noticed."""

import copy
import inspect
import math
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.spaces.image import is_byte_image
from basic_model.support.errors import InputError
from basic_model.support.nests import parts_of

_OF_NO_MEANING = ("seed", "sort_keys", "spaces_kwargs")
# A policy still runs if only these change.
_BOUNDS = ("low", "high", "dtype")

# What `described` gives.
Description = Mapping[str, Any]


def described(space: gym.Space) -> dict[str, Any]:
    """A space as plain data: the name of Gymnasium's class, the constructor's arguments, and any parts.

    `is_exact` is false if the space, or one of its parts, is of a subclass of the user's.
    """
    kind = next(base for base in type(space).__mro__ if getattr(gym.spaces, base.__name__, None) is base)
    names = [name for name in inspect.signature(kind).parameters if name not in _OF_NO_MEANING]
    arguments = {name: _packed(getattr(space, name, None)) for name in names}
    if "dtype" in arguments:
        arguments["dtype"] = np.dtype(arguments["dtype"]).name
    parts = arguments.pop("spaces", None)
    if parts is not None:
        keyed = parts.items() if isinstance(parts, Mapping) else enumerate(parts)
        parts = {key: described(part) for key, part in keyed}
    is_exact = type(space) is kind and all(part["is_exact"] for part in (parts or {}).values())
    return {"kind": kind.__name__, "arguments": arguments, "parts": parts, "is_exact": is_exact}


def space_from(description: Description) -> gym.Space:
    """The reverse of `described`."""
    kind, parts = getattr(gym.spaces, description["kind"]), description["parts"]
    if parts is None:
        return kind(**{name: _unpacked(value) for name, value in description["arguments"].items()})
    spaces = {key: space_from(part) for key, part in parts.items()}
    if issubclass(kind, Mapping):
        # Given a dict, it would sort the keys.
        return kind(list(spaces.items()))
    return kind(list(spaces.values()))


def notice_change(what: str, trained: gym.Space, now: gym.Space) -> None:
    """Refuse a space that a trained policy can't work in, and warn of one that differs only in harmless bounds."""
    then, current = described(trained), described(now)
    change = f"The run was trained with the {what} space {trained!s:.300}, but the environment now has {now!s:.300}."
    advice = "Use the environment as it was, or train a new run."
    if has_other_form(then, current):
        raise InputError(f"{change} {advice}")
    if not _differ(then, current, ignored=()):
        return
    for old, new in zip(boxes_in(trained), boxes_in(now), strict=True):
        if what == "action" and not _holds_all_of(new, old):
            raise InputError(f"{change} The policy would give actions outside it. {advice}")
        if what == "observation" and is_byte_image(old) != is_byte_image(new):
            raise InputError(f"{change} An image of bytes is read on another scale than other numbers. {advice}")
    warnings.warn(f"{change} The policy keeps the bounds that it was trained with, and acts as it did.", stacklevel=1)


def with_trained_bounds(now: gym.Space, trained: gym.Space) -> gym.Space:
    """A copy of `now`, which may be of the user's own class, with the bounds that the policy was trained with."""
    space = copy.deepcopy(now)
    for box, old in zip(boxes_in(space), boxes_in(trained), strict=True):
        for name in (*_BOUNDS, "bounded_below", "bounded_above", "low_repr", "high_repr"):
            setattr(box, name, getattr(old, name))
    return space


def has_other_form(one: Description, other: Description) -> bool:
    """Whether two descriptions differ in more than bounds and types."""
    return _differ(one, other, ignored=_BOUNDS)


def _differ(one: Description, other: Description, ignored: tuple[str, ...]) -> bool:
    parts, other_parts = one["parts"] or {}, other["parts"] or {}
    if one["kind"] != other["kind"] or list(parts) != list(other_parts):
        return True
    if any(value != other["arguments"][name] for name, value in one["arguments"].items() if name not in ignored):
        return True
    return any(_differ(part, other_parts[key], ignored) for key, part in parts.items())


def boxes_in(space: gym.Space) -> list[gym.spaces.Box]:
    """All the Boxes that a space is or holds, in their order."""
    if isinstance(space, gym.spaces.Box):
        return [space]
    return [box for part in parts_of(space).values() for box in boxes_in(part)]


def _holds_all_of(outer: gym.spaces.Box, inner: gym.spaces.Box) -> bool:
    if inner.dtype.kind == "f" and outer.dtype.kind != "f":
        return False
    # The same bound may be written in another precision.
    holds_low = (outer.low <= inner.low) | np.isclose(outer.low, inner.low, rtol=1e-6, atol=0)
    holds_high = (outer.high >= inner.high) | np.isclose(outer.high, inner.high, rtol=1e-6, atol=0)
    return bool(holds_low.all() and holds_high.all())


def _packed(value: Any) -> Any:
    """An argument of a space, with an array as a short list. Most bounds are one number for all entries."""
    if not isinstance(value, np.ndarray):
        return value
    return {"values": compact_values(value), "shape": value.shape, "dtype": value.dtype.name}


def compact_values(array: np.ndarray) -> list[Any]:
    """Its entries in a flat list, or only the first if all are equal."""
    flat = array.ravel()
    if (flat == flat[:1]).all():
        return flat[:1].tolist()
    return flat.tolist()


def _unpacked(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return np.full(math.prod(value["shape"]), np.array(value["values"], value["dtype"])).reshape(value["shape"])

"""Spaces as plain data, so that a run can be loaded without its simulator, and a changed space is noticed."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.support.errors import InputError

_OF_NO_MEANING = ("seed", "sort_keys", "spaces_kwargs")
_BOUNDS = ("low", "high", "dtype")  # a policy still runs if only these change


def described(space: gym.Space) -> dict[str, Any]:
    """Gymnasium's class for it, with the constructor's arguments. `is_exact` is false for a subclass of the user's."""
    kind = next(base for base in type(space).__mro__ if getattr(gym.spaces, base.__name__, None) is base)
    arguments = {
        name: getattr(space, name) for name in inspect.signature(kind).parameters if name not in _OF_NO_MEANING
    }
    parts = arguments.pop("spaces", None)
    if "dtype" in arguments:
        arguments["dtype"] = np.dtype(arguments["dtype"]).name
    held = None if parts is None else {key: described(part) for key, part in parts.items()}
    is_exact = type(space) is kind and all(part["is_exact"] for part in (held or {}).values())
    return {"kind": kind.__name__, "arguments": arguments, "parts": held, "is_exact": is_exact}


def space_from(description: Mapping[str, Any]) -> gym.Space:
    kind, parts = getattr(gym.spaces, description["kind"]), description["parts"]
    if parts is None:
        return kind(**description["arguments"])
    return kind([(key, space_from(part)) for key, part in parts.items()])


def notice_change(what: str, trained: gym.Space, now: gym.Space) -> None:
    """Refuses a space that the policy can't work in, and warns of one whose bounds alone have changed."""
    then, current = described(trained), described(now)
    change = f"The run was trained with the {what} space {trained!s:.300}, but the environment now has {now!s:.300}."
    if _differ(then, current, ignored=_BOUNDS):
        raise InputError(f"{change} Use the environment as it was, or train a new run.")
    if _differ(then, current, ignored=()):
        warnings.warn(f"{change} The policy keeps the bounds that it was trained with.", stacklevel=1)


def _differ(one: Mapping[str, Any], other: Mapping[str, Any], ignored: tuple[str, ...]) -> bool:
    parts, other_parts = one["parts"] or {}, other["parts"] or {}
    if one["kind"] != other["kind"] or list(parts) != list(other_parts):
        return True
    names = [name for name in one["arguments"] if name not in ignored]
    return any(not np.array_equal(one["arguments"][name], other["arguments"][name]) for name in names) or any(
        _differ(part, other_parts[key], ignored) for key, part in parts.items()
    )

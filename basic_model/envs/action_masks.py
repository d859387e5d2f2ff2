"""Finding the legal actions, by any of the three conventions."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from basic_model.envs.environments import Info
from basic_model.support.errors import InputError

METHOD, KEY = "action_masks", "action_mask"


def method_of(env: Any) -> Callable[[], Any] | None:
    """Its `action_masks`, or that of an environment that it wraps."""
    while env is not None and not hasattr(env, METHOD):
        env = env.env if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) else None
    if env is None:
        return None
    return lambda: found() if callable(found := getattr(env, METHOD)) else found


def if_wanted(method: Callable[..., Any] | None, is_wanted: bool) -> Callable[..., Any] | None:
    """An environment's `action_masks`, if it has one and `env.action_mask` is on. Each kind asks through this."""
    if method and not is_wanted:
        advice = "Set env.action_mask to true, or illegal actions will be taken."
        warnings.warn(f"The environment's {METHOD}() isn't used. {advice}", stacklevel=1)
    return method if is_wanted else None


def with_mask(observation: Any, info: Info | None, asked: Any, is_final: bool) -> tuple[Any, Any, bool]:
    """As `MaskedObservations.stack` takes it. `asked` is what `action_masks()` gave, if anything."""
    in_observation = observation.get(KEY) if isinstance(observation, Mapping) else None
    return observation, first_mask(is_final, asked, (info or {}).get(KEY), in_observation), is_final


def first_mask(is_final: bool, *candidates: Any) -> Any:
    mask = next((item for item in candidates if item is not None), None)
    if mask is None and not is_final:
        raise InputError(
            f"env.action_mask is on, but the environment gave no mask. Give it a method {METHOD}(), or put {KEY!r} in "
            "the `info` of both reset and step, or in a Dict observation that no wrapper flattens."
        )
    return mask

"""The parts that `Module.get` has built, by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.support.errors import InputError


class Submodules:
    """Builds each part once, and refuses a later request for it that has other arguments."""

    def __init__(self) -> None:
        self._built: dict[str, tuple[Any, Any]] = {}

    def get(self, name: str, ctor: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name not in self._built:
            self._built[name] = (ctor, args, kwargs), _construct(name, ctor, args, kwargs)
        call, built = self._built[name]
        if not _is_same(call, (ctor, args, kwargs)):
            raise InputError(f"get({name!r}) was first called with other arguments. Repeat those, or use another name.")
        return built


def _construct(name: str, ctor: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `ctor`, and give it our `name` if it takes one that the caller hasn't given."""
    try:
        parameters = list(inspect.signature(ctor).parameters)
    except ValueError:
        # A built-in type has no signature.
        parameters = []
    if "name" in kwargs or "name" not in parameters:
        return ctor(*args, **kwargs)
    if parameters[0] == "name" and not (args and isinstance(args[0], str)):
        return ctor(name, *args, **kwargs)
    if parameters.index("name") < len(args):
        return ctor(*args, **kwargs)
    return ctor(*args, **kwargs, name=name)


def _is_same(one: Any, other: Any) -> bool:
    """Whether two arguments would build the same part."""
    if one is other or tf.is_tensor(one) or tf.is_tensor(other):
        return one is other
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    # Lambdas and initializers are made anew each time that their line runs, so their contents are compared.
    if inspect.isfunction(one) and inspect.isfunction(other):
        return one.__code__ is other.__code__ and _is_same(_captured(one), _captured(other))
    if isinstance(one, partial) and isinstance(other, partial):
        return _is_same([one.func, one.args, one.keywords], [other.func, other.args, other.keywords])
    if type(one) is type(other) and hasattr(one, "get_config"):
        return not isinstance(one, type) and _is_same(one.get_config(), other.get_config())
    return bool(np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other)


def _captured(function: Any) -> list[Any]:
    return [function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals]

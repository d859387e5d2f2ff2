"""Decorators for methods."""

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["override"]

Method = TypeVar("Method", bound=Callable[..., Any])


def override(cls: type) -> Callable[[Method], Method]:
    """Marks a method that overrides one of `cls`. Raises a NameError if `cls` has nothing of its name."""

    def check(method: Method) -> Method:
        if not hasattr(cls, method.__name__):
            raise NameError(f"{cls.__name__} has no {method.__name__} to override.")
        return method

    return check

"""Decorators for methods."""

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["override"]

Method = TypeVar("Method", bound=Callable[..., Any])


def override(cls: type) -> Callable[[Method], Method]:
    """Mark a method as an override, so that a misspelt name fails when its class is defined.

    Args:
        cls: The base class that should have a member of the same name.

    Returns:
        A decorator that returns the method unchanged.

    Raises:
        NameError: From the decorator, if `cls` has nothing of the method's name.
    """

    def check(method: Method) -> Method:
        if not hasattr(cls, method.__name__):
            raise NameError(f"{cls.__name__} has no {method.__name__} to override.")
        return method

    return check

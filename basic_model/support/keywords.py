"""Second names for a function's arguments."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def also_taking(**ours_by_other: str) -> Callable[[Function], Function]:
    """Decorator: `other="ours"` lets callers write `other=` for the argument `ours`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            for other in kwargs.keys() & ours_by_other.keys():
                if ours_by_other[other] in kwargs:
                    raise TypeError(
                        f"{function.__name__}() got both {other} and {ours_by_other[other]}, which are one."
                    )
                kwargs[ours_by_other[other]] = kwargs.pop(other)
            return function(*args, **kwargs)

        return cast(Function, renaming)

    return decorate

"""Lets functions and classes take their arguments as on 1.15, where their successors have moved or renamed some.

`old_arguments.json` has each such name, as `Arguments`. `tests/compat/programs/record_arguments.py` writes the file.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from basic_model.compat.patching import is_called_by_old_code


@dataclass(frozen=True)
class Arguments:
    """How a call of 1.15 differs from today's.

    Attributes:
        first_moved: How many arguments at the start are still in their places. A method's `self` is one.
        moved: The old names of those that follow.
        renamed: For old names, today's.
        dropped: Those that today's signature lacks. A None is left out, and any other value is passed by its name.
        defaults: The old defaults that differ.
    """

    first_moved: int
    moved: list[str]
    renamed: dict[str, str] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call today's `function` with arguments that were written for 1.15."""
        by_position = dict(zip(self.moved, args[self.first_moved :], strict=False))
        if len(args) > self.first_moved + len(self.moved) or by_position.keys() & kwargs.keys():
            # 1.15 refused this call, so it is written for a later release.
            return function(*args, **kwargs)
        given = self.defaults | by_position | kwargs
        kept = {name: value for name, value in given.items() if value is not None or name not in self.dropped}
        return function(*args[: self.first_moved], **{self.renamed.get(name, name): kept[name] for name in kept})


@functools.cache
def _table() -> dict[str, Arguments]:
    entries = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {name: Arguments(**entry) for name, entry in entries.items()}


def restore(tensorflow: ModuleType) -> None:
    """Wrap the table's functions and methods in place. Those of `contrib` load later, and are left to `of_contrib`."""
    for name, arguments in _table().items():
        *path, member = name.split(".")
        if path[:1] != ["contrib"]:
            owner = functools.reduce(getattr, path, tensorflow)
            setattr(owner, member, _taking(arguments, getattr(owner, member)))


def of_contrib(name: str, successor: Any) -> Any:
    """What `contrib` offers under `name`: `successor`, taking 1.15's arguments if the table lists it.

    A class is subclassed and not changed, since its own library calls it with today's arguments.
    """
    if name in _table():
        return _taking(_table()[name], successor)
    if f"{name}.__init__" in _table():
        return _subclass(f"{name}.__init__", successor)
    return successor


@functools.cache
def _subclass(constructor: str, base: Any) -> type:
    # Without `wraps`, as TensorFlow Probability would enforce the signature that it finds.
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        _table()[constructor].call(base.__init__, (self, *args), kwargs)

    return type(base)(base.__name__, (base,), {"__init__": __init__, "__module__": base.__module__})


def _taking(arguments: Arguments, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function`, so that it takes 1.15's arguments from the program, and today's from today's libraries."""

    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        if is_called_by_old_code():
            return arguments.call(function, args, kwargs)
        return function(*args, **kwargs)

    return either

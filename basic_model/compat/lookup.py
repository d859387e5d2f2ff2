"""Looking up the checker's names, in a process where the libraries are the old ones."""

import functools
import importlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from basic_model.compat.lookalike import Missing


def answer() -> None:
    """Replace the checker's questions, in the file that the command line names, by their answers."""
    file = Path(sys.argv[1])
    uses, packages = json.loads(file.read_text())
    unsupported = [list(_unsupported(*use)) for use in uses]
    absent = [name for name in packages if name not in sys.modules and not importlib.util.find_spec(name)]
    file.write_text(json.dumps([unsupported, absent]))


def _unsupported(name: str, is_called: bool, keywords: list[Any]) -> Iterator[str]:
    """The missing name, or the unsupported keywords, in one use of a dotted name."""
    found, missing = _resolve(name)
    if missing:
        yield missing
    elif isinstance(found, Missing):
        # It can be imported and looked at, and raises when it is called.
        if is_called:
            yield name
    else:
        yield from (f"{name}({keyword}=)" for keyword in _unsupported_keywords(found, dict(keywords)))


@functools.cache
def _resolve(dotted: str) -> tuple[Any, str | None]:
    """The object that a dotted name stands for, and None; or None, and the name as far as its first missing part.

    Both are None where that can't be told before the program runs.
    """
    owner_name, _, member = dotted.rpartition(".")
    owner, missing = _resolve(owner_name) if owner_name else (None, None)
    # An object such as FLAGS gets its attributes as the script runs.
    if missing or (owner_name and not isinstance(owner, ModuleType | type)):
        return None, missing
    try:
        if owner_name and hasattr(owner, member):
            return getattr(owner, member), None
        return importlib.import_module(dotted), None
    except ImportError as error:
        # A package that isn't installed is reported once, where it is imported.
        if not owner_name and isinstance(error, ModuleNotFoundError):
            return None, None
        return None, dotted


def _unsupported_keywords(function: Any, given: dict[str, str]) -> Iterator[str]:
    """The keywords that one of our functions, or tf-slim's, refuses. `given` has the source of each value."""
    function = vars(function).get("__init__") if isinstance(function, type) else function
    if not inspect.isfunction(function) or not function.__module__.startswith(("_basic_model.", "tf_slim.")):
        return
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for keyword, value in given.items():
        if keyword in getattr(function, "lacking", ()):
            if value != repr(parameters[keyword].default):
                yield keyword
        elif keyword not in parameters and not takes_any:
            yield keyword

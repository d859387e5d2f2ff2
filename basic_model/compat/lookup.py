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
    """Replace the uses in the file that the command line names by what is unsupported in each."""
    file = Path(sys.argv[1])
    file.write_text(json.dumps([list(_unsupported(*use)) for use in json.loads(file.read_text())]))


def _unsupported(name: str, keywords: list[Any]) -> Iterator[str]:
    found, missing = _resolve(name)
    if missing:
        yield missing
    else:
        yield from (f"{name}({keyword}=)" for keyword in _unsupported_keywords(found, dict(keywords)))


@functools.cache
def _resolve(dotted: str) -> tuple[Any, str | None]:
    """What the name means, or the shortest start of it that means nothing."""
    owner_name, _, member = dotted.rpartition(".")
    owner, missing = _resolve(owner_name) if owner_name else (None, None)
    if missing or (owner_name and not isinstance(owner, ModuleType | type)):  # such as FLAGS, which the script fills
        return None, missing
    try:
        found = getattr(owner, member) if hasattr(owner, member) else importlib.import_module(dotted)
        return (None, dotted) if isinstance(found, Missing) else (found, None)
    except ImportError as error:
        is_absent = not owner_name and isinstance(error, ModuleNotFoundError)  # which pip mends
        return None, None if is_absent else dotted


def _unsupported_keywords(function: Any, given: dict[str, str]) -> Iterator[str]:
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

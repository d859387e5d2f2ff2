"""Every module that 1.15 had under `tensorflow.python` and `tensorflow.contrib`, with its functions and classes.

Frameworks import far more than a given program uses. So each of these imports works, as it did. A name leads to its
successor where it has one, and otherwise to a stand-in that raises when it is used.

A line of `old_tree.txt` has a module, a source, and the module's names that are now there, as `Moved` takes them. The
source "-" has the names that are gone. `tests/compat/programs/record_names.py` writes the file.
"""

import functools
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from basic_model.compat import old_arguments
from basic_model.compat.lookalike import Missing, Moved, lookalike
from basic_model.compat.module_aliases import alias_spec
from basic_model.compat.old_names import add_names

_ROOTS = ("tensorflow.contrib", "tensorflow.python.keras")


@functools.cache
def _table() -> dict[str, dict[str, str]]:
    """For each module, the sources of the names that it has lost."""
    table: dict[str, dict[str, str]] = {}
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        module, _, rest = line.partition(" ")
        source, _, names = rest.partition(" ")
        table.setdefault(f"tensorflow.{module}", {})[source] = names
    return table


def has_module(name: str) -> bool:
    """Whether 1.15 had a module of this dotted name."""
    return name in _table()


def completed(name: str, ours: ModuleType | None = None) -> ModuleType:
    """Make the module `name` of 1.15. It has the names of `ours`, then its lost names, and the modules below it."""
    return lookalike(name, {}, _Completion(name, ours))


def complete_internal_modules() -> None:
    """Make the lost modules of `tensorflow.python` importable, and give the remaining ones their lost names."""
    sys.meta_path.append(_LostModules())
    for name in _table():
        if name.startswith("tensorflow.python") and not name.startswith("tensorflow.python.keras"):
            register_post_import_hook(functools.partial(add_names, _LostNames(name)), name)


class _LostNames:
    """An object whose attributes are the names that one module has lost: their successors, or stand-ins that raise."""

    def __init__(self, module: str) -> None:
        sources = dict(_table().get(module, {}))
        self.__module = module
        self.__gone = sources.pop("-", "").split()
        self.__moved = Moved(sources)

    def __getattr__(self, name: str) -> Any:
        if name in self.__gone:
            return Missing.named(f"{self.__module}.{name}")
        return getattr(self.__moved, name)

    def __dir__(self) -> list[str]:
        return [*self.__gone, *dir(self.__moved)]


class _Completion:
    """The object in which a module from `completed` looks its names up."""

    def __init__(self, module: str, ours: ModuleType | None) -> None:
        self.__module = module
        self.__ours = ours
        self.__files: dict[str, ModuleType] = {}

    def __getattr__(self, name: str) -> Any:
        if name in self.__files:
            return self.__files[name]
        found = getattr(self.__ours, name, None)
        if found is None:
            found = getattr(_LostNames(self.__module), name, None)
        path = f"{self.__module}.{name}"
        # A function may share its name with its file, as `arg_scope` does.
        if has_module(path) and isinstance(found, ModuleType | None):
            # The files of a part, such as `contrib.rnn`, have all that we have of that part.
            inherited = None if self.__module in _ROOTS else self.__ours
            found = self.__files[name] = completed(path, found or inherited)
        if found is None:
            raise AttributeError(name)
        return old_arguments.of_contrib(path.removeprefix("tensorflow."), found)

    def __dir__(self) -> list[str]:
        if self.__ours:
            return dir(self.__ours)
        return dir(_LostNames(self.__module))


class _LostModules:
    """The import finder for the modules that today's TensorFlow lacks. It comes last, so it is asked for no others."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("tensorflow.python.") and has_module(name):
            return alias_spec(name, lambda: completed(name))
        return None

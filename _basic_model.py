"""Lets this library run beside a project that has a `basic_model` or a `utility` of its own.

This module is also the package `basic_model` under a second name that no project has. `_basic_model.compat` is a
separate copy of `basic_model.compat`, whose own imports of `basic_model` lead to `_basic_model`. So the runner gives a
program the old TensorFlow, and leaves both public names free for it.
"""

import builtins
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_ROOT = Path(__file__).resolve().parent
_PACKAGE = _ROOT / "basic_model"
_THIS_FILE = Path(__file__).name
_PUBLIC_NAMES = ("basic_model", "utility")

__path__ = [str(_PACKAGE)]


def main() -> int:
    """The `basic-model` command, which must start even with a project's own `basic_model` on PYTHONPATH."""
    _load(PathFinder.find_spec("basic_model", [str(_ROOT)]))
    from basic_model import cli

    return cli.main()


def prefer_the_programs_own() -> None:
    """From now on a program's own `basic_model` and `utility` win, wherever on the path they are."""
    sys.meta_path.insert(0, _ProgramsOwn())


def give_way(name: str) -> bool:
    """If the program has its own package `name`, import that in place of ours. Ours adds the modules that it lacks."""
    if (spec := _programs_own(name)) is None:
        return False
    module = _load(spec)
    module.__path__ = [*getattr(module, "__path__", ()), str(_ROOT / name)]
    return True


def keep_ours_for(package: str) -> None:
    """Have the modules of our `package` use the private copy, if the name `basic_model` is the program's."""
    found = importlib.util.find_spec("basic_model")
    if not (found and found.origin and Path(found.origin).resolve().parent == _PACKAGE):
        import_through(_import_privately, package)


def import_through(importer: Callable[..., Any], package: str) -> None:
    """From now on, the modules of `package` have `importer` as their `__import__`."""
    sys.meta_path.insert(0, _PrivateImports(importer, package))


def _programs_own(name: str) -> ModuleSpec | None:
    """The spec of the program's own module or package `name`, or None if it has none.

    Python's own search would pass over one that follows ours on the path, and any folder without `__init__.py`.
    """
    # A folder with this very module is a copy of ours, as a checkout is beside an installation.
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if not Path(entry, _THIS_FILE).is_file()])
    if spec is None:
        return None
    if spec.origin:
        is_ours = Path(spec.origin).resolve().parent.samefile(_ROOT / name)
        return None if is_ours else spec
    # A folder without `__init__.py` counts if it holds code, and doesn't hold this library.
    folders = [Path(folder).resolve() for folder in spec.submodule_search_locations or ()]
    has_code = any(any(folder.rglob("*.py")) for folder in folders if not _ROOT.is_relative_to(folder))
    return spec if has_code else None


def _load(spec: Any) -> ModuleType:
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _ProgramsOwn:
    """An import finder that looks for the program's own `basic_model` and `utility`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return _programs_own(name) if name in _PUBLIC_NAMES else None


class _PrivateImports:
    """An import finder that has `_PrivateLoader` load the modules of one package."""

    def __init__(self, importer: Callable[..., Any], package: str) -> None:
        self._importer, self._prefix = importer, f"{package}."

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self._prefix) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PrivateLoader(name, spec.loader.path, self._importer)
        return spec


class _PrivateLoader(SourceFileLoader):
    """Runs a module with `importer` as its `__import__`, which no other module sees."""

    def __init__(self, name: str, path: str, importer: Callable[..., Any]) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._importer}
        super().exec_module(module)


def _import_privately(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    """An `__import__` that gives `_basic_model` wherever `basic_model` is asked for."""
    is_ours = not level and name.partition(".")[0] == "basic_model"
    return builtins.__import__(f"_{name}" if is_ours else name, globals, locals, fromlist, level)


import_through(_import_privately, __name__)

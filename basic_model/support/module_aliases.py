"""Importing a module under a second name."""

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType


def alias_spec(name: str, find: Callable[[], ModuleType]) -> ModuleSpec:
    """A spec whose import leaves the module that `find` returns under `name`."""
    return ModuleSpec(name, _Alias(find), is_package=True)


def redirect(new_names: Mapping[str, str]) -> None:
    """From now on, importing a key gives the very module that its value names."""
    sys.meta_path.insert(0, _Redirection(new_names))  # first, or an alias's submodules would be loaded a second time


class _Alias(Loader):
    def __init__(self, find: Callable[[], ModuleType]) -> None:
        self._find = find

    def exec_module(self, placeholder: ModuleType) -> None:
        del sys.modules[placeholder.__name__]
        sys.modules[placeholder.__name__] = self._find()


class _Redirection:
    def __init__(self, new_names: Mapping[str, str]) -> None:
        self._new_names = new_names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        new_name = self._new_names.get(name)
        return alias_spec(name, partial(importlib.import_module, new_name)) if new_name else None

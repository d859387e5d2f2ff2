"""Makes `tensorflow`, `gym` and `numpy` the old ones for this whole process. Nothing loads until it is imported."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from basic_model.compat.lookalike import ADVICE
from basic_model.support.module_aliases import alias_spec


def install() -> None:
    if not any(isinstance(finder, _OldLibraries) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OldLibraries())


class _OldLibraries:
    def __init__(self) -> None:
        self._makers = {"tensorflow": _tensorflow, "gym": _gym, "numpy": _numpy}
        self._loading: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        library, _, rest = name.partition(".")
        if library not in self._makers or library in self._loading:
            return None
        if not rest:
            return alias_spec(name, lambda: self._load(library))
        if library == "numpy" or (library == "tensorflow" and _is_internal(name)):
            return None
        parent, _, member = name.rpartition(".")
        found = getattr(sys.modules[parent], member, None)
        if not isinstance(found, ModuleType):
            raise ImportError(f"{name} isn't supported; {ADVICE}", name=name)
        return alias_spec(name, lambda: found)

    def _load(self, library: str) -> ModuleType:
        self._loading.add(library)
        try:
            return self._makers[library]()
        finally:
            self._loading.remove(library)


def _is_internal(name: str) -> bool:
    from basic_model.compat.namespace import INTERNAL_PACKAGES

    return name.split(".")[1] in INTERNAL_PACKAGES or name.startswith("tensorflow.lite.")


def _tensorflow() -> ModuleType:
    from basic_model.support.quiet_import import import_tensorflow

    import_tensorflow()
    from basic_model.compat.namespace import tensorflow_1

    namespace = tensorflow_1()
    for name in [name for name in sys.modules if name.startswith("tensorflow.") and not _is_internal(name)]:
        if name != "tensorflow.lite" and not name.startswith("tensorflow.compat.v2"):
            del sys.modules[name]
    return namespace


def _gym() -> ModuleType:
    from basic_model.compat.gym.namespace import old_gym

    return old_gym()


def _numpy() -> ModuleType:
    numpy = importlib.import_module("numpy")
    from basic_model.compat.old_numpy import restore_old_names

    restore_old_names()
    return numpy

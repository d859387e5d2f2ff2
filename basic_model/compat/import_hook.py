"""Makes `tensorflow`, `keras` and `gym` the old ones for this whole process. Nothing loads until it is imported."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, TracebackType
from typing import Any

from basic_model.compat import old_names, old_protos, old_tree, probability, successors
from basic_model.compat.lookalike import ADVICE, unsupported
from basic_model.compat.module_aliases import alias_spec

OLD_LIBRARIES = ("tensorflow", "keras", "gym")
# The parts of `tensorflow.python` that are stood in for. The rest of it is today's.
_REPLACED_INTERNALS = ("tensorflow.python.keras.", "tensorflow.python.estimator.")


def install() -> None:
    """Set up the old libraries for this process. A second call does nothing."""
    if not any(isinstance(finder, _OldLibraries) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OldLibraries())
        old_names.restore()
        old_protos.install()
        successors.install()
        sys.meta_path.insert(0, probability.PublicName(gives_way=False))
        sys.excepthook = _with_advice(sys.excepthook)


class _OldLibraries:
    """The import finder for `tensorflow`, `keras` and `gym`, and for the modules inside them."""

    def __init__(self) -> None:
        self._makers = {"tensorflow": _tensorflow, "keras": _keras, "gym": _gym}
        # While TensorFlow loads, it and tf-keras get the real libraries.
        self._loads_tensorflow = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        library, _, rest = name.partition(".")
        if library not in OLD_LIBRARIES or self._loads_tensorflow:
            return None
        if not rest:
            return alias_spec(name, lambda: self._load(library))
        if library == "keras" or (library == "tensorflow" and _is_todays(name)):
            return None
        found = _submodule(name)
        return alias_spec(name, lambda: found)

    def _load(self, library: str) -> ModuleType:
        if library == "keras":
            importlib.import_module("tensorflow")
        self._loads_tensorflow = library == "tensorflow"
        try:
            return self._makers[library]()
        finally:
            self._loads_tensorflow = False


def _submodule(name: str) -> ModuleType:
    """The module that a dotted name such as `tensorflow.contrib.rnn` stands for. Its parent is imported already."""
    parent_name, _, member = name.rpartition(".")
    parent = sys.modules[parent_name]
    found = getattr(parent, member, None)
    # The parent may be another library's package, such as tf-slim, which hasn't imported this module yet.
    is_foreign = parent.__name__.partition(".")[0] not in (*OLD_LIBRARIES, "basic_model")
    real_name = f"{parent.__name__}.{member}"
    if found is None and is_foreign and parent.__path__ and importlib.util.find_spec(real_name):
        found = importlib.import_module(real_name)
    if not isinstance(found, ModuleType) and old_tree.has_module(name):
        # The parent has a function of the same name.
        found = old_tree.completed(name, parent)
    if not isinstance(found, ModuleType):
        raise ImportError(unsupported(name), name=name)
    return found


def _is_todays(name: str) -> bool:
    """Whether a module of TensorFlow is imported as it is today, with no stand-in."""
    is_internal = successors.is_internal(name) and not f"{name}.".startswith(_REPLACED_INTERNALS)
    return is_internal or name.startswith("tensorflow.lite.")


def _tensorflow() -> ModuleType:
    from basic_model.support.quiet_import import import_tensorflow

    # TensorFlow's own uses of Keras can't have `keras`, which is the old one.
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import_tensorflow()
    from basic_model.compat import private_api
    from basic_model.compat.namespace import tensorflow_1

    namespace = tensorflow_1()
    private_api.replace_internal_packages()
    old_tree.complete_internal_modules()
    # Forget today's public modules, so that importing one of them comes to us.
    for name in [name for name in sys.modules if name.startswith("tensorflow.") and not _is_todays(name)]:
        if name != "tensorflow.lite" and not name.startswith("tensorflow.compat.v2"):
            del sys.modules[name]
    return namespace


def _keras() -> ModuleType:
    from basic_model.compat.keras.separate import import_keras

    return import_keras()


def _gym() -> ModuleType:
    from basic_model.compat.gym.namespace import old_gym

    return old_gym()


def _with_advice(report: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an `excepthook`, so that it says what to do about a name that one of the old libraries lacks.

    Our lookalikes say that in their own errors. The real modules behind them don't.
    """

    def report_with_advice(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        library = _module_that_lacked_a_name(error).partition(".")[0]
        if library in (*OLD_LIBRARIES, *successors.SUCCESSORS, "tf_keras") and ADVICE not in str(error):
            error.add_note(f"basic-model: if that name worked on TensorFlow 1.x, {unsupported('it')}")
        report(kind, error, trace)

    return report_with_advice


def _module_that_lacked_a_name(error: BaseException) -> str:
    """The name of the module in an `ImportError` or an `AttributeError`, or "" for any other error."""
    if isinstance(error, ImportError):
        return error.name or ""
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        return error.obj.__name__
    return ""

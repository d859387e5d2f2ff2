"""TensorFlow Probability. It is the real 0.8, which the build puts into our wheel (see `scripts/build_backend.py`).

Later releases have dropped many of its classes and arguments, and draw other numbers from the same seed. It is loaded
under a private name, so that `tf.contrib` can use it beside a program's own installation.
"""

import collections
import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import _basic_model
from basic_model.compat.lookalike import Later, load, lookalike, missing_from_the_wheel
from basic_model.compat.module_aliases import alias_spec

_NAME = "tensorflow_probability"
_FOLDER = "_basic_model_probability"
_PARTS = (
    "bijectors debugging distributions edward2 experimental glm layers math mcmc monte_carlo optimizer "
    "positive_semidefinite_kernels stats sts trainable_distributions util vi"
)
# These packages would import all of their parts, and most of `experimental` needs the autograph of its day.
_LAZY_PACKAGES = {_NAME: _PARTS, f"{_NAME}.python": _PARTS, f"{_NAME}.python.experimental": "edward2"}


def module(name: str = _NAME) -> ModuleType:
    """Import one of the modules of TensorFlow Probability 0.8, by the name that programs know."""
    if not importlib.util.find_spec(_FOLDER):
        raise ImportError(missing_from_the_wheel("TensorFlow Probability 0.8"))
    return load(f"{_FOLDER}.{name}")


def install(import_tensorflow: Callable[..., Any]) -> None:
    """Make the library importable. Its modules import TensorFlow by calling `import_tensorflow` as `__import__`."""

    def import_as_in_2019(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] == _NAME:
            name = f"{_FOLDER}.{name}"
        if name in _OLD_MODULES:
            return _OLD_MODULES[name]()
        if name in _WITHOUT_SIGNATURES and globals["__name__"].endswith(".prefer_static"):
            return _WITHOUT_SIGNATURES[name]
        return import_tensorflow(name, globals, *args, **kwargs)

    _basic_model.import_through(import_as_in_2019, _FOLDER)
    sys.meta_path[:0] = [_LazyPackages(), PublicName(gives_way=True)]


class PublicName:
    """The import finder for `tensorflow_probability`. With `gives_way`, a release that the user has installed wins."""

    def __init__(self, gives_way: bool) -> None:
        self._gives_way = gives_way

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != _NAME or (self._gives_way and PathFinder.find_spec(_NAME)):
            return None
        return alias_spec(name, functools.partial(module, name))


class _LazyPackages:
    """The import finder for `_LAZY_PACKAGES`, whose parts are imported only when they are used."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        folder, _, public_name = name.partition(".")
        if folder != _FOLDER or public_name not in _LAZY_PACKAGES:
            return None
        location = Path(next(iter(path)), name.rpartition(".")[2])
        return alias_spec(name, functools.partial(_lazy_package, public_name, location))


def _lazy_package(name: str, location: Path) -> ModuleType:
    parent = f"{_NAME}.python" if name == _NAME else name
    members: dict[str, Any] = {
        part: Later(functools.partial(module, f"{parent}.{part}")) for part in _LAZY_PACKAGES[name].split()
    }
    members.update(__path__=[str(location)], __file__=str(location / "__init__.py"), __version__="0.8.0")
    return lookalike(f"{_FOLDER}.{name}", members)


@functools.cache
def _numpy() -> ModuleType:
    # The library uses `np.float` and `np.complex` only to ask for a dtype's kind, where they stood for all sizes.
    aliases = {"object": object, "int": int, "float": load("numpy:floating"), "complex": load("numpy:complexfloating")}
    return lookalike("numpy", aliases, load("numpy"))


def _collections() -> ModuleType:
    return lookalike(
        "collections", {name: load(f"collections.abc:{name}") for name in ("Mapping", "Sequence")}, collections
    )


def _tensorflow_internals() -> ModuleType:
    def try_evaluate_constant(graph: Any, output: Any) -> Any:
        with graph.get() as c_graph:
            return load("tensorflow.python.client.pywrap_tf_session").TF_TryEvaluateConstant_wrapper(c_graph, output)

    c_api = lookalike("pywrap_tensorflow", {"TF_TryEvaluateConstant_wrapper": try_evaluate_constant})
    return lookalike("tensorflow.python", {"pywrap_tensorflow": c_api})


def _tensorflow_training() -> ModuleType:
    return lookalike("tensorflow.python.training", {"training_ops": load("tensorflow.python.ops.gen_training_ops")})


# Only TensorFlow Probability gets these versions of the modules, so it works outside the runner too.
_OLD_MODULES: dict[str, Callable[[], Any]] = {
    "numpy": _numpy,
    "collections": _collections,
    "tensorflow.python": _tensorflow_internals,
    "tensorflow.python.training": _tensorflow_training,
    "tensorflow.python.keras.utils": lambda: load("tf_keras.src.utils"),
}


def _plain_decorator(caller: Callable[..., Any]) -> Callable[..., Any]:
    return lambda function: functools.partial(caller, function)


# The library's `prefer_static` checks and copies the signatures of TensorFlow's functions, which have gained arguments
# since. These stand-ins turn that off.
_WITHOUT_SIGNATURES = {
    "tensorflow.python.util": SimpleNamespace(tf_inspect=SimpleNamespace(getfullargspec=lambda function: None)),
    "decorator": SimpleNamespace(decorator=_plain_decorator),
}

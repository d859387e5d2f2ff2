"""Imports for the libraries that took over parts of TensorFlow 1.x, and that need TensorFlow 2 with tf-keras."""

import builtins
import functools
import importlib
from typing import Any

import _basic_model
from basic_model.compat import probability
from basic_model.compat.lookalike import load

SUCCESSORS = ("tensorflow_probability", "tensorflow_estimator", "tf_slim")
INTERNAL_PACKAGES = ("python", "core", "compiler", "dtensor", "security", "tools", "tsl", "_api")


@functools.cache
def install() -> None:
    """Have the modules of those libraries get TensorFlow 2 from `import tensorflow`, whatever the program gets."""
    probability.install(_import_tensorflow_2)
    _basic_model.import_through(_import_tensorflow_2, "tf_slim")
    _basic_model.import_through(_import_for_estimator, "tensorflow_estimator")


def is_internal(name: str) -> bool:
    """Whether this module of TensorFlow is outside its public API."""
    return f"{name}.".split(".")[1] in INTERNAL_PACKAGES


def _import_tensorflow_2(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    library, *parts = name.split(".")
    if level or library != "tensorflow" or is_internal(name):
        return builtins.__import__(name, globals, locals, fromlist, level)
    importlib.import_module("tensorflow")
    return functools.reduce(getattr, parts if fromlist else [], load(".namespace").tensorflow_2())


def _import_for_estimator(*args: Any, **kwargs: Any) -> Any:
    importlib.import_module("tensorflow")
    load(".estimator").restore_what_it_imports()
    return _import_tensorflow_2(*args, **kwargs)

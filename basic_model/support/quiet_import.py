"""Importing large libraries sooner, and without the lines that TensorFlow prints as it starts."""

import ctypes
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from basic_model.support.garbage import collection_paused

_CHATTER = re.compile(rb"^(WARNING: All log messages before absl::|I0000 ).*\n", re.MULTILINE)
_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_ONLY_FATAL = 3
# TensorFlow sets the variable to this if it is unset, too late to have any effect.
_TENSORFLOWS_OWN = "1"
# `absl::SetMinLogLevel`, which TensorFlow calls as it loads.
_SET_LEVEL = "_ZN4absl12lts_2026052614SetMinLogLevelENS0_18LogSeverityAtLeastE"


def silence_tensorflow() -> None:
    """Keep TensorFlow's C++ log off the terminal, whoever imports it. The user's own `TF_CPP_MIN_LOG_LEVEL` wins."""
    if "tensorflow" not in sys.modules:
        # After any finder that has another `tensorflow` to give.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _QuietFinder())
    elif os.environ.get(_LEVEL) in (None, _TENSORFLOWS_OWN):
        # TensorFlow has read the variable already, and its first session would log more. So its library is told
        # directly. Windows exports no such function.
        with suppress(StopIteration, OSError, AttributeError):
            library = next(Path(sys.modules["tensorflow"].sysconfig.get_lib()).glob("libtensorflow_framework.*"))
            ctypes.CDLL(str(library))[_SET_LEVEL](_ONLY_FATAL)


class _QuietFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _QuietLoader(name, spec.loader.path)
        return spec


class _QuietLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _without_chatter():
            super().exec_module(module)


def import_tensorflow() -> None:
    if "tensorflow" not in sys.modules:
        with _without_chatter(), _without_keras(), _without_jax(), collection_paused():
            importlib.import_module("tensorflow")


@contextmanager
def imports_deferred(*names: str) -> Iterator[None]:
    """Code that imports one of these modules in this block gets a stand-in, which imports it on first use."""
    stand_ins = [_StandIn(name) for name in names if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        yield
    finally:
        for module in stand_ins:
            module.make_way()


class _StandIn(ModuleType):
    """A module that imports the real one on first use.

    `importlib.util.LazyLoader` won't do, as an `import` statement is enough to make it load.
    """

    def __getattr__(self, name: str) -> Any:
        # Tools that go through all modules ask each for its `__file__`.
        if name.startswith("__"):
            raise AttributeError(name)
        self.make_way()
        return getattr(importlib.import_module(self.__name__), name)

    def make_way(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def _without_keras() -> Iterator[None]:
    """Keep TensorFlow from loading Keras, which loads pandas and Matplotlib. `tf.keras` loads it on first use."""
    name = "keras.src.optimizers"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(name, None)
    try:
        yield
    finally:
        if modules.get(name) is None:
            modules.pop(name, None)


@contextmanager
def _without_jax() -> Iterator[None]:
    """Keep TensorFlow from loading JAX, of which it only wants `jit` for one of LiteRT's converters."""

    def jit(*args: Any, **kwargs: Any) -> Any:
        return importlib.import_module("jax").jit(*args, **kwargs)

    with imports_deferred("jax"):
        if isinstance(stand_in := sys.modules["jax"], _StandIn):
            vars(stand_in)["jit"] = jit
        yield


@contextmanager
def _without_chatter() -> Iterator[None]:
    """Filter TensorFlow's start-up lines out of standard error, and pass all else on.

    Its C++ code writes some of them at any log level, so they can only be caught at the file descriptor.
    """
    if os.environ.setdefault(_LEVEL, str(_ONLY_FATAL)) == "0":
        yield
        return
    try:
        captured, standard_error = tempfile.TemporaryFile(), os.dup(2)  # noqa: SIM115
    except OSError:
        # The disk is full, or the stream is closed, as under some service managers.
        yield
        return
    with captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            captured.seek(0)
            os.write(2, _CHATTER.sub(b"", captured.read()))

"""TensorFlow 1.15's namespace: `tf.compat.v1`, with what it has lost put back."""

import functools
import importlib
from contextlib import suppress
from types import ModuleType

import tensorflow
import tensorflow.compat.v1 as v1

from basic_model.compat import private_api
from basic_model.compat.lookalike import Later, exports_of, lookalike

VERSION = "1.15.5"
INTERNAL_PACKAGES = ("python", "core", "compiler", "dtensor", "security", "tools", "tsl", "_api")


@functools.cache
def tensorflow_1() -> ModuleType:
    private_api.silence_deprecations()  # all of it is deprecated, and the user knows
    v1.disable_v2_behavior()  # the separate switches aren't the same, and crash Keras RNNs
    with suppress(ImportError):
        private_api.keras()  # now, while `tensorflow` is still the real one

    compat = lookalike("tensorflow.compat", {"v1": Later(tensorflow_1), "v2": tensorflow.compat.v2}, v1.compat)
    members = {
        **{name: Later(functools.partial(importlib.import_module, f"tensorflow.{name}")) for name in INTERNAL_PACKAGES},
        "__version__": VERSION,
        "__path__": tensorflow.__path__,
        "__file__": tensorflow.__file__,
        "__spec__": tensorflow.__spec__,
        "VERSION": VERSION,
        "version": lookalike("tensorflow.version", {"VERSION": VERSION}, v1.version),
        "compat": compat,
        "contrib": _contrib(),
        "keras": Later(private_api.keras),
        "layers": Later(private_api.layers),
        "nn": lookalike("tensorflow.nn", {"rnn_cell": Later(private_api.rnn_cell)}, v1.nn),
        "pywrap_tensorflow": private_api.restore_pywrap_names(),
    }
    return lookalike("basic_model.compat.tf", members, v1)


def _contrib() -> ModuleType:
    sources = {"layers": ["layers", "norms", "initializers", "regularizers"], "rnn": ["rnn"], "opt": ["opt"]}
    members = {
        name: exports_of(f"tensorflow.contrib.{name}", *(f"{__package__}.contrib.{file}" for file in files))
        for name, files in sources.items()
    }
    return lookalike("tensorflow.contrib", members)

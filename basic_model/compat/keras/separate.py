"""The package `keras`, apart from `tf.keras`. It is the real 2.2.4, which `scripts/build_backend.py` puts in the wheel.

It runs on the old `tensorflow`. This module imports it, and adapts it to programs that were written for the releases
just before and after it.
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import tensorflow.compat.v1 as tf

from basic_model.compat.keras import checkpoints, hdf5, lambdas, later_configs, stored_names, update_order
from basic_model.compat.lookalike import load, missing_from_the_wheel
from basic_model.compat.old_names import add_moved_names

_FOLDER = "_basic_model_keras"
# Names of Keras 2.0 and 2.1, as `Moved` takes them.
_EARLIER_NAMES = {
    "keras.engine": {"keras.engine.network": "Container=Network"},
    "keras.engine.topology": {"keras.engine.network": "Container=Network *", "keras.engine.saving": "*"},
    "keras.utils.conv_utils": {"keras.backend": "normalize_data_format"},
}


def import_keras() -> ModuleType:
    folder = importlib.util.find_spec(_FOLDER)
    spec = folder and PathFinder.find_spec("keras", folder.submodule_search_locations)
    if not spec or not spec.loader:
        raise ImportError(missing_from_the_wheel("Keras 2.2.4"))
    keras = sys.modules["keras"] = importlib.util.module_from_spec(spec)
    # Keras 3 shares `~/.keras/keras.json`, which may name a backend that this one doesn't have.
    with mock.patch.dict(os.environ, KERAS_BACKEND="tensorflow"):
        spec.loader.exec_module(keras)

    hdf5.read_text_as_h5py_2_did()
    hdf5.take_paths(keras.utils.io_utils.H5Dict)
    lambdas.check_stored_functions(keras.layers.core)
    later_configs.accept(keras)
    checkpoints.read_in_load_weights(keras)
    saving = keras.engine.saving
    saving.load_weights_from_hdf5_group_by_name = stored_names.find_layers(saving.load_weights_from_hdf5_group_by_name)
    update_order.read_before_writing(keras.optimizers)
    for name, sources in _EARLIER_NAMES.items():
        add_moved_names(sources, load(name))
    _take_ops_as_outputs(keras.backend.Function)
    _take_learning_rate(keras.optimizers.Optimizer)
    _look_for_new_variables_once(keras.backend)
    # These two files hold pickled arrays, which Keras's own readers can't load on NumPy 1.16.3 or later.
    for name in "imdb", "reuters":
        getattr(keras.datasets, name).load_data = load(f".tf:keras.datasets.{name}").load_data
    return keras


def _take_ops_as_outputs(function_class: Any) -> None:
    """Let `K.function` have an optimizer's op among its outputs, as up to Keras 2.1."""
    call = function_class.__call__

    def call_with_ops(function: Any, inputs: Sequence[Any]) -> list[Any]:
        if any(isinstance(output, tf.Operation) for output in function.outputs):
            return function._legacy_call(inputs)
        return call(function, inputs)

    function_class.__call__ = call_with_ops


def _look_for_new_variables_once(backend: Any) -> None:
    """Have `get_session` look for variables to initialise only if the graph has grown.

    Keras has it look through all variables twice in each call of a model.
    """
    module = backend.tensorflow_backend
    get_session = module.get_session
    searched_versions: WeakKeyDictionary[tf.Session, int] = WeakKeyDictionary()

    @functools.wraps(get_session)
    def get_session_quickly() -> tf.Session:
        session = tf.get_default_session() or module._SESSION
        if session is None or module._MANUAL_VAR_INIT:
            return get_session()
        version = session.graph.version
        if searched_versions.get(session) != version:
            get_session()
            searched_versions[session] = version
        return session

    backend.get_session = module.get_session = get_session_quickly


def _take_learning_rate(base: Any) -> None:
    """Let the optimizers take `learning_rate`, which is Keras 2.3's name for `lr`."""
    for optimizer in base.__subclasses__():
        optimizer.__init__ = _with_either_name(optimizer.__init__)
        optimizer.learning_rate = _RateAlias()


def _with_either_name(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def initialize_with_either(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        if "learning_rate" in kwargs:
            kwargs["lr"] = kwargs.pop("learning_rate")
        initialize(optimizer, *args, **kwargs)

    return initialize_with_either


class _RateAlias:
    """An optimizer's `lr`, unless a subclass has set a `learning_rate` of its own."""

    def __get__(self, optimizer: Any, owner: type | None = None) -> Any:
        return self if optimizer is None else optimizer.lr

"""Loads Keras weights that were stored under other names, which `storage/migrations/keras_models.py` lists."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load
from basic_model.storage.migrations import keras_models

# Only tf-keras writes this group into a file of weights.
_MARK_OF_TF_KERAS = "top_level_model_weights"


def find_layers(load_by_name: Callable[..., None]) -> Callable[..., None]:
    """Wraps a Keras's reader for `load_weights(by_name=True)`, which passes over the names that it doesn't know."""

    @functools.wraps(load_by_name)
    def load_by_either_name(group: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        if _MARK_OF_TF_KERAS in group:
            # The separate Keras passes the model's layers, and tf-keras the model.
            names = {layer.name for layer in getattr(model, "layers", model)}
            group = _Renamed(group, keras_models.new_layer_names(set(_layer_names(group)), names))
        load_by_name(group, model, *args, **kwargs)

    return load_by_either_name


def find_variables() -> None:
    """Have a `Saver` that misses a variable look for it under its stored name."""
    restore = tf.train.Saver.restore

    @functools.wraps(restore)
    def restore_by_either_name(saver: Any, sess: tf.Session, save_path: str) -> None:
        try:
            restore(saver, sess, save_path)
        except tf.errors.NotFoundError:
            if not _restore_by_stored_names(saver, sess, save_path):
                raise

    tf.train.Saver.restore = restore_by_either_name


class _Renamed(dict[str, Any]):
    """An HDF5 group of layers, some of them under new names."""

    def __init__(self, group: Any, new_names: dict[str, str]) -> None:
        super().__init__({new_names.get(name, name): group[name] for name in _layer_names(group)})
        self.attrs = {**group.attrs, "layer_names": np.array([name.encode() for name in self])}
        self[_MARK_OF_TF_KERAS] = group[_MARK_OF_TF_KERAS]


def _layer_names(group: Any) -> list[str]:
    return load("tf_keras.src.saving.legacy.hdf5_format").load_attributes_from_hdf5_group(group, "layer_names")


def _restore_by_stored_names(saver: Any, session: tf.Session, path: str) -> bool:
    """Restores all of the saver's variables, or returns False and changes none. It adds no op to the graph."""
    if not saver._var_list:
        return False
    variables = saver._var_list
    if not isinstance(variables, dict):
        variables = load("tensorflow.python.training.saving.saveable_object_util").op_list_to_dict(variables, False)
    reader = tf.train.load_checkpoint(path)
    values = {}
    for name, variable in variables.items():
        key = name if reader.has_tensor(name) else keras_models.stored_name(name)
        if not isinstance(variable, tf.Variable):
            return False
        if reader.has_tensor(key):
            values[variable.initializer.inputs[1]] = reader.get_tensor(key)
        elif not keras_models.was_never_stored(name):
            return False
    session.run([variable.initializer for variable in variables.values()], values)
    return True

"""Every private name of tf-keras and TensorFlow that `compat` uses. `tests/compat/programs` exercises each."""

import functools
import importlib
import warnings
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.extras import install_advice


@functools.cache
def keras() -> Any:
    """Keras as TensorFlow 1.15 had it."""
    try:
        api = importlib.import_module("tf_keras.api._v1.keras")
    except ModuleNotFoundError as error:
        if error.name != "tf_keras":
            raise
        raise ImportError(f"tf.layers, tf.nn.rnn_cell and tf.keras need tf-keras. {install_advice('tf1')}") from None
    _keep_cells_out_of_variable_names(api.layers.RNN)
    return api


def layers() -> ModuleType:
    return keras().__internal__.legacy.layers


def rnn_cell() -> Any:
    return keras().__internal__.legacy.rnn_cell


def silence_deprecations() -> None:
    vars(importlib.import_module("tensorflow.python.util.deprecation"))["_PRINT_DEPRECATION_WARNINGS"] = False
    warnings.filterwarnings("ignore", r"`(tf\.layers|tf\.nn\.rnn_cell|layer)\.\w+` .*(is deprecated|will be removed)")


def restore_pywrap_names() -> ModuleType:
    """Put back the two members of `pywrap_tensorflow` that programs used."""
    module = importlib.import_module("tensorflow.python.pywrap_tensorflow")
    events_writer = importlib.import_module("tensorflow.python.client._pywrap_events_writer").EventsWriter
    vars(module).update(EventsWriter=events_writer, NewCheckpointReader=tf.train.NewCheckpointReader)
    return module


def _keep_cells_out_of_variable_names(rnn_class: Any) -> None:
    """`lstm/kernel` has become `lstm/lstm_cell/kernel`, which no old checkpoint has."""
    build = rnn_class.build

    @functools.wraps(build)
    def build_in_own_scope(layer: Any, *args: Any, **kwargs: Any) -> Any:
        scope = tf.get_default_graph().get_name_scope()
        cells = [layer.cell, *getattr(layer.cell, "cells", ())]
        names = [(cell, cell._name) for cell in cells if scope and hasattr(cell, "_name")]
        try:
            for cell, _ in names:
                cell._name = f"{scope}/"  # a name scope that ends in a slash is entered as it is
            return build(layer, *args, **kwargs)
        finally:
            for cell, name in names:
                cell._name = name

    rnn_class.build = build_in_own_scope

"""The recurrent layers of 1.15's `tf.keras`: the names of their weights, and their dropout."""

import functools
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

_RNN = load("tf_keras.src.layers.rnn.base_rnn").RNN
_build_rnn = _RNN.build


def restore() -> None:
    _RNN.build = _build_in_own_scope
    _load_the_old_classes()
    _drop_out_once_for_all_gates(load("tf_keras.src.layers.rnn.gru").GRUCell, gates=3)
    _drop_out_once_for_all_gates(load("tf_keras.src.layers.rnn.lstm").LSTMCell, gates=4)


def _load_the_old_classes() -> None:
    """Have `load_model` find the 1.x classes. Their package chose those of TensorFlow 2 when it was imported."""
    package = load("tf_keras.src.layers.rnn")
    for name in "GRU", "GRUCell", "LSTM", "LSTMCell":
        setattr(package, name, getattr(package, f"{name}V1"))


@functools.wraps(_build_rnn)
def _build_in_own_scope(layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Build an RNN with its weights named `lstm/kernel`, as old checkpoints have them, not `lstm/lstm_cell/kernel`."""
    scope = tf.get_default_graph().get_name_scope()
    cells = [layer.cell, *getattr(layer.cell, "cells", ())]
    names = [(cell, cell._name) for cell in cells if scope and hasattr(cell, "_name")]
    try:
        for cell, _ in names:
            # A name scope that ends in a slash is entered as it is.
            cell._name = f"{scope}/"
        return _build_rnn(layer, *args, **kwargs)
    finally:
        for cell, name in names:
            cell._name = name


def _drop_out_once_for_all_gates(cell_class: Any, gates: int) -> None:
    """With `implementation=2`, use one mask of recurrent dropout for all gates.

    tf-keras changes such a cell to `implementation=1`, which has a mask for each gate.
    """
    initialize, call = cell_class.__init__, cell_class.call

    @functools.wraps(initialize)
    def initialize_as_asked(cell: Any, *args: Any, **kwargs: Any) -> None:
        initialize(cell, *args, **kwargs)
        cell.implementation = kwargs.get("implementation", cell.implementation)

    def call_on_masked_state(cell: Any, inputs: tf.Tensor, states: Any, training: Any = None) -> Any:
        if cell.implementation == 2 and 0 < cell.recurrent_dropout < 1:
            # The cell keeps both masks. This order gives each its old seed.
            cell.get_dropout_mask_for_cell(inputs, training, gates)
            output, *others = tf.nest.flatten(states)
            mask = cell.get_recurrent_dropout_mask_for_cell(output, training, gates)[0]
            states = tf.nest.pack_sequence_as(states, [output * mask, *others])
        return call(cell, inputs, states, training)

    cell_class.__init__, cell_class.call = initialize_as_asked, call_on_masked_state

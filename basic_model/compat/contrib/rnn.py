"""`contrib.rnn`: the names that it shared with `tf.nn` and `tf.nn.rnn_cell`."""

import tensorflow.compat.v1 as tf

from basic_model.compat.private_api import rnn_cell

_CELLS = ["RNNCell", "BasicRNNCell", "BasicLSTMCell", "LSTMCell", "GRUCell", "MultiRNNCell", "LSTMStateTuple"]
_WRAPPERS = ["DeviceWrapper", "DropoutWrapper", "ResidualWrapper"]
_FUNCTIONS = ["static_rnn", "static_bidirectional_rnn", "static_state_saving_rnn"]

__all__ = [*_CELLS, *_WRAPPERS, *_FUNCTIONS]

globals().update({name: getattr(tf.nn if name in _FUNCTIONS else rnn_cell(), name) for name in __all__})

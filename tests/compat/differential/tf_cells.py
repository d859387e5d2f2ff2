"""The cells of `tf.nn.rnn_cell` and `contrib.rnn`, and the functions that unroll them."""

import functools

import tensorflow as tf
from observing import UNSUPPORTED, exactly, flag, generated, given, ids, lengths, listed, trained
from tensorflow.contrib import rnn

NAMES = [name for name in listed("tf_cells", "nn", "nn.rnn_cell", "contrib.rnn") if "rnn" in name]
keras = tf.keras.layers


def public_names():
    return NAMES


def stepped(cell, *shape):
    """Two steps by hand, as an agent takes them, which is quicker to build than a loop."""
    x = given(*shape or [2])
    _, state = cell(x, cell.zero_state(tf.shape(x)[0], tf.float32))
    return cell(x, state)


def looped(cell, *shape):
    return tf.nn.dynamic_rnn(cell, given(4, *shape or [2]), lengths(), dtype=tf.float32)


def steps():
    return tf.unstack(given(4, 2), axis=1)


def fused(cell):
    return cell(exactly(4, 3, 2), dtype=tf.float32, sequence_length=lengths())


def shared(kind):
    outputs = []
    for _ in range(2):
        with tf.variable_scope("policy", reuse=tf.AUTO_REUSE):
            outputs.append(stepped(kind(2)))
    return outputs


def from_a_fed_state(dynamic_rnn):
    state = rnn.LSTMStateTuple(given(2, batch=1), given(2, batch=1))
    return dynamic_rnn(rnn.BasicLSTMCell(2), given(4, 2, batch=1), initial_state=state)


def own_cell(base):
    class Leaky(base):
        state_size = output_size = 2

        def call(self, x, state):
            state = 0.5 * state + tf.layers.dense(x, 2) * tf.get_variable("gain", [2])
            return state, state

    return looped(Leaky())


class StateKeeper:
    def __init__(self):
        self.kept = tf.get_variable("kept", [3, 2], trainable=False)

    def state(self, name):
        return self.kept + 0

    def save_state(self, name, value):
        return tf.no_op()


def raw(raw_rnn):
    cell, x = rnn.GRUCell(2), exactly(3, 2)

    def advance(time, output, state, loop_state):
        return time >= lengths(), x, cell.zero_state(3, tf.float32) if output is None else state, output, None

    outputs, state, _ = raw_rnn(cell, advance)
    return outputs.stack(), state


def stacked(stack, inputs):
    return stack([rnn.GRUCell(2), rnn.LSTMCell(2)], [rnn.GRUCell(1), rnn.GRUCell(1)], inputs, dtype=tf.float32)


def convolutional(kind, rank):
    return stepped(kind(input_shape=[2] * rank + [1], output_channels=1, kernel_shape=[2] * rank), *[2] * rank, 1)


def dropped_out(kind, **options):
    return stepped(kind(rnn.LSTMCell(2), 0.8, 0.7, 0.6, **options))


TABLE = {
    "(Basic(LSTM|RNN)|GRU|LSTM|LSTMBlock|GRUBlock|NAS|UGRNN|SRU|IndRNN)Cell|GRUBlockCellV2": {
        "": lambda f: stepped(f(2)),
        "in a loop": lambda f: looped(f(3)),
    },
    "(BasicLSTM|GRU|LSTM|LSTMBlock)Cell": {"shared": shared},
    "(BasicLSTM|LSTM)Cell": {"with one state": lambda f: stepped(f(2, forget_bias=0.0, state_is_tuple=False))},
    "LSTMCell": {
        "with all options": lambda f: stepped(
            f(3, True, 0.2, tf.random_normal_initializer(), 2, 0.1, activation=tf.nn.elu)
        )
    },
    "LSTMBlockCell": {"with all options": lambda f: stepped(f(2, 0.5, 0.2, True))},
    "LayerNormBasicLSTMCell": {
        "": lambda f: looped(f(5)),
        "plain": lambda f: stepped(f(2, layer_norm=False)),
        "with dropout": lambda f: stepped(f(4, dropout_keep_prob=0.7)),
    },
    "NASCell": {"projected": lambda f: stepped(f(3, 2, True))},
    "ConvLSTMCell": lambda f: looped(f(2, [3, 3, 1], 1, [2, 2]), 3, 3, 1),
    "Conv1DLSTMCell": lambda f: convolutional(f, 1),
    "Conv2DLSTMCell": lambda f: convolutional(f, 2),
    "Conv3DLSTMCell": lambda f: convolutional(f, 3),
    "MultiRNNCell": {
        "": lambda f: looped(f([rnn.BasicLSTMCell(2), rnn.GRUCell(2), rnn.BasicRNNCell(2)])),
        "of one cell twice": lambda f: stepped(f([rnn.GRUCell(2)] * 2)),
    },
    "DeviceWrapper": lambda f: stepped(f(rnn.GRUCell(2), "/cpu:0")),
    "(Residual|Highway)Wrapper": lambda f: looped(f(rnn.GRUCell(2))),
    "HighwayWrapper": {"uncoupled": lambda f: looped(f(rnn.GRUCell(2), False))},
    "DropoutWrapper": {
        "": dropped_out,
        "with a seed": lambda f: dropped_out(f, seed=3),
        "with one mask": lambda f: dropped_out(f, variational_recurrent=True, input_size=2, dtype=tf.float32),
        "of nothing": lambda f: looped(f(rnn.GRUCell(2), flag(1.0))),
    },
    "AttentionCellWrapper": lambda f: looped(f(rnn.LSTMCell(2), 2)),
    "(Input|Output)ProjectionWrapper": lambda f: looped(f(rnn.GRUCell(2), 3, tf.tanh)),
    "EmbeddingWrapper": lambda f: f(rnn.GRUCell(2), 5, 2)(ids(3, 1), given(2)),
    "(Layer)?RNNCell": own_cell,
    "LSTMStateTuple": lambda f: from_a_fed_state(tf.nn.dynamic_rnn),
    "LSTMBlockFusedCell": lambda f: fused(f(3, use_peephole=True)),
    "FusedRNNCellAdaptor": lambda f: fused(f(rnn.GRUCell(2))),
    "TimeReversedFusedRNN": lambda f: fused(f(rnn.FusedRNNCellAdaptor(rnn.GRUCell(2), True))),
    "dynamic_rnn": {
        "": lambda f: f(rnn.GRUCell(2), given(3, 2, batch=4), [4, 0, 2], dtype=tf.float32, time_major=True),
        "twice": lambda f: [f(cell, given(2, 2), dtype=tf.float32) for cell in [rnn.GRUCell(2)] * 2],
    },
    "static_rnn": lambda f: f(rnn.LSTMCell(2), steps(), dtype=tf.float32, sequence_length=lengths()),
    "static_state_saving_rnn": lambda f: f(rnn.GRUCell(2), tf.unstack(exactly(2, 3, 2)), StateKeeper(), "state"),
    "static_bidirectional_rnn": lambda f: f(rnn.LSTMCell(2), rnn.GRUCell(2), steps(), dtype=tf.float32),
    "bidirectional_dynamic_rnn": lambda f: f(rnn.LSTMCell(2), rnn.GRUCell(2), given(4, 2), lengths(), dtype=tf.float32),
    "stack_bidirectional_rnn": lambda f: stacked(f, steps()[:2]),
    "stack_bidirectional_dynamic_rnn": lambda f: stacked(f, given(4, 2)),
    "raw_rnn": raw,
    "best_effort_input_batch_size": lambda f: f([given(2, 2)]),
    "transpose_batch_time": lambda f: f(given(2, 2)) + 0,
}
OTHERS = {
    "contrib.cudnn_rnn.CudnnCompatibleLSTMCell": lambda: looped(tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(2)),
    "contrib.cudnn_rnn.CudnnCompatibleGRUCell": lambda: looped(tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(2)),
    "keras.layers.LSTM": lambda: keras.LSTM(2)(keras.LSTM(2, return_sequences=True)(given(4, 2))),
    "keras.layers.GRU": lambda: keras.Dense(2)(keras.SimpleRNN(2)(keras.GRU(2, return_sequences=True)(given(4, 2)))),
    "keras.layers.RNN": lambda: keras.RNN(keras.LSTMCell(2))(given(4, 2)),
    "keras.layers.RNN of two cells": lambda: keras.RNN([keras.LSTMCell(2), keras.GRUCell(2)])(given(4, 2)),
    "keras.layers.Bidirectional": lambda: keras.Bidirectional(keras.LSTM(2))(given(4, 2)),
}
CASES = {
    **generated(NAMES, TABLE, trained),
    **{name: functools.partial(trained, build) for name, build in OTHERS.items()},
}
ACCEPTED = {r"contrib\.rnn\..*|.*DropoutWrapper.*": "output"}
LEFT_OUT = {
    r"contrib\.rnn\.(.*Grid|Compiled|Coupled|GLSTM|Indy|Intersection|Phased|TimeFreq).*": UNSUPPORTED,
    r"contrib\.rnn\.(FusedRNNCell|LSTMBlockWrapper)": UNSUPPORTED,
}
QUICK = r"nn\.rnn_cell\.(LSTMCell|DropoutWrapper with a seed)|contrib\.rnn\.LSTMBlockCell|keras\.layers\.RNN"

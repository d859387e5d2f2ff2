"""Builds and trains each case, and writes what it saw to the JSON file named by the argument.

`recorded.json` came from running this on Python 3.7 with `tensorflow==1.15.5` and `protobuf<3.21`.
The tests run the same file under `basic-model run`.
"""

import json
import sys
import tempfile
import zlib

import numpy as np
import tensorflow as tf
import tensorflow.contrib.layers as layers
from tensorflow.contrib import opt, rnn


def numbers(name, *shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)


def given(*shape):
    return tf.placeholder_with_default(numbers("input", 3, *shape), (None, *shape))


def flag(value):
    return tf.placeholder_with_default(value, ())


def twice(layer, *args, **kwargs):
    return layer(layer(given(4, 4, 2), *args, **kwargs), *args, **kwargs)


def shared(layer, *args):
    return layer(layer(given(4, 4, 2), *args, scope="shared"), *args, scope="shared", reuse=True)


def regularized(regularizer):
    return layers.fully_connected(given(3), 2, weights_regularizer=regularizer, biases_regularizer=regularizer)


def applied(regularizer):
    y = layers.fully_connected(given(3), 2)
    return y + layers.apply_regularization(regularizer, tf.trainable_variables())


def unrolled(cell):
    return tf.nn.dynamic_rnn(cell, given(4, 2), dtype=tf.float32)[0]


def both_ways():
    steps = tf.unstack(given(3, 2), axis=1)
    return rnn.static_bidirectional_rnn(rnn.LSTMCell(2), rnn.GRUCell(2), steps, dtype=tf.float32)[0][1]


class StateKeeper:
    def __init__(self):
        self.kept = tf.get_variable("kept", [3, 2], trainable=False)

    def state(self, name):
        return self.kept + 0

    def save_state(self, name, value):
        return self.kept.assign(value)


def keeping_state():
    steps = tf.unstack(tf.constant(numbers("input", 3, 3, 2)))
    return rnn.static_state_saving_rnn(rnn.GRUCell(2), steps, StateKeeper(), "state")[0][-1]


def dropped_out():
    cell = rnn.DropoutWrapper(rnn.BasicRNNCell(1, activation=tf.ones_like), output_keep_prob=0.8)
    y = cell(tf.ones([10**6, 1]), tf.ones([10**6, 1]))[0]
    return {"approximately": tf.stack([tf.reduce_mean(y), tf.reduce_max(y), tf.math.reduce_std(y)])}


def statistics(initializer, shape):
    """Another version draws other numbers, so these are rounded to what chance doesn't change."""
    first, second = (tf.get_variable(name, shape, initializer=initializer).initial_value for name in "ab")
    sizes = tf.math.reduce_std(first), tf.reduce_max(first), tf.math.reduce_std(first - second)
    return {"approximately": tf.stack(sizes)}


def trained_by(optimizer, **options):
    options["initializer"] = tf.ones_initializer()  # an average starts from it
    table = tf.get_variable("table", [4, 2], **options)
    return {"y": tf.gather(table, [0, 2, 2]) * tf.get_variable("gain", [2], **options), "optimizer": optimizer}


keras = tf.keras.layers
CASES = {
    "fully_connected": lambda: twice(layers.fully_connected, 3),
    "fully_connected shared": lambda: shared(layers.fully_connected, 2),
    "fully_connected bare": lambda: layers.fully_connected(given(3), 2, None, biases_initializer=None),
    "fully_connected normalized": lambda: layers.fully_connected(
        given(3), 4, tf.tanh, layers.batch_norm, {"scale": True}
    ),
    "conv2d": lambda: twice(layers.conv2d, 2, 3, stride=2),
    "conv2d shared": lambda: shared(layers.convolution2d, 2, [1, 2]),
    "conv2d dilated": lambda: layers.conv2d(
        given(6, 6, 2), 2, 2, padding="VALID", rate=2, variables_collections=["mine"]
    ),
    "conv2d normalized": lambda: layers.conv2d(given(4, 4, 2), 2, 3, normalizer_fn=layers.layer_norm),
    "max_pool2d and flatten": lambda: layers.flatten(layers.max_pool2d(given(5, 5, 2), 2)),
    "layer_norm": lambda: twice(layers.layer_norm),
    "layer_norm shared": lambda: shared(layers.layer_norm),
    "layer_norm axes": lambda: layers.layer_norm(
        given(2, 3), False, True, tf.tanh, begin_norm_axis=-1, begin_params_axis=1
    ),
    "instance_norm": lambda: twice(layers.instance_norm),
    "instance_norm NCHW": lambda: layers.instance_norm(given(2, 3, 3), scale=False, epsilon=0.1, data_format="NCHW"),
    "batch_norm": lambda: twice(layers.batch_norm, 0.5, scale=True),
    "batch_norm shared": lambda: layers.batch_norm(
        layers.batch_norm(given(3), 0.5, scope="a"), scope="a", reuse=True, is_training=False
    ),
    "batch_norm rank 2": lambda: layers.batch_norm(given(3), 0.5, scale=True, is_training=flag(True)),
    "batch_norm rank 3": lambda: layers.batch_norm(given(2, 3), 0.5),
    "batch_norm unfused": lambda: layers.batch_norm(given(2, 2, 3), 0.5, fused=False),
    "batch_norm inference": lambda: layers.batch_norm(given(2, 2, 3), 0.5, False, is_training=flag(False)),
    "batch_norm at once": lambda: layers.batch_norm(given(2, 2, 3), 0.5, updates_collections=None),
    "batch_norm frozen": lambda: layers.batch_norm(given(2, 2, 3), 0.5, trainable=False),
    "l1_regularizer": lambda: regularized(layers.l1_regularizer(0.3)),
    "l2_regularizer": lambda: regularized(layers.l2_regularizer(0.3)),
    "l1_l2_regularizer": lambda: regularized(layers.l1_l2_regularizer(0.3, 0.2)),
    "sum_regularizer": lambda: regularized(layers.sum_regularizer([layers.l1_regularizer(0.1), None])),
    "no regularizer": lambda: regularized(layers.l2_regularizer(0.0)),
    "apply_regularization": lambda: applied(layers.l2_regularizer(0.3)),
    "xavier_initializer": lambda: statistics(layers.xavier_initializer(), [300, 900]),
    "xavier_initializer_conv2d": lambda: statistics(layers.xavier_initializer_conv2d(False), [3, 3, 100, 300]),
    "variance_scaling_initializer": lambda: statistics(layers.variance_scaling_initializer(), [300, 900]),
    "variance_scaling by fan-out": lambda: statistics(
        layers.variance_scaling_initializer(1, "FAN_OUT", True), [300, 900]
    ),
    "keras initializer": lambda: statistics(tf.keras.initializers.he_normal(), [300, 900]),
    "AdaMaxOptimizer": lambda: trained_by(opt.AdaMaxOptimizer(0.1)),
    "AdaMaxOptimizer on resources": lambda: trained_by(opt.AdaMaxOptimizer(0.1), use_resource=True),
    "NadamOptimizer": lambda: {"y": layers.fully_connected(given(3), 2), "optimizer": opt.NadamOptimizer(0.1)},
    "MovingAverageOptimizer": lambda: trained_by(opt.MovingAverageOptimizer(tf.train.AdamOptimizer(0.1), 0.5)),
    "rnn cells": lambda: unrolled(rnn.MultiRNNCell([rnn.BasicLSTMCell(2), rnn.GRUCell(2), rnn.BasicRNNCell(2)])),
    "rnn_cell": lambda: unrolled(tf.nn.rnn_cell.ResidualWrapper(tf.nn.rnn_cell.LSTMCell(2, use_peepholes=True))),
    "static_rnn": lambda: rnn.static_rnn(rnn.LSTMCell(2), tf.unstack(given(3, 2), axis=1), dtype=tf.float32)[0][-1],
    "static_bidirectional_rnn": both_ways,
    "static_state_saving_rnn": keeping_state,
    "rnn wrappers": lambda: unrolled(rnn.DeviceWrapper(rnn.DropoutWrapper(rnn.GRUCell(2), flag(1.0)), "/cpu:0")),
    "DropoutWrapper": dropped_out,
    "tf.layers": lambda: tf.layers.dense(
        tf.layers.flatten(tf.layers.batch_normalization(twice(tf.layers.conv2d, 2, 2), training=True)), 2
    ),
    "keras LSTM": lambda: keras.LSTM(2)(keras.LSTM(2, return_sequences=True)(given(4, 2))),
    "keras GRU": lambda: keras.Dense(2)(keras.SimpleRNN(2)(keras.GRU(2, return_sequences=True)(given(4, 2)))),
    "keras cell": lambda: keras.RNN(keras.LSTMCell(2))(given(4, 2)),
    "keras stacked cells": lambda: keras.RNN([keras.LSTMCell(2), keras.GRUCell(2)])(given(4, 2)),
    "keras Bidirectional": lambda: keras.Bidirectional(keras.LSTM(2))(given(4, 2)),
}


def swapped_values(session, optimizer):
    with tempfile.TemporaryDirectory() as folder:
        reader = tf.train.load_checkpoint(optimizer.swapping_saver().save(session, folder + "/swapped"))
        return {"swapped " + name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def observe(build):
    tf.set_random_seed(0)
    with tf.variable_scope("net"):
        built = build()
    built = built if isinstance(built, dict) else {"y": built}
    if "approximately" in built:
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            return {"approximately": session.run(built["approximately"]).tolist()}
    y, weights, trained = built["y"], tf.global_variables(), tf.trainable_variables()
    penalty = tf.losses.get_regularization_loss()
    optimizer = built.get("optimizer", tf.train.GradientDescentOptimizer(0.1))
    loss = tf.reduce_mean(tf.square(y - numbers("target", *y.shape.as_list()[1:]))) + penalty
    steps = [tf.get_collection(tf.GraphKeys.UPDATE_OPS), optimizer.minimize(loss) if trained else []]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for variable in weights:
            variable.load(numbers(variable.op.name, *variable.shape.as_list()) + ("variance" in variable.name), session)
        values = session.run({"y": y, "penalty": penalty})
        for step in steps * 3:
            session.run(step)
        values.update(session.run({variable.op.name: variable for variable in tf.global_variables()}))
        if hasattr(optimizer, "swapping_saver"):
            values.update(swapped_values(session, optimizer))
    keys = tf.GraphKeys.TRAINABLE_VARIABLES, tf.GraphKeys.MODEL_VARIABLES, "mine"
    return {
        "shape": y.shape.as_list(),
        "names": {key: [variable.op.name for variable in tf.get_collection(key)] for key in keys},
        "values": {name: np.round(np.ravel(value).tolist(), 6).tolist() for name, value in values.items()},
    }


if __name__ == "__main__":
    results = {}
    for case, build in CASES.items():
        with tf.Graph().as_default():
            results[case] = observe(build)
    with open(sys.argv[1], "w") as file:  # noqa: PTH123
        file.write("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results.items()) + "\n}\n")

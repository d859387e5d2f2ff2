"""Builds and trains each case, and writes what it saw to the JSON file named by the first argument.

Any further arguments name the only cases to run.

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
from tensorflow.contrib import crf, distributions, image, legacy_seq2seq, opt, rnn, seq2seq, slim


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


def ids(*shape):
    return tf.constant(np.abs(numbers("ids", *shape) * 5).astype(np.int32))


def lengths():
    return tf.constant([4, 1, 3])


def with_lengths(cell, *shape):
    outputs, state = tf.nn.dynamic_rnn(cell, given(4, *shape or [2]), lengths(), dtype=tf.float32)
    return joined(outputs, state)


def joined(*parts):
    flat = [tf.reshape(tf.cast(part, tf.float32), [3, -1]) for part in tf.nest.flatten(parts)]
    return tf.concat(flat, 1)


def time_major(cell):
    outputs, state = cell(tf.constant(numbers("input", 4, 3, 2)), dtype=tf.float32, sequence_length=lengths())
    return joined(tf.transpose(outputs, [1, 0, 2]), state)


def stacked(stack, inputs):
    cells = [[rnn.GRUCell(2), rnn.LSTMCell(2)] for _ in range(2)]
    return joined(stack(*cells, inputs, dtype=tf.float32, sequence_length=lengths()))


def slim_network():
    options = {"normalizer_fn": slim.batch_norm, "weights_regularizer": slim.l2_regularizer(0.1)}
    with slim.arg_scope([slim.conv2d, slim.conv2d_transpose, slim.separable_conv2d, slim.fully_connected], **options):
        maps = slim.conv2d_transpose(slim.repeat(given(4, 4, 2), 2, slim.conv2d, 2, 3, scope="block"), 2, 2, 2)
        maps = slim.avg_pool2d(slim.separable_conv2d(maps, 2, 2, 1), 4, 4)
        return slim.dropout(slim.stack(slim.flatten(maps), slim.fully_connected, [3, 2]), is_training=False)


def through_optimize_loss():
    class Minimizer:
        def minimize(self, loss):
            return layers.optimize_loss(loss, tf.train.get_or_create_global_step(), 0.1, "Adam", clip_gradients=0.1)

    return {"y": layers.fully_connected(given(3), 2, tf.tanh), "optimizer": Minimizer()}


def with_fixed_gradients(optimizer, **options):
    """In 1.15 weight decay races with the forward pass."""

    class Minimizer:
        def minimize(self, loss):
            rows = tf.IndexedSlices(tf.constant(numbers("rows", 3, 2)), tf.constant([0, 2, 2]), tf.constant([4, 2]))
            return optimizer.apply_gradients(zip([rows, tf.constant([1.0, -2.0])], tf.trainable_variables()))

    return trained_by(Minimizer(), **options)


def tagged():
    scores = tf.get_variable("scores", [3, 4, 5]) * 3
    likelihood, transitions = crf.crf_log_likelihood(scores, ids(3, 4), lengths())
    tags, best = crf.crf_decode(scores, transitions, lengths())
    return joined(likelihood, tags * tf.sequence_mask(lengths(), 4, tf.int32), tf.stop_gradient(best))


def attending(mechanism, memory, memory_lengths, **options):
    return seq2seq.AttentionWrapper(rnn.GRUCell(3), mechanism(3, memory, memory_lengths, True), **options)


def decoded(mechanism, make_helper, **options):
    table = tf.get_variable("table", [5, 2])
    cell = attending(mechanism, given(4, 2), lengths(), alignment_history=True, **options)
    decoder = seq2seq.BasicDecoder(cell, make_helper(table), cell.zero_state(3, tf.float32), tf.layers.Dense(5))
    outputs, state, ends = seq2seq.dynamic_decode(decoder, impute_finished=True, maximum_iterations=4)
    history = tf.transpose(state.alignment_history.stack(), [1, 0, 2])
    return {"y": joined(outputs, state.cell_state, history, ends), "target": 0.0}


def teacher(table):
    return seq2seq.TrainingHelper(tf.nn.embedding_lookup(table, ids(3, 4)), lengths())


def greedy(table):
    return seq2seq.GreedyEmbeddingHelper(table, [0, 1, 2], 3)


def searched(end, **options):
    memory, memory_lengths = seq2seq.tile_batch((tf.placeholder_with_default(given(4, 2), (3, None, 2)), lengths()), 2)
    cell = attending(seq2seq.LuongAttention, memory, memory_lengths, attention_layer_size=3, alignment_history=True)
    table, start = tf.get_variable("table", [5, 2]), cell.zero_state(6, tf.float32)
    decoder = seq2seq.BeamSearchDecoder(cell, table, [0, 1, 2], end, start, 2, tf.layers.Dense(5), **options)
    outputs, state, ends = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    history = tf.transpose(state.cell_state.alignment_history, [1, 0, 2])
    return {"y": joined(outputs, state[1:4], history, ends), "target": None}


def sequence_losses():
    logits, weights = tf.get_variable("logits", [3, 4, 5]), tf.sequence_mask(lengths(), 4, tf.float32) * 2
    ways = [
        (True, True),
        (True, False),
        (False, True),
        (False, False),
        (False, False, True),
        (False, False, True, True),
    ]
    losses = [tf.reshape(seq2seq.sequence_loss(logits, ids(3, 4), weights, *way), [-1]) for way in ways]
    return tf.concat(losses, 0)[None]


def bucketed(model, *sizes, **options):
    def build(source, target):
        return model(source, target, rnn.GRUCell(3), *sizes, **options)

    steps, weights = tf.unstack(ids(4, 3)), tf.unstack(tf.abs(numbers("weights", 4, 3)))
    outputs, losses = legacy_seq2seq.model_with_buckets(steps, steps, steps[::-1], weights, [(4, 3)], build)
    return joined(outputs) + losses[0]


def densities():
    a, b = tf.get_variable("a", [3, 2]), tf.exp(tf.get_variable("b", [3, 2]))
    normal, diagonal = distributions.Normal(a, b), distributions.MultivariateNormalDiag(a, b)
    choice, coin = distributions.Categorical(a), distributions.Bernoulli(probs=tf.sigmoid(a))
    squashed = distributions.TransformedDistribution(normal, distributions.bijectors.AffineScalar(1.0, 2.0))
    mixture = distributions.Mixture(choice, [distributions.Normal(a[:, i], b[:, i]) for i in range(2)])
    return joined(
        [item.log_prob(b) for item in (normal, diagonal, squashed, distributions.NormalWithSoftplusScale(a, a))],
        [item.entropy() for item in (normal, diagonal, choice, coin, distributions.Beta(b, 2.0))],
        [choice.probs, coin.logits, mixture.log_prob(0.5), distributions.OneHotCategorical(a).log_prob([0, 1])],
        distributions.kl_divergence(normal, tf.distributions.Normal(0.0, 1.0)),
        tf.distributions.kl_divergence(diagonal, distributions.MultivariateNormalDiag(-a, b)),
        distributions.kl_divergence(choice, distributions.Categorical(-a)),
    )


def moved_images():
    x = given(4, 5, 1)
    both = image.compose_transforms(
        image.angles_to_projective_transforms(0.3, 4.0, 5.0), image.translations_to_projective_transforms([1, 0.5])
    )
    return joined(
        image.rotate(x, [0.2, 1, 2], "BILINEAR"), image.translate(x, [1, -1]), image.transform(x, both, "BILINEAR")
    )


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
    "slim": slim_network,
    "group_norm": lambda: layers.group_norm(given(2, 2, 4), 2),
    "embed_sequence": lambda: layers.embed_sequence(ids(3, 2), 5, 2),
    "batch_norm renorm": lambda: layers.batch_norm(given(2, 2, 3), 0.5, renorm=True, is_training=False),
    "optimize_loss": through_optimize_loss,
    "LazyAdamOptimizer": lambda: trained_by(opt.LazyAdamOptimizer(0.1)),
    "AdamWOptimizer": lambda: with_fixed_gradients(opt.AdamWOptimizer(0.1, 0.1)),
    "MomentumWOptimizer": lambda: with_fixed_gradients(opt.MomentumWOptimizer(0.1, 0.1, 0.9), use_resource=True),
    "LSTMBlockCell": lambda: with_lengths(rnn.LSTMBlockCell(3, 0.5)),
    "LSTMBlockFusedCell": lambda: time_major(rnn.LSTMBlockFusedCell(3, use_peephole=True)),
    "TimeReversedFusedRNN": lambda: time_major(rnn.TimeReversedFusedRNN(rnn.FusedRNNCellAdaptor(rnn.GRUCell(2), True))),
    "GRUBlockCell": lambda: with_lengths(rnn.MultiRNNCell([rnn.GRUBlockCell(2), rnn.GRUBlockCellV2(2)])),
    "CudnnCompatibleLSTMCell": lambda: with_lengths(tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(2)),
    "CudnnCompatibleGRUCell": lambda: with_lengths(tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(2)),
    "LayerNormBasicLSTMCell": lambda: with_lengths(rnn.LayerNormBasicLSTMCell(5)),
    "LayerNormBasicLSTMCell plain": lambda: with_lengths(rnn.LayerNormBasicLSTMCell(2, layer_norm=False)),
    "NASCell": lambda: with_lengths(rnn.NASCell(3, 2, True)),
    "UGRNNCell": lambda: with_lengths(rnn.UGRNNCell(2)),
    "SRUCell": lambda: with_lengths(rnn.SRUCell(2)),
    "IndRNNCell": lambda: with_lengths(rnn.IndRNNCell(2)),
    "ConvLSTMCell": lambda: with_lengths(
        rnn.Conv2DLSTMCell(input_shape=[3, 3, 1], output_channels=1, kernel_shape=[2, 2]), 3, 3, 1
    ),
    "AttentionCellWrapper": lambda: with_lengths(rnn.AttentionCellWrapper(rnn.LSTMCell(2), 2)),
    "HighwayWrapper": lambda: with_lengths(rnn.HighwayWrapper(rnn.GRUCell(2), False)),
    "projection wrappers": lambda: with_lengths(
        rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.GRUCell(2), 3, tf.tanh), 1)
    ),
    "stack_bidirectional_rnn": lambda: stacked(rnn.stack_bidirectional_rnn, tf.unstack(given(4, 2), axis=1)),
    "stack_bidirectional_dynamic_rnn": lambda: stacked(rnn.stack_bidirectional_dynamic_rnn, given(4, 2)),
    "crf": tagged,
    "Bahdanau attention, taught": lambda: decoded(seq2seq.BahdanauAttention, teacher, attention_layer_size=2),
    "Luong attention, greedy": lambda: decoded(seq2seq.LuongAttention, greedy, output_attention=False),
    **{f"beam search to {end}": lambda end=end: searched(end, length_penalty_weight=end / 4) for end in range(5)},
    "sequence_loss": sequence_losses,
    "embedding_rnn_seq2seq": lambda: bucketed(legacy_seq2seq.embedding_rnn_seq2seq, 5, 5, 2, feed_previous=flag(True)),
    "embedding_tied_rnn_seq2seq": lambda: bucketed(legacy_seq2seq.embedding_tied_rnn_seq2seq, 5, 2, feed_previous=True),
    "embedding_attention_seq2seq": lambda: bucketed(
        legacy_seq2seq.embedding_attention_seq2seq, 5, 5, 2, num_heads=2, initial_state_attention=True
    ),
    "distributions": densities,
    "image": moved_images,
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
    target = built.get("target", numbers("target", *[size or 1 for size in y.shape.as_list()[1:]]))
    trains = trained and target is not None
    steps = [tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
    steps += [optimizer.minimize(tf.reduce_mean(tf.square(y - target)) + penalty)] if trains else []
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
        "output": y.name,
        "names": {key: [variable.op.name for variable in tf.get_collection(key)] for key in keys},
        "values": {name: np.round(np.ravel(value).tolist(), 6).tolist() for name, value in values.items()},
    }


if __name__ == "__main__":
    results = {}
    for case in sys.argv[2:] or CASES:
        with tf.Graph().as_default():
            results[case] = observe(CASES[case])
    with open(sys.argv[1], "w") as file:  # noqa: PTH123
        file.write("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results.items()) + "\n}\n")

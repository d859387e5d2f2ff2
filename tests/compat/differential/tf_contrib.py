"""The rest of `contrib` that computes: `seq2seq`, `legacy_seq2seq`, `crf`, `image` and `framework`."""

import numpy as np
import tensorflow as tf
from harness import numbers
from observing import UNSUPPORTED, exactly, flag, generated, given, ids, joined, lengths, listed, trained
from tensorflow.contrib import crf, image, legacy_seq2seq, rnn, seq2seq

PARTS = "seq2seq", "legacy_seq2seq", "crf", "image", "framework"
NAMES = listed("tf_contrib", *[f"contrib.{part}" for part in PARTS])


def public_names():
    return NAMES


def attending(mechanism, memory, memory_lengths, **options):
    return seq2seq.AttentionWrapper(rnn.GRUCell(3), mechanism(3, memory, memory_lengths, True), **options)


def table():
    return tf.get_variable("table", [5, 2])


def teacher():
    return seq2seq.TrainingHelper(tf.nn.embedding_lookup(table(), ids(3, 4)), lengths())


def greedy():
    return seq2seq.GreedyEmbeddingHelper(table(), [0, 1, 2], 3)


def decoded(helper, cell=None, **options):
    cell = cell or rnn.GRUCell(2)
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(3, tf.float32), tf.layers.Dense(5))
    return seq2seq.dynamic_decode(decoder, maximum_iterations=4, **options)


def attended(mechanism, helper, **options):
    cell = attending(mechanism, given(4, 2), lengths(), alignment_history=True, **options)
    outputs, state, ends = decoded(helper, cell, impute_finished=True)
    return joined(outputs, state.cell_state, tf.transpose(state.alignment_history.stack(), [1, 0, 2]), ends)


def sampled(helper):
    """Steps that run side by side would draw in any order."""
    return tf.stop_gradient(joined(decoded(helper, parallel_iterations=1)[0]))


def inferring(kind):
    start = exactly(3, 2)
    return decoded(kind(lambda y: y[:, :2], [2], tf.float32, start, lambda sample: sample[:, 0] > 0.5))[0]


def custom(kind):
    start = exactly(3, 2)
    helper = kind(
        lambda: (tf.zeros(3, tf.bool), start),
        lambda time, outputs, state: tf.argmax(outputs, 1, output_type=tf.int32),
        lambda time, outputs, state, sample_ids: (time > lengths(), outputs[:, :2], state),
    )
    return decoded(helper)[0]


def searched(kind, end):
    memory = tf.placeholder_with_default(numbers("memory", 3, 4, 2), (3, None, 2))
    memory, memory_lengths = seq2seq.tile_batch((memory, lengths()), 2)
    cell = attending(seq2seq.LuongAttention, memory, memory_lengths, attention_layer_size=3, alignment_history=True)
    start = cell.zero_state(6, tf.float32)
    decoder = kind(cell, table(), [0, 1, 2], end, start, 2, tf.layers.Dense(5), length_penalty_weight=end / 4)
    outputs, state, ends = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    history = tf.transpose(state.cell_state.alignment_history, [1, 0, 2])
    return tf.stop_gradient(joined(outputs, state[1:4], history, ends))


def sequence_losses(loss):
    logits, weights = given(4, 5), tf.sequence_mask([4, 0, 3], 4, tf.float32) * 2
    ways = [(1, 1), (1, 0), (0, 1), (0, 0), (0, 0, 1), (0, 0, 1, 1)]
    return joined([tf.tile(tf.reshape(loss(logits, ids(3, 4), weights, *way), [1, -1]), [3, 1]) for way in ways])


def steps(size=2):
    return tf.unstack(given(2, size), axis=1)


def tokens():
    return tf.unstack(ids(3, 3))


def weights():
    return tf.unstack(tf.abs(numbers("weights", 3, 3)) * [1, 0, 1])


def bucketed(model, *sizes, **options):
    def build(source, target):
        return model(source, target, rnn.GRUCell(3), *sizes, **options)

    return joined(legacy_seq2seq.model_with_buckets(tokens(), tokens(), tokens(), weights(), [(3, 2)], build)[0])


def tagged(decode):
    tags, best = decode(given(4, 5), exactly(5, 5), lengths())
    return joined(tags * tf.sequence_mask(lengths(), 4, tf.int32), tf.stop_gradient(best))


def turn():
    return image.angles_to_projective_transforms(0.3, 4.0, 5.0)


def filled(initializer, *shape):
    return tf.get_variable("w", shape, initializer=initializer) + 0


SEQUENCES = {
    "BahdanauAttention|AttentionWrapper": (
        lambda f: attended(seq2seq.BahdanauAttention, teacher(), attention_layer_size=2)
    ),
    "LuongAttention": lambda f: attended(f, greedy(), output_attention=False),
    "TrainingHelper|BasicDecoder": lambda f: decoded(teacher()),
    "GreedyEmbeddingHelper|dynamic_decode": lambda f: decoded(greedy(), output_time_major=True),
    "SampleEmbeddingHelper": lambda f: sampled(f(table(), [0, 1, 2], 3, 0.5, seed=1)),
    "ScheduledEmbeddingTrainingHelper": (
        lambda f: sampled(f(tf.ones([3, 4, 2]), lengths(), table(), 0.5, seed=1, scheduling_seed=2))
    ),
    "InferenceHelper": inferring,
    "CustomHelper": custom,
    "BeamSearchDecoder": {f"to {end}": lambda f, end=end: searched(f, end) for end in range(5)},
    "gather_tree": lambda f: joined(f(ids(3, 2, 2), ids(3, 2, 2) % 2, [3, 2], 4)),
    "hardmax": lambda f: joined(f(given(3))),
    "tile_batch": lambda f: joined(f(given(2), 2)),
    r"contrib\.seq2seq\.sequence_loss": sequence_losses,
    r"legacy_seq2seq\.sequence_loss(_by_example)?": lambda f: [f(steps(5), tokens()[:2], weights()[:2])] * tf.ones(1),
    "rnn_decoder": lambda f: joined(f(steps(), given(2), rnn.GRUCell(2))),
    "attention_decoder": lambda f: joined(f(steps(), given(2), given(3, 2), rnn.GRUCell(2))),
    "(basic|tied)_rnn_seq2seq": lambda f: joined(f(steps(), steps(), rnn.GRUCell(2))),
    "embedding_rnn_decoder": lambda f: joined(f(tokens(), given(5), rnn.GRUCell(5), 5, 2, feed_previous=True)),
    "embedding_attention_decoder": lambda f: joined(f(tokens(), given(2), given(3, 2), rnn.GRUCell(2), 5, 2)),
    "embedding_rnn_seq2seq": lambda f: bucketed(f, 5, 5, 2, feed_previous=flag(True)),
    "embedding_tied_rnn_seq2seq|model_with_buckets": (
        lambda f: bucketed(legacy_seq2seq.embedding_tied_rnn_seq2seq, 5, 2, feed_previous=True)
    ),
    "embedding_attention_seq2seq": lambda f: bucketed(f, 5, 5, 2, num_heads=2, initial_state_attention=True),
    "crf_log_likelihood": lambda f: joined(f(given(4, 5), ids(3, 4), lengths())[0]),
    "crf_sequence_score": lambda f: joined(f(given(4, 5), ids(3, 4), lengths(), exactly(5, 5))),
    "crf_log_norm": lambda f: joined(f(given(4, 5), tf.constant([4, 0, 1]), exactly(5, 5))),
    "crf_unary_score": lambda f: joined(f(ids(3, 4), lengths(), given(4, 5))),
    "crf_binary_score": lambda f: joined(f(ids(3, 4), lengths(), exactly(5, 5))),
    "crf_decode": tagged,
    "viterbi_decode": lambda f: np.hstack(crf.viterbi_decode(numbers("scores", 4, 3), numbers("moves", 3, 3))),
}
OTHERS = {
    "rotate": lambda f: joined(f(given(4, 5, 1), [0.2, 1, 2], "BILINEAR")),
    "translate": lambda f: joined(f(given(4, 5, 1), [1, -1])),
    "transform|angles_to_projective_transforms": lambda f: joined(image.transform(given(4, 5, 1), turn(), "BILINEAR")),
    "translations_to_projective_transforms": lambda f: joined(f(given(2))),
    "compose_transforms": lambda f: joined(f(given(8), given(8))),
    "flat_transforms_to_matrices": lambda f: joined(f(given(8))),
    "matrices_to_flat_transforms": lambda f: joined(f(given(3, 3))),
    "(arg)?sort": lambda f: joined(f(given(4), direction="DESCENDING")),
    "reduce_sum_n": lambda f: f([given(2), given()]),
    "remove_squeezable_dimensions": lambda f: joined(f(predictions=given(1), labels=given())),
    "with_shape": lambda f: f([3, 2], given(2)) + 0,
    "with_same_shape": lambda f: f(exactly(3, 2), given(2)) + 0,
    "smart_cond": lambda f: joined(f(flag(True), lambda: tf.ones(3), lambda: tf.zeros(3))),
    "convolutional_(delta_orthogonal|orthogonal_2d)": lambda f: filled(f(), 3, 3, 2, 2),
    "convolutional_orthogonal_1d": lambda f: filled(f(), 3, 2, 2),
    "convolutional_orthogonal_3d": lambda f: filled(f(), 2, 2, 2, 2, 2),
    "(model_)?variable": lambda f: f("w", [2, 3]) + 0,
    "global_variable": lambda f: f([1.0, 2.0]) + 0,
}
CASES = generated(NAMES, {**SEQUENCES, **OTHERS}, trained)
LEFT_OUT = {
    r".*(Monotonic|monotonic|ScheduledOutput|safe_cumprod|one2many|RnnCell|multitag).*": UNSUPPORTED,
    r"contrib\.image\.(bipartite_match|connected_components|.*_warp|interpolate_spline|single_image.*)": UNSUPPORTED,
    r"contrib\.seq2seq\.(.*Output|.*State|AttentionMechanism|Decoder|Helper)": "it is a record or a base of the others",
    r"contrib\.framework\..*": "it looks up or labels variables, or is missing, and computes nothing",
}
QUICK = r".*\.(LuongAttention|BeamSearchDecoder to 4|rnn_decoder|crf_log_likelihood|rotate)"

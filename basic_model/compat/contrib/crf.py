"""Linear-chain conditional random fields (Lafferty et al. 2001).

Scores have the shape (batch, time, tags), and `transition_params[i, j]` scores tag j after tag i.
"""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = [
    "crf_binary_score",
    "crf_decode",
    "crf_log_likelihood",
    "crf_log_norm",
    "crf_sequence_score",
    "crf_unary_score",
    "viterbi_decode",
]


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> tf.Tensor:
    return _sum_within(tf.gather(inputs, tag_indices, axis=2, batch_dims=2), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    pairs = tf.stack([tag_indices[:, :-1], tag_indices[:, 1:]], -1)
    return _sum_within(tf.gather_nd(transition_params, pairs), tf.convert_to_tensor(sequence_lengths) - 1)


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    lengths = tf.cast(sequence_lengths, tf.int32)
    totals = tf.reduce_logsumexp(_forward(inputs, lengths, transition_params, tf.reduce_logsumexp)[-1], 1)
    return tf.where(lengths > 0, totals, tf.zeros_like(totals))


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[tf.Tensor, Any]:
    """Each sequence's log-likelihood, and the transition scores, which are a new variable unless they are given."""
    if transition_params is None:
        transition_params = tf.get_variable("transitions", [int(inputs.shape[2])] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The best tags, with 0 past each sequence's end, and their score."""
    potentials, lengths = tf.convert_to_tensor(potentials), tf.cast(sequence_length, tf.int32)
    best = _forward(potentials, lengths, transition_params, tf.reduce_max)
    into = tf.transpose(transition_params)

    def earlier(following: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        time, scores = step
        scores = tf.where(time + 1 < lengths, scores + tf.gather(into, following), scores)
        return tf.argmax(scores, 1, output_type=tf.int32)

    n_steps = tf.shape(best)[0]
    tags = tf.transpose(tf.scan(earlier, (tf.range(n_steps), best), tf.zeros_like(lengths), reverse=True))
    tags *= tf.sequence_mask(tf.maximum(lengths, 1), n_steps, tf.int32)
    tags.set_shape(potentials.shape[:2])
    return tags, tf.reduce_max(best[-1], 1)


def viterbi_decode(score: np.ndarray, transition_params: np.ndarray) -> tuple[list[int], Any]:
    """`crf_decode` in NumPy, for one sequence of shape (time, tags)."""
    best = [score[0]]
    for row in score[1:]:
        best.append(row + np.max(best[-1][:, None] + transition_params, 0))
    tags = [int(np.argmax(best[-1]))]
    for scores in best[-2::-1]:
        tags.append(int(np.argmax(scores + transition_params[:, tags[-1]])))
    return tags[::-1], np.max(best[-1])


def _forward(inputs: Any, lengths: tf.Tensor, transitions: Any, combine: Any) -> tf.Tensor:
    """For each time and tag, the combined score of the paths that end there. An ended sequence repeats its last."""
    steps = tf.transpose(inputs, [1, 0, 2])

    def advance(scores: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        time, row = step
        advanced = tf.where((time > 0) & (time < lengths), row + combine(scores[:, :, None] + transitions, 1), scores)
        advanced.set_shape(scores.shape)
        return advanced

    return tf.scan(advance, (tf.range(tf.shape(steps)[0]), steps), steps[0])


def _sum_within(scores: tf.Tensor, lengths: Any) -> tf.Tensor:
    return tf.reduce_sum(scores * tf.sequence_mask(lengths, tf.shape(scores)[1], scores.dtype), 1)

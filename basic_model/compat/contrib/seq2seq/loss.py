"""The weighted cross-entropy of a batch of sequences."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross-entropy of `logits`, of shape (batch, time, symbols).

    An average divides by the sum of the weights. A "sum" divides by the number of weights that aren't 0, as on 1.15.
    """
    if (average_across_timesteps and sum_over_timesteps) or (average_across_batch and sum_over_batch):
        raise ValueError("An axis can be averaged or summed, but not both. Set its average_across_ argument to False.")
    averaged = [axis for axis, chosen in enumerate([average_across_batch, average_across_timesteps]) if chosen]
    summed = [axis for axis, chosen in enumerate([sum_over_batch, sum_over_timesteps]) if chosen]
    with tf.name_scope(name, "sequence_loss", [logits, targets, weights]):
        cross_entropy = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        flat = cross_entropy(labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]]))
        losses = tf.reshape(flat, tf.shape(weights)) * weights
        if not averaged and not summed:
            return losses
        total = tf.reduce_sum(weights, averaged) if averaged else tf.count_nonzero(weights, summed, dtype=losses.dtype)
        return tf.div_no_nan(tf.reduce_sum(losses, averaged or summed), total)

"""The clipped losses of PPO (Schulman et al. 2017), with a mask for padded sequences."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.support.errors import InputError

__all__ = ["clipped_value_loss", "ppo_loss"]


def ppo_loss(
    logpi: tf.Tensor, old_logpi: Any, advantages: Any, clip_range: Any, entropy: Any, mask: Any = None, n: Any = None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """The clipped surrogate objective, as a loss.

    Args:
        logpi: The log-probabilities of the actions taken, of any shape.
        old_logpi: Those under the policy that took them, of the same shape.
        advantages: Of the same shape.
        clip_range: How far from 1 the ratio of probabilities still counts.
        entropy: The policy's entropies. The mask doesn't apply to them.
        mask: 1 for each entry that counts, and else 0. Each mean is then the masked sum over `n`.
        n: The number of entries that count; given with `mask`.

    Returns:
        Four scalars: the loss, the mean entropy, the approximate KL divergence, and the share that was clipped.
    """
    log_ratio = logpi - old_logpi
    ratio = tf.exp(log_ratio)
    gain = tf.minimum(ratio * advantages, tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range) * advantages)
    loss, divergence, share = _means([-gain, tf.square(log_ratio) / 2, tf.abs(ratio - 1) > clip_range], mask, n)
    return loss, tf.reduce_mean(entropy), divergence, share


def clipped_value_loss(
    value: tf.Tensor, traj_ret: Any, old_value: Any, clip_range: Any, mask: Any = None, n: Any = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The larger of the squared errors of `value`, and of `value` clipped to within `clip_range` of `old_value`.

    `traj_ret` holds the returns; `mask` and `n` are as in `ppo_loss`. Returns the mean loss and the share clipped.
    """
    change = value - old_value
    clipped = old_value + tf.clip_by_value(change, -clip_range, clip_range)
    errors = tf.maximum(tf.square(value - traj_ret), tf.square(clipped - traj_ret))
    loss, share = _means([errors, tf.abs(change) > clip_range], mask, n)
    return loss, share


def _means(tensors: list[tf.Tensor], mask: Any, n: Any) -> list[tf.Tensor]:
    if (mask is None) != (n is None):
        raise InputError("Give both mask and n, the number of entries that it keeps, or neither.")
    dtype = tensors[0].dtype
    if mask is None:
        return [tf.reduce_mean(tf.cast(item, dtype)) for item in tensors]
    return [tf.reduce_sum(tf.cast(item, dtype) * tf.cast(mask, dtype)) / tf.cast(n, dtype) for item in tensors]

"""The clipped losses of PPO (Schulman et al. 2017), with a mask for padded sequences."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.pairing import paired_with
from basic_model.support.errors import InputError

__all__ = ["clipped_value_loss", "ppo_loss"]


def ppo_loss(
    logpi: tf.Tensor, old_logpi: Any, advantages: Any, clip_range: Any, entropy: Any, mask: Any = None, n: Any = None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """PPO's clipped surrogate objective (Schulman et al. 2017), negated to be a loss.

    Any of the terms may have a last axis of 1 that the others lack, as the `[batch, 1]` of `Distribution.logp` has.

    Args:
        logpi: The log probabilities of the actions taken, of any shape.
        old_logpi: Those under the policy that took them, of the same shape.
        advantages: Of the same shape. They aren't normalised here.
        clip_range: The probability ratio is clipped to within this of 1.
        entropy: The policy's entropies. The mask doesn't apply to them.
        mask: 1 for each entry that counts, and else 0. Each mean is then the masked sum over `n`.
        n: The number of entries that count; given with `mask`.

    Returns:
        Four scalars, which are the loss (with no entropy bonus), the mean entropy, the approximate KL divergence
            (half the mean squared log ratio), and the fraction of ratios outside the clip range.

    Raises:
        InputError: Only one of `mask` and `n` is given.

    Examples:
        The first action has become twice as likely, so its ratio is clipped to 1.2.

        >>> import tensorflow.compat.v1 as tf
        >>> from utility.rl_losses import ppo_loss
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     logpi, old_logpi = tf.log([0.5, 0.3]), tf.log([0.25, 0.3])
        ...     terms = ppo_loss(logpi, old_logpi, advantages=[1.0, 1.0], clip_range=0.2, entropy=[0.6, 0.4])
        ...     [round(float(term), 2) for term in sess.run(terms)]
        [-1.1, 0.5, 0.12, 0.5]
    """
    old_logpi, advantages, mask = (paired_with(logpi, term) for term in (old_logpi, advantages, mask))
    log_ratio = logpi - old_logpi
    ratio = tf.exp(log_ratio)
    gain = tf.minimum(ratio * advantages, tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range) * advantages)
    loss, divergence, share = _means([-gain, tf.square(log_ratio) / 2, tf.abs(ratio - 1) > clip_range], mask, n)
    return loss, tf.reduce_mean(entropy), divergence, share


def clipped_value_loss(
    value: tf.Tensor, traj_ret: Any, old_value: Any, clip_range: Any, mask: Any = None, n: Any = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """PPO's clipped value loss: the larger of the squared errors of `value` and of its clipped copy, with no half.

    Args:
        value: The value estimates, of any shape.
        traj_ret: The returns that they should match, of the same shape.
        old_value: The estimates from the rollout, of the same shape.
        clip_range: The copy of `value` is clipped to within this of `old_value`.
        mask: As for `ppo_loss`.
        n: As for `ppo_loss`.

    Returns:
        Two scalars, which are the mean loss and the fraction of estimates outside the clip range.

    Raises:
        InputError: Only one of `mask` and `n` is given.
    """
    traj_ret, old_value, mask = (paired_with(value, term) for term in (traj_ret, old_value, mask))
    change = value - old_value
    clipped = old_value + tf.clip_by_value(change, -clip_range, clip_range)
    errors = tf.maximum(tf.square(value - traj_ret), tf.square(clipped - traj_ret))
    loss, share = _means([errors, tf.abs(change) > clip_range], mask, n)
    return loss, share


def _means(tensors: list[tf.Tensor], mask: Any, n: Any) -> list[tf.Tensor]:
    """The mean of each tensor, over the entries that `mask` keeps."""
    if (mask is None) != (n is None):
        raise InputError("Give both mask and n, the number of entries that it keeps, or neither.")
    dtype = tensors[0].dtype
    if mask is None:
        return [tf.reduce_mean(tf.cast(item, dtype)) for item in tensors]
    # Padding may hold anything, such as a label of -1, whose log probability is NaN.
    kept = [tf.math.multiply_no_nan(tf.cast(item, dtype), tf.cast(mask, dtype)) for item in tensors]
    return [tf.reduce_sum(item) / tf.cast(n, dtype) for item in kept]

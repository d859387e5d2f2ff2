"""Losses."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph import tensors
from basic_model.graph.pairing import paired_with

__all__ = ["huber_loss"]


def huber_loss(x: Any, y: Any = None, delta: float = 1.0) -> tf.Tensor:
    """The Huber loss (Huber 1964) of each entry of `x - y`: quadratic near 0, and linear beyond `delta`.

    Args:
        x: Predictions of any shape; or, without `y`, the errors themselves, such as TD errors.
        y: Targets, which broadcast against `x`. `[batch]` and `[batch, 1]` are paired row by row.
        delta: The size of error at which the loss turns linear, and so the bound on its gradient.

    Returns:
        For each error e, `e² / 2` if `|e| <= delta`, and else `delta × (|e| - delta / 2)`. Nothing is reduced.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from utility.losses import huber_loss
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     sess.run(huber_loss(tf.constant([1.5, 4.0]), 1.0)).tolist()
        [0.125, 2.5]
    """
    if y is None:
        return tensors.huber_loss(x, delta)
    return tensors.huber_loss(x - paired_with(x, y), delta)

"""Losses."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph import tensors

__all__ = ["huber_loss"]


def huber_loss(x: Any, y: Any = None, delta: float = 1.0) -> tf.Tensor:
    """Huber's loss of each entry of `x - y`, or of `x`."""
    return tensors.huber_loss(x if y is None else x - y, delta)

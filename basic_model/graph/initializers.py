"""Weight initializers. Without a `seed`, each variable that shares one gets its own values."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

Initializer = Callable[..., tf.Tensor]


def kaiming_initializer(
    scale: float = 2.0, distribution: str = "truncated_normal", seed: int | None = None
) -> Initializer:
    """Variance `scale` / fan-in (He et al. 2015)."""
    return tf.variance_scaling_initializer(scale, "fan_in", distribution, seed)

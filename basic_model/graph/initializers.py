"""Weight initializers. Without a `seed`, each variable that shares one gets its own values."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

Initializer = Callable[..., tf.Tensor]


def kaiming_initializer(
    scale: float = 2.0, distribution: str = "truncated_normal", seed: int | None = None
) -> Initializer:
    """Kaiming initialisation (He et al. 2015): variance `scale` over fan-in.

    Args:
        scale: The factor on the variance. 2 suits ReLU.
        distribution: `truncated_normal`, `untruncated_normal` or `uniform`.
        seed: The op's seed. Without one, each variable that shares the initializer gets its own values.

    Returns:
        An initializer for `tf.get_variable` or a layer.
    """
    return tf.variance_scaling_initializer(scale, "fan_in", distribution, seed)

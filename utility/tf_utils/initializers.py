"""Weight initializers. Without a `seed`, each variable that shares one gets its own values."""

from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.graph.global_seed import OWN_SEED
from basic_model.graph.initializers import Initializer
from basic_model.graph.scopes import outer_graph


def xavier_initializer(
    scale: float = 1.0, distribution: str = "truncated_normal", seed: int | None = None
) -> Initializer:
    """Variance `scale` / the mean of fan-in and fan-out (Glorot and Bengio 2010)."""
    return tf.variance_scaling_initializer(scale, "fan_avg", distribution, seed)


def normc_initializer(std: float = 1.0, axis: int = 0) -> Initializer:
    """Random directions, each of length `std` along `axis`. NumPy's seed fixes them, unless the Model has a `seed`."""

    def initialize(shape: Any, dtype: tf.DType | None = None, partition_info: Any = None) -> tf.Tensor:
        if not tf.executing_eagerly() and outer_graph().get_collection(OWN_SEED):
            return std * tf.nn.l2_normalize(tf.random.normal(shape, dtype=dtype or tf.float32), axis)
        directions = np.random.randn(*map(int, shape))
        return tf.constant(std * directions / np.linalg.norm(directions, axis=axis, keepdims=True), dtype or tf.float32)

    return initialize


def constant_initializer(val: npt.ArrayLike) -> Initializer:
    return tf.constant_initializer(val)

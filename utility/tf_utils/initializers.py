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
    """Xavier initialisation (Glorot and Bengio 2010): variance `scale` over the mean of fan-in and fan-out.

    Args:
        scale: The factor on the variance.
        distribution: `truncated_normal`, `untruncated_normal` or `uniform`.
        seed: The op's seed. Without one, each variable that shares the initializer gets its own values.

    Returns:
        An initializer for `tf.get_variable` or a layer.
    """
    return tf.variance_scaling_initializer(scale, "fan_avg", distribution, seed)


def normc_initializer(std: float = 1.0, axis: int = 0) -> Initializer:
    """Column-normalised initialisation, as in OpenAI Baselines: Gaussian weights, rescaled to a fixed L2 norm.

    NumPy's seed fixes the values, unless the Model has a `seed`.

    Args:
        std: The norm of each column.
        axis: The axis along which the norm is taken. For a kernel `[inputs, units]`, 0 gives each unit that norm.

    Returns:
        An initializer for `tf.get_variable` or a layer.
    """

    def initialize(shape: Any, dtype: tf.DType | None = None, partition_info: Any = None) -> tf.Tensor:
        if not tf.executing_eagerly() and outer_graph().get_collection(OWN_SEED):
            return std * tf.nn.l2_normalize(tf.random.normal(shape, dtype=dtype or tf.float32), axis)
        directions = np.random.randn(*map(int, shape))
        return tf.constant(std * directions / np.linalg.norm(directions, axis=axis, keepdims=True), dtype or tf.float32)

    return initialize


def constant_initializer(val: npt.ArrayLike) -> Initializer:
    """Initialisation to given values.

    Args:
        val: A scalar that fills the variable, or an array of all its values.

    Returns:
        `tf.constant_initializer(val)`.
    """
    return tf.constant_initializer(val)

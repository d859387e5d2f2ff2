"""The noise of noisy layers (Fortunato et al. 2018)."""

import math

import tensorflow.compat.v1 as tf

from basic_model.layers.dense import Regularizer, input_width, project
from utility.tf_utils.initializers import Initializer
from utility.tf_utils.randomness import RandomStream


def noise(
    x: tf.Tensor,
    units: int,
    initializer: Initializer | None,
    regularizer: Regularizer | None,
    sigma: float,
    factorised: bool,
) -> tf.Tensor:
    """x(`noisy_w` ∘ εw) + `noisy_b` ∘ εb, with new noise on every evaluation."""
    x = tf.convert_to_tensor(x)
    width = input_width(x)

    def draw(*shape: int) -> tf.Tensor:
        values = RandomStream().truncated_normal(shape, stddev=sigma, dtype=x.dtype)
        return tf.sign(values) * tf.sqrt(tf.abs(values)) if factorised else values

    bias_noise = draw(units)
    weight_noise = draw(width, 1) * bias_noise if factorised else draw(width, units)
    weight = tf.get_variable("noisy_w", [width, units], x.dtype, initializer, regularizer)
    bias = tf.get_variable("noisy_b", [units], x.dtype, tf.constant_initializer(sigma / math.sqrt(units)))
    return project(x, weight * weight_noise) + bias * bias_noise

"""Small functions of tensors."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.tensors import finite_histogram
from basic_model.support.keywords import also_taking


@also_taking(then_expression="then", else_expression="otherwise")
def switch(condition: Any, then: Any, otherwise: Any) -> tf.Tensor:
    """One of two tensors, by a scalar that is true or not 0."""
    then, otherwise = tf.convert_to_tensor(then), tf.convert_to_tensor(otherwise)
    return tf.cond(tf.cast(condition, tf.bool), lambda: then, lambda: otherwise)


@also_taking(tensor="x")
def leaky_relu(x: tf.Tensor, leak: float = 0.2) -> tf.Tensor:
    return 0.5 * (1 + leak) * x + 0.5 * (1 - leak) * tf.abs(x)


def square_sum(x: Any) -> tf.Tensor:
    """The sum of all squared entries."""
    return tf.reduce_sum(tf.square(x))


def n_step_target(reward: Any, done: Any, nth_value: Any, gamma: float, steps: Any) -> tf.Tensor:
    """reward + gamma^steps × (1 - done) × nth_value, with no gradient."""
    nth_value = tf.convert_to_tensor(nth_value)
    reward, done, steps = (tf.cast(item, nth_value.dtype) for item in (reward, done, steps))
    return tf.stop_gradient(reward + gamma**steps * (1 - done) * nth_value, name="n_step_target")


def stats_summary(
    name: str,
    data: Any,
    mean: bool = True,
    std: bool = False,
    max: bool = False,
    min: bool = False,
    hist: bool = False,
) -> None:
    """Scalar summaries `<name>_mean_` and so on, and with `hist` a histogram `<name>_` of the finite values."""
    reductions = {"mean": tf.reduce_mean, "std": tf.math.reduce_std, "max": tf.reduce_max, "min": tf.reduce_min}
    data = tf.cast(data, tf.float32)
    for (label, reduce), wanted in zip(reductions.items(), (mean, std, max, min), strict=True):
        if wanted:
            tf.summary.scalar(f"{name}_{label}_", reduce(data))
    if hist:
        finite_histogram(f"{name}_", data)

"""Small functions of tensors."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.pairing import paired_with
from basic_model.graph.tensors import finite_histogram
from basic_model.support.keywords import also_taking


@also_taking(then_expression="then", else_expression="otherwise")
def switch(condition: Any, then: Any, otherwise: Any) -> tf.Tensor:
    """Choose one of two tensors when the graph runs. Both are computed, whichever is chosen.

    Args:
        condition: A scalar bool, or a number that counts as true unless it is 0.
        then: The result if it is true.
        otherwise: The result if it is false, of the same dtype.

    Returns:
        The chosen tensor.
    """
    then, otherwise = tf.convert_to_tensor(then), tf.convert_to_tensor(otherwise)
    return tf.cond(tf.cast(condition, tf.bool), lambda: then, lambda: otherwise)


@also_taking(tensor="x")
def leaky_relu(x: tf.Tensor, leak: float = 0.2) -> tf.Tensor:
    """The leaky ReLU (Maas et al. 2013).

    Args:
        x: A float tensor of any shape.
        leak: The slope below 0.

    Returns:
        `x` where it is positive and `leak * x` elsewhere, of the shape of `x`.
    """
    return 0.5 * (1 + leak) * x + 0.5 * (1 - leak) * tf.abs(x)


def square_sum(x: Any) -> tf.Tensor:
    """The sum of squares, which is the squared L2 norm.

    Args:
        x: A tensor of any shape.

    Returns:
        A scalar, summed over all entries.
    """
    return tf.reduce_sum(tf.square(x))


def n_step_target(reward: Any, done: Any, nth_value: Any, gamma: float, steps: Any) -> tf.Tensor:
    """The n-step TD target, with its gradient stopped.

    The tensors broadcast against each other, except that `[batch]` and `[batch, 1]` are paired row by row.

    Args:
        reward: The discounted sum of the rewards of those steps.
        done: True or 1 where the episode terminated within them, so that there is no bootstrapping.
        nth_value: The value estimate of the state after them.
        gamma: The discount factor.
        steps: The number of steps, n: one for all, or one for each entry.

    Returns:
        `reward + gamma**steps * (1 - done) * nth_value`, in the dtype of `nth_value`.
    """
    nth_value = tf.convert_to_tensor(nth_value)
    reward, done, steps = (paired_with(nth_value, tf.cast(item, nth_value.dtype)) for item in (reward, done, steps))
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
    """Add TensorBoard summaries of a tensor's statistics to the graph. Each is over all its entries.

    Args:
        name: The start of each summary's name.
        data: A tensor of any shape. It is cast to float32.
        mean: Add the mean, as `<name>_mean_`.
        std: Add the standard deviation, as `<name>_std_`.
        max: Add the maximum, as `<name>_max_`.
        min: Add the minimum, as `<name>_min_`.
        hist: Add a histogram of the finite values, as `<name>_`.
    """
    reductions = {"mean": tf.reduce_mean, "std": tf.math.reduce_std, "max": tf.reduce_max, "min": tf.reduce_min}
    data = tf.cast(data, tf.float32)
    for (label, reduce), wanted in zip(reductions.items(), (mean, std, max, min), strict=True):
        if wanted:
            tf.summary.scalar(f"{name}_{label}_", reduce(data))
    if hist:
        finite_histogram(f"{name}_", data)

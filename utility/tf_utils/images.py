"""A convolution with the variable names of OpenAI Baselines."""

import math
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.graph.images import Size, padding_name, pair
from basic_model.support.keywords import also_taking


@also_taking(input_tensor="x")
def conv2d(
    x: tf.Tensor,
    num_filters: int,
    name: str,
    filter_size: Size = (3, 3),
    stride: Size = (1, 1),
    pad: str = "SAME",
    dtype: tf.DType = tf.float32,
    collections: Sequence[str] | None = None,
    summary_tag: str | None = None,
) -> tf.Tensor:
    """A convolution with the variables `W` and `b`. `summary_tag` adds an image summary of its first ten filters."""
    size, channels = pair(filter_size, "filter_size"), int(x.shape[3])
    limit = math.sqrt(6 / (math.prod(size) * (channels + num_filters)))
    with tf.variable_scope(name):
        uniform, zeros = tf.random_uniform_initializer(-limit, limit), tf.zeros_initializer()
        kernel = tf.get_variable("W", [*size, channels, num_filters], dtype, uniform, collections=collections)
        bias = tf.get_variable("b", [1, 1, 1, num_filters], dtype, zeros, collections=collections)
        if summary_tag is not None:
            tf.summary.image(summary_tag, tf.transpose(tf.reshape(kernel, [*size, -1, 1]), [2, 0, 1, 3]), 10)
        return tf.nn.conv2d(x, kernel, pair(stride, "stride"), padding_name(pad, ("same", "valid")).upper()) + bias

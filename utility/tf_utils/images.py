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
    """A 2-D convolution with a Glorot-uniform kernel `W` and a zero bias `b`, named as in OpenAI Baselines.

    Args:
        x: Images of shape `[batch, height, width, channels]`, with `channels` known.
        num_filters: The number of output channels.
        name: The variable scope.
        filter_size: The kernel's height and width, or one number for both.
        stride: The strides along the height and width, or one number for both.
        pad: `SAME` or `VALID`, in any letter case.
        dtype: That of the variables, which must be that of `x`.
        collections: The graph collections of the variables. By default, the global variables.
        summary_tag: If given, the name of an image summary of the kernel's first ten 2-D filters.

    Returns:
        A tensor of shape `[batch, new_height, new_width, num_filters]`, with no activation.

    Raises:
        InputError: `filter_size` or `stride` isn't one or two positive integers, or `pad` is unknown.
    """
    size, channels = pair(filter_size, "filter_size"), int(x.shape[3])
    limit = math.sqrt(6 / (math.prod(size) * (channels + num_filters)))
    with tf.variable_scope(name):
        uniform, zeros = tf.random_uniform_initializer(-limit, limit), tf.zeros_initializer()
        kernel = tf.get_variable("W", [*size, channels, num_filters], dtype, uniform, collections=collections)
        bias = tf.get_variable("b", [1, 1, 1, num_filters], dtype, zeros, collections=collections)
        if summary_tag is not None:
            tf.summary.image(summary_tag, tf.transpose(tf.reshape(kernel, [*size, -1, 1]), [2, 0, 1, 3]), 10)
        return tf.nn.conv2d(x, kernel, pair(stride, "stride"), padding_name(pad, ("same", "valid")).upper()) + bias

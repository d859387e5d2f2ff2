"""The separate Keras transposed images with their channels first, as a CPU's kernels take only the other order."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load


def adopt() -> None:
    convolution = load("tf_keras.src.layers.convolutional.base_conv").Conv
    convolution.convolution_op = _transposing(convolution.convolution_op)
    pooling = load("tf_keras.src.layers.pooling.base_pooling2d").Pooling2D
    pooling.call = _transposing(pooling.call)


def _transposing(method: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    @functools.wraps(method)
    def old(layer: Any, inputs: tf.Tensor, *args: Any) -> tf.Tensor:
        if layer.data_format != "channels_first" or tf.config.get_visible_devices("GPU"):
            return method(layer, inputs, *args)
        last = len(inputs.shape) - 1
        twin = object.__new__(type(layer))
        vars(twin).update(vars(layer), data_format="channels_last", _tf_data_format=f"N{'DHW'[4 - last :]}C")
        outputs = method(twin, tf.transpose(inputs, [0, *range(2, last + 1), 1]), *args)
        return tf.transpose(outputs, [0, last, *range(1, last)])

    return old

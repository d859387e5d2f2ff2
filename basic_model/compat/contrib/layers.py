"""Contrib's dense and convolutional layers. Their variables are `weights` and `biases`, and they end in a ReLU."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.collecting import finished, model_variable
from basic_model.compat.contrib.initializers import xavier_initializer
from basic_model.graph.images import pair
from basic_model.graph.precision import project
from basic_model.graph.tensors import flattenallbut0, input_width
from basic_model.support.errors import InputError

__all__ = ["conv2d", "convolution2d", "flatten", "fully_connected", "max_pool2d"]

_XAVIER = xavier_initializer()
_ZEROS = tf.zeros_initializer()


def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    with tf.variable_scope(scope, "fully_connected", [inputs], reuse=reuse):
        x, placing = tf.convert_to_tensor(inputs), (variables_collections, trainable)
        shape = [input_width(x), int(num_outputs)]
        y = project(x, model_variable("weights", shape, x.dtype, weights_initializer, weights_regularizer, *placing))
        if normalizer_fn is not None:
            y = normalizer_fn(y, **(normalizer_params or {}))
        elif biases_initializer is not None:
            y += model_variable("biases", shape[-1:], x.dtype, biases_initializer, biases_regularizer, *placing)
        return finished(y, activation_fn, outputs_collections)


def conv2d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    with tf.variable_scope(scope, "Conv", [inputs], reuse=reuse):
        x, placing = tf.convert_to_tensor(inputs), (variables_collections, trainable)
        if x.shape.rank != 4:
            raise InputError(f"conv2d takes a tensor of rank 4, but the shape is {x.shape}.")
        layout = data_format or "NHWC"
        shape = [*pair(kernel_size, "kernel_size"), int(x.shape[layout.index("C")]), int(num_outputs)]
        weights = model_variable("weights", shape, x.dtype, weights_initializer, weights_regularizer, *placing)
        y = tf.nn.convolution(x, weights, padding.upper(), pair(stride, "stride"), pair(rate, "rate"), None, layout)
        if normalizer_fn is not None:
            y = normalizer_fn(y, **(normalizer_params or {}))
        elif biases_initializer is not None:
            biases = model_variable("biases", shape[-1:], x.dtype, biases_initializer, biases_regularizer, *placing)
            y = tf.nn.bias_add(y, biases, layout)
        return finished(y, activation_fn, outputs_collections)


convolution2d = conv2d


def max_pool2d(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 2,
    padding: str = "VALID",
    data_format: str = "NHWC",
    outputs_collections: Any = None,
    scope: str | None = None,
) -> tf.Tensor:
    sizes = pair(kernel_size, "kernel_size"), pair(stride, "stride")
    return finished(tf.nn.max_pool2d(inputs, *sizes, padding.upper(), data_format, scope), None, outputs_collections)


def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> tf.Tensor:
    with tf.name_scope(scope, "Flatten", [inputs]):
        return finished(flattenallbut0(tf.convert_to_tensor(inputs)), None, outputs_collections)

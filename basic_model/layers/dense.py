"""Fully connected layers and embeddings."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from utility.errors import InputError
from utility.tf_utils import spectral_norm
from utility.tf_utils.initializers import Initializer

Regularizer = Callable[[tf.Tensor], tf.Tensor]


def input_width(x: tf.Tensor) -> int:
    width = tf.dimension_value(x.shape[-1]) if x.shape.rank else None
    if width is None:
        raise InputError(f"A dense layer must know the size of its input's last axis, but the shape is {x.shape}.")
    return width


def project(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`x` times `kernel`, on the last axis of any rank."""
    return tf.matmul(x, kernel) if x.shape.rank == 2 else tf.tensordot(x, kernel, 1)


def dense(
    x: tf.Tensor,
    units: int,
    use_bias: bool,
    initializer: Initializer | None,
    regularizer: Regularizer | None,
    spectral: bool = False,
) -> tf.Tensor:
    x = tf.convert_to_tensor(x)
    shape = [input_width(x), int(units)]
    kernel = tf.get_variable("weight" if spectral else "kernel", shape, x.dtype, initializer, regularizer)
    y = project(x, spectral_norm(kernel) if spectral else kernel)
    return y + tf.get_variable("bias", shape[1:], x.dtype, tf.zeros_initializer()) if use_bias else y


def embedding(ids: tf.Tensor, n_classes: int, size: int, spectral: bool) -> tf.Tensor:
    table = tf.get_variable("embedding_map", [n_classes, size], tf.float32)
    return tf.gather(tf.transpose(spectral_norm(tf.transpose(table))) if spectral else table, ids)

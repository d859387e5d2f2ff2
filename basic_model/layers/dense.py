"""Fully connected layers and embeddings."""

from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.graph.initializers import Initializer
from basic_model.graph.linear_uses import LinearUse, record_use
from basic_model.graph.norms import Activation, Norm, spectral_norm, unique_layer_norm
from basic_model.graph.precision import product, project
from basic_model.graph.tensors import input_width
from basic_model.layers.base import GLOROT, HE, LayerBase, Regularizer


class DenseLayers(LayerBase):
    def dense(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """x `kernel` + `bias`: [..., n] to [..., units]."""
        with self._owning(), tf.variable_scope(name, "dense"):
            return dense(x, units, use_bias, kernel_initializer, self.l2_regularizer)

    def sndense(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """`dense` with a spectrally normalised `weight`."""
        with self._owning(), tf.variable_scope(self.get_name(name, "sndense")):
            return dense(x, units, use_bias, kernel_initializer, self.l2_regularizer, spectral=True)

    def dense_norm_activation(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = HE,
        norm: Norm | None = unique_layer_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """`dense`, then the norm, then the activation."""
        layer = partial(self.dense, units=units, use_bias=use_bias, kernel_initializer=kernel_initializer)
        return self.layer_norm_activation(x, layer, norm, activation, name)

    def embedding(
        self, x: tf.Tensor, n_classes: int, embedding_size: int, sn: bool, name: str = "embedding"
    ) -> tf.Tensor:
        """The rows `x` of `embedding_map`: [...] to [..., embedding_size]. `sn` normalises it spectrally."""
        with self._owning(), tf.variable_scope(name):
            return embedding(x, n_classes, embedding_size, sn)


def biased(y: tf.Tensor, use_bias: bool) -> tuple[tf.Tensor, tf.Variable | None]:
    bias = tf.get_variable("bias", y.shape[-1:], y.dtype, tf.zeros_initializer()) if use_bias else None
    return y if bias is None else tf.nn.bias_add(y, bias) if y.shape.rank > 1 else y + bias, bias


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
    kernel = spectral_norm(kernel) if spectral else kernel
    y, bias = biased(project(x, kernel), use_bias)
    record_use(LinearUse(kernel, bias, lambda: x, y))
    return y


def stacked_dense(
    x: tf.Tensor, units: int, initializer: Initializer, regularizer: Regularizer | None, name: str
) -> tf.Tensor:
    """A dense layer for each entry of the first axis: [layers, batch, n] to [layers, batch, units]."""
    count = x.shape.as_list()[0]

    def each_as_if_alone(shape: list[int], dtype: tf.DType, partition_info: None = None) -> tf.Tensor:
        return tf.stack([initializer(shape[1:], dtype) for _ in range(count)])

    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [count, input_width(x), units], x.dtype, each_as_if_alone, regularizer)
        bias = tf.get_variable("bias", [count, 1, units], x.dtype, tf.zeros_initializer())
        return product(tf.matmul, x, kernel) + bias


def embedding(ids: tf.Tensor, n_classes: int, size: int, spectral: bool) -> tf.Tensor:
    table = tf.get_variable("embedding_map", [n_classes, size], tf.float32)
    return tf.gather(tf.transpose(spectral_norm(tf.transpose(table))) if spectral else table, ids)

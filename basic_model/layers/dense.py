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
        """A fully connected layer, `x @ kernel + bias`, with no activation.

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: For `kernel`, of shape `[features, units]`. Glorot uniform by default.
            name: The variable scope. By default, the next free one of `dense`, `dense_1`, …

        Returns:
            A tensor of shape `[..., units]`.

        Raises:
            InputError: The size of the last axis of `x` is unknown.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Layer
            >>> with tf.Graph().as_default():
            ...     Layer("net", {}).dense(tf.placeholder(tf.float32, [None, 3]), 8).shape.as_list()
            [None, 8]
        """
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
        """`dense` with spectral normalisation (Miyato et al. 2018).

        The kernel, called `weight`, is divided by its largest singular value. Each evaluation takes one step of the
        power iteration that estimates it, and stores the result in `u`.

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: Glorot uniform by default.
            name: The variable scope. By default `sndense_<n>`, from `get_name`.

        Returns:
            A tensor of shape `[..., units]`.

        Raises:
            InputError: The size of the last axis of `x` is unknown.
        """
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
        """`dense`, then a normalisation, then an activation.

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: He initialisation by default.
            norm: A normalisation function, or None. Layer normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default it adds none.

        Returns:
            A tensor of shape `[..., units]`.

        Raises:
            InputError: The size of the last axis of `x` is unknown.
        """
        layer = partial(self.dense, units=units, use_bias=use_bias, kernel_initializer=kernel_initializer)
        return self.layer_norm_activation(x, layer, norm, activation, name)

    def embedding(
        self, x: tf.Tensor, n_classes: int, embedding_size: int, sn: bool, name: str = "embedding"
    ) -> tf.Tensor:
        """Look up rows of a learned table, `embedding_map`.

        Args:
            x: Integer ids from 0 to `n_classes - 1`, of any shape `[...]`.
            n_classes: The number of rows.
            embedding_size: The length of a row.
            sn: Whether the table has spectral normalisation.
            name: The variable scope. A second table in the same scope needs another.

        Returns:
            A float32 tensor of shape `[..., embedding_size]`.
        """
        with self._owning(), tf.variable_scope(name):
            table = tf.get_variable("embedding_map", [n_classes, embedding_size], tf.float32)
            if sn:
                table = tf.transpose(spectral_norm(tf.transpose(table)))
            return tf.gather(table, x)


def biased(y: tf.Tensor, use_bias: bool) -> tuple[tf.Tensor, tf.Variable | None]:
    """Add a learned bias if one is wanted, and return the sum and the bias."""
    if not use_bias:
        return y, None
    bias = tf.get_variable("bias", y.shape[-1:], y.dtype, tf.zeros_initializer())
    if y.shape.rank > 1:
        return tf.nn.bias_add(y, bias), bias
    return y + bias, bias


def dense(
    x: tf.Tensor,
    units: int,
    use_bias: bool,
    initializer: Initializer | None,
    regularizer: Regularizer | None,
    spectral: bool = False,
) -> tf.Tensor:
    """A dense layer in the current variable scope, with or without spectral normalisation."""
    x = tf.convert_to_tensor(x)
    shape = [input_width(x), int(units)]
    if spectral:
        kernel = spectral_norm(tf.get_variable("weight", shape, x.dtype, initializer, regularizer))
    else:
        kernel = tf.get_variable("kernel", shape, x.dtype, initializer, regularizer)
    y, bias = biased(project(x, kernel), use_bias)
    record_use(LinearUse(kernel, bias, lambda: x, y))
    return y


def stacked_dense(
    x: tf.Tensor, units: int, initializer: Initializer, regularizer: Regularizer | None, name: str
) -> tf.Tensor:
    """A dense layer for each entry of the first axis: `[layers, batch, n]` to `[layers, batch, units]`."""
    count = x.shape.as_list()[0]

    def each_as_if_alone(shape: list[int], dtype: tf.DType, partition_info: None = None) -> tf.Tensor:
        return tf.stack([initializer(shape[1:], dtype) for _ in range(count)])

    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [count, input_width(x), units], x.dtype, each_as_if_alone, regularizer)
        bias = tf.get_variable("bias", [count, 1, units], x.dtype, tf.zeros_initializer())
        return product(tf.matmul, x, kernel) + bias

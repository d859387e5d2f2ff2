"""Residual blocks, and the IMPALA network (Espeholt et al. 2018) that is made of them."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from basic_model.graph.norms import Activation, Norm, batch_norm, norm_activation
from basic_model.graph.scopes import wrap_layer
from basic_model.graph.tensors import flattenallbut0, input_width
from basic_model.layers.conv import ConvLayers
from basic_model.layers.dense import DenseLayers


class ResidualLayers(ConvLayers, DenseLayers):
    def residual(
        self,
        x: tf.Tensor,
        layer: Callable[[tf.Tensor], tf.Tensor],
        norm: Norm | None = batch_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """A pre-activation residual block (He et al. 2016): `x` plus two rounds of norm, activation and `layer`.

        Args:
            x: The input.
            layer: A function that keeps a tensor's shape. It is called twice.
            norm: A normalisation function, or None. Batch normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default `residual_<n>`, from `get_name`.

        Returns:
            A tensor of the shape of `x`.
        """
        with self._owning(), tf.variable_scope(self.get_name(name, "residual")):
            y = layer(norm_activation(x, norm, activation, self.training, "NormAct_1"))
            return x + layer(norm_activation(y, norm, activation, self.training, "NormAct_2"))

    def upsample_residual(
        self,
        x: tf.Tensor,
        filters: int,
        padding: str,
        sn: bool,
        norm: Norm | None = batch_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """A residual block of two 3×3 convolutions that doubles the height and width.

        The shortcut is an `upsample_conv` with a 1×1 kernel.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            padding: As for `conv`, but not `valid`, as the size must match the shortcut's.
            sn: Whether the convolutions have spectral normalisation.
            norm: A normalisation function, or None. Batch normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default `residual_<n>`, from `get_name`.

        Returns:
            A tensor of shape `[batch, 2 * height, 2 * width, filters]`.
        """
        with self._owning(), tf.variable_scope(self.get_name(name, "residual")):
            y = norm_activation(x, norm, activation, self.training, "NormAct_1")
            y = self.upsample_conv(y, filters, 3, padding=padding, sn=sn, name="UpsampleConv")
            y = norm_activation(y, norm, activation, self.training, "NormAct_2")
            y = (self.snconv if sn else self.conv)(y, filters, 3, padding=padding, name="Conv")
            return y + self.upsample_conv(x, filters, 1, padding="valid", sn=sn, name="UpsampleConv1x1")

    def impala_residual(self, x: tf.Tensor, norm: Norm | None = None, name: str | None = None) -> tf.Tensor:
        """IMPALA's block (Espeholt et al. 2018), which is `residual` with ReLUs and 3×3 convolutions.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            norm: A normalisation function to apply before each ReLU, or None.
            name: The variable scope. By default `impala_residual_<n>`, from `get_name`.

        Returns:
            A tensor of the shape of `x`.
        """
        name = self.get_name(name, "impala_residual")
        return self.residual(x, lambda y: self.conv(y, input_width(x), 3), norm, name=name)

    def fixup_residual(self, x: tf.Tensor, norm: Norm | None = None, name: str | None = None) -> tf.Tensor:
        """A residual block of two 3×3 convolutions, with the biases and scale of Fixup (Zhang et al. 2019).

        Those are learned for each channel. The kernels start as `conv`'s do, without Fixup's rescaling.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            norm: A normalisation function to apply before each ReLU, or None.
            name: The variable scope. By default `fixup_residual_<n>`, from `get_name`.

        Returns:
            A tensor of the shape of `x`.
        """
        channels = input_width(x)

        def per_channel(name: str, value: float = 0.0) -> tf.Variable:
            return tf.get_variable(name, [1, 1, channels], x.dtype, tf.constant_initializer(value))

        def convolved(y: tf.Tensor, bias: str) -> tf.Tensor:
            y = norm_activation(y, norm, tf.nn.relu, self.training) + per_channel(bias)
            return self.conv(y, channels, 3, use_bias=False)

        with self._owning(), tf.variable_scope(self.get_name(name, "fixup_residual")):
            y = convolved(convolved(x, "bias1") + per_channel("bias2"), "bias3")
            return y * per_channel("scale", 1.0) + per_channel("bias4") + x

    def impala_cnn(
        self,
        x: tf.Tensor,
        fixup: bool = True,
        conv_norm: Norm | None = None,
        dense_norm: Norm | None = None,
        name: str | None = None,
    ) -> tf.Tensor:
        """IMPALA's deep convolutional network (Espeholt et al. 2018).

        It has stages of 16, 32 and 32 channels, and then a dense layer. Each stage is a 3×3 convolution, max pooling
        of stride 2, and two residual blocks.

        Args:
            x: Float images of shape `[batch, height, width, channels]`, of which only `batch` may be unknown.
            fixup: Whether the blocks are `fixup_residual`, or `impala_residual`.
            conv_norm: A normalisation function for the convolutional stages, or None.
            dense_norm: One for the dense layer, or None.
            name: The variable scope. By default it adds none.

        Returns:
            Features of shape `[batch, 256]`, after a ReLU.
        """
        residual = self.fixup_residual if fixup else self.impala_residual

        def network() -> tf.Tensor:
            y = x
            for index, filters in enumerate([16, 32, 32]):
                with tf.variable_scope(f"block_{index}_{filters}"):
                    y = tf.nn.max_pool2d(self.conv_norm_activation(y, filters, 3, norm=conv_norm), 3, 2, "SAME")
                    y = residual(residual(y, conv_norm, "residual_1"), conv_norm, "residual_2")
            return self.dense_norm_activation(flattenallbut0(tf.nn.relu(y)), 256, norm=dense_norm)

        with self._owning():
            return wrap_layer(name, network)

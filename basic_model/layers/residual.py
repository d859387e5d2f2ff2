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
        """`x` plus two rounds of the norm, the activation and `layer`."""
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
        """A residual block that doubles the height and width."""
        with self._owning(), tf.variable_scope(self.get_name(name, "residual")):
            y = norm_activation(x, norm, activation, self.training, "NormAct_1")
            y = self.upsample_conv(y, filters, 3, padding=padding, sn=sn, name="UpsampleConv")
            y = norm_activation(y, norm, activation, self.training, "NormAct_2")
            y = (self.snconv if sn else self.conv)(y, filters, 3, padding=padding, name="Conv")
            return y + self.upsample_conv(x, filters, 1, padding="valid", sn=sn, name="UpsampleConv1x1")

    def impala_residual(self, x: tf.Tensor, norm: Norm | None = None, name: str | None = None) -> tf.Tensor:
        """`residual` with 3×3 convolutions."""
        name = self.get_name(name, "impala_residual")
        return self.residual(x, lambda y: self.conv(y, input_width(x), 3), norm, name=name)

    def fixup_residual(self, x: tf.Tensor, norm: Norm | None = None, name: str | None = None) -> tf.Tensor:
        """A residual block with the biases and scale of Fixup (Zhang et al. 2019)."""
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
        """Images to 256 features."""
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

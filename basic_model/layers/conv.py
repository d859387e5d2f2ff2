"""Convolutions and transposed convolutions."""

from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.graph import images
from basic_model.graph.images import Size
from basic_model.graph.initializers import Initializer
from basic_model.graph.linear_uses import LinearUse, record_use
from basic_model.graph.norms import Activation, Norm, batch_norm, spectral_norm
from basic_model.graph.precision import product
from basic_model.graph.tensors import input_width, shape_list
from basic_model.layers.base import GLOROT, HE, LayerBase, Regularizer
from basic_model.layers.dense import biased
from basic_model.support.errors import InputError


class ConvLayers(LayerBase):
    def conv(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: str = "same",
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
        centered: bool = False,
    ) -> tf.Tensor:
        """`padding` is `same`, `valid`, or a mode of `tf_utils.padding`, which is off-centre unless `centered`."""
        with self._owning(), tf.variable_scope(name, "conv2d"):
            kernel = _kernel(x, filters, kernel_size, kernel_initializer, self.l2_regularizer)
            return _convolve(x, kernel, strides, padding, use_bias, centered)

    def snconv(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: str = "same",
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
        centered: bool = False,
    ) -> tf.Tensor:
        """`conv` with a spectrally normalised `weight`."""
        with self._owning(), tf.variable_scope(self.get_name(name, "snconv")):
            weight = _kernel(x, filters, kernel_size, kernel_initializer, self.l2_regularizer, "weight")
            return _convolve(x, spectral_norm(weight), strides, padding, use_bias, centered)

    def convtrans(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size,
        padding: str = "same",
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """A transposed convolution. Every `padding` but `valid` means `same`."""
        with self._owning(), tf.variable_scope(name, "conv2d_transpose"):
            kernel = _kernel(x, filters, kernel_size, kernel_initializer, self.l2_regularizer, transposed=True)
            return _convolve_transposed(x, kernel, strides, padding, use_bias)

    def snconvtrans(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size,
        padding: str = "same",
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """`convtrans` with a spectrally normalised `weight`."""
        with self._owning(), tf.variable_scope(self.get_name(name, "snconvtrans")):
            weight = _kernel(x, filters, kernel_size, kernel_initializer, self.l2_regularizer, "weight", True)
            return _convolve_transposed(x, spectral_norm(weight), strides, padding, use_bias)

    def conv_norm_activation(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: str = "same",
        use_bias: bool = True,
        kernel_initializer: Initializer | None = HE,
        norm: Norm | None = batch_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
        centered: bool = False,
    ) -> tf.Tensor:
        """`conv`, then the norm, then the activation."""
        conv = partial(self.conv, centered=True) if centered else self.conv  # an old override lacks the argument
        arguments = filters, kernel_size, strides, padding, use_bias, kernel_initializer
        return self.layer_norm_activation(x, lambda y: conv(y, *arguments), norm, activation, name)

    def convtrans_norm_activation(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size,
        padding: str = "same",
        kernel_initializer: Initializer | None = HE,
        norm: Norm | None = batch_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """`convtrans`, then the norm, then the activation."""
        arguments = filters, kernel_size, strides, padding, True, kernel_initializer
        return self.layer_norm_activation(x, lambda y: self.convtrans(y, *arguments), norm, activation, name)

    def upsample_conv(
        self,
        x: tf.Tensor,
        filters: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: str = "same",
        sn: bool = True,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """Twice the height and width, then a convolution of stride 1, whatever `strides` is."""
        with self._owning(), tf.variable_scope(self.get_name(name, "upsample_conv")):
            conv = self.snconv if sn else self.conv
            return conv(images.upsample(x), filters, kernel_size, 1, padding, use_bias, kernel_initializer, "Conv")


def _kernel(
    x: tf.Tensor,
    filters: int,
    size: Size,
    initializer: Initializer | None,
    regularizer: Regularizer | None,
    name: str = "kernel",
    transposed: bool = False,
) -> tf.Variable:
    x = tf.convert_to_tensor(x)
    if x.shape.rank != 4:
        raise InputError(f"A convolution takes [batch, height, width, channels], but the shape is {x.shape}.")
    channels = [int(filters), input_width(x)] if transposed else [input_width(x), int(filters)]
    return tf.get_variable(name, [*images.pair(size, "kernel_size"), *channels], x.dtype, initializer, regularizer)


def _convolve(
    x: tf.Tensor, kernel: tf.Tensor, strides: Size, padding: str, use_bias: bool, centered: bool
) -> tf.Tensor:
    padding, strides = images.padding_name(padding), images.pair(strides, "strides")
    if padding in images.PADDING_MODES:
        x, padding = images.padding(x, kernel.shape.as_list()[:2], strides, padding, centered), "valid"
    y, bias = biased(product(partial(tf.nn.conv2d, strides=strides, padding=padding.upper()), x, kernel), use_bias)
    window = [1, *kernel.shape.as_list()[:2], 1], [1, *strides, 1], [1] * 4, padding.upper()
    record_use(LinearUse(kernel, bias, lambda: tf.image.extract_patches(x, *window), y))
    return y


def _convolve_transposed(x: tf.Tensor, kernel: tf.Tensor, strides: Size, padding: str, use_bias: bool) -> tf.Tensor:
    is_valid, strides = images.padding_name(padding) == "valid", images.pair(strides, "strides")
    (batch, *sizes, _), (*kernel_size, filters, _) = shape_list(x), kernel.shape.as_list()
    sizes = [
        size * stride + (max(extent - stride, 0) if is_valid else 0)
        for size, extent, stride in zip(sizes, kernel_size, strides, strict=True)
    ]
    shape = [batch, *sizes, filters]
    padding = "VALID" if is_valid else "SAME"
    y = product(
        partial(tf.nn.conv2d_transpose, output_shape=tf.stack(shape), strides=strides, padding=padding), x, kernel
    )
    y.set_shape([size if isinstance(size, int) else None for size in shape])
    return biased(y, use_bias)[0]

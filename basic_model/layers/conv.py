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
        """A 2-D convolution, with no activation.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: One number, or a pair.
            padding: `same` or `valid`, as in TensorFlow; or `constant`, `reflect` or `symmetric`, which add
                `kernel_size - strides` pixels to each axis, as `tf_utils.padding` does.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: For `kernel`, of shape `[*kernel_size, channels, filters]`. Glorot uniform by default.
            name: The variable scope. By default, the next free one of `conv2d`, `conv2d_1`, …
            centered: Whether `constant`, `reflect` and `symmetric` add half of their pixels on each side. Otherwise
                they are off-centre, which old weights depend on.

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`. With `same`, each size is divided by its
                stride and rounded up.

        Raises:
            InputError: `x` isn't of rank 4 or has an unknown number of channels, the padding is unknown, or a kernel
                size or stride isn't a positive integer.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Layer
            >>> with tf.Graph().as_default():
            ...     frames = tf.placeholder(tf.float32, [None, 84, 84, 4])
            ...     Layer("net", {}).conv(frames, 32, 8, strides=4, padding="valid").shape.as_list()
            [None, 20, 20, 32]
        """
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
        """`conv` with spectral normalisation (Miyato et al. 2018) of its kernel, which is called `weight`.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: One number, or a pair.
            padding: As for `conv`.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: Glorot uniform by default.
            name: The variable scope. By default `snconv_<n>`, from `get_name`.
            centered: As for `conv`.

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`, as from `conv`.

        Raises:
            InputError: As for `conv`.
        """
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
        """A transposed 2-D convolution, with no activation.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: The upsampling factor: one number, or a pair.
            padding: `same` or `valid`. The other paddings of `conv` mean `same`.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: For `kernel`, of shape `[*kernel_size, filters, channels]`. Glorot uniform by default.
            name: The variable scope. By default, the next free one of `conv2d_transpose`, `conv2d_transpose_1`, …

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`. Each size is multiplied by its stride, and
                `valid` adds `max(kernel_size - strides, 0)`.

        Raises:
            InputError: As for `conv`.
        """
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
        """`convtrans` with spectral normalisation (Miyato et al. 2018) of its kernel, which is called `weight`.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: The upsampling factor: one number, or a pair.
            padding: As for `convtrans`.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: Glorot uniform by default.
            name: The variable scope. By default `snconvtrans_<n>`, from `get_name`.

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`, as from `convtrans`.

        Raises:
            InputError: As for `conv`.
        """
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
        """`conv`, then a normalisation, then an activation.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: One number, or a pair.
            padding: As for `conv`.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: He initialisation by default.
            norm: A normalisation function, or None. Batch normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default it adds none.
            centered: As for `conv`.

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`, as from `conv`.

        Raises:
            InputError: As for `conv`.
        """
        # An old subclass's own `conv` lacks `centered`, so it is passed only when it is set.
        conv = partial(self.conv, centered=True) if centered else self.conv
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
        """`convtrans` with a bias, then a normalisation, then an activation.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: The upsampling factor: one number, or a pair.
            padding: As for `convtrans`.
            kernel_initializer: He initialisation by default.
            norm: A normalisation function, or None. Batch normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default it adds none.

        Returns:
            A tensor of shape `[batch, new_height, new_width, filters]`, as from `convtrans`.

        Raises:
            InputError: As for `conv`.
        """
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
        """Nearest-neighbour upsampling to twice the height and width, then a convolution of stride 1.

        Args:
            x: Images of shape `[batch, height, width, channels]`.
            filters: The number of output channels.
            kernel_size: The kernel's height and width: one number, or a pair.
            strides: Must be 1. It keeps the arguments in the places that `conv` has them in.
            padding: As for `conv`.
            sn: Whether the convolution has spectral normalisation.
            use_bias: Whether to add a learned `bias`, which starts at zero.
            kernel_initializer: Glorot uniform by default.
            name: The variable scope. By default `upsample_conv_<n>`, from `get_name`.

        Returns:
            A tensor of shape `[batch, 2 * height, 2 * width, filters]`. With `valid`, both sizes are
                `kernel_size - 1` smaller.

        Raises:
            InputError: The number of channels is unknown, the padding or kernel size is invalid, or `strides` isn't 1.
        """
        if any(stride != 1 for stride in images.pair(strides, "strides")):
            raise InputError(
                f"upsample_conv always doubles the size, so it can't take strides={strides}. Pass 1, which gives the "
                "same layer that any value gave in TensorFlow 1.x; for another factor, use convtrans."
            )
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
    # K-FAC sees a convolution as a dense layer on each patch of the image.
    window = [1, *kernel.shape.as_list()[:2], 1], [1, *strides, 1], [1] * 4, padding.upper()
    record_use(LinearUse(kernel, bias, lambda: tf.image.extract_patches(x, *window), y))
    return y


def _convolve_transposed(x: tf.Tensor, kernel: tf.Tensor, strides: Size, padding: str, use_bias: bool) -> tf.Tensor:
    padding = "VALID" if images.padding_name(padding) == "valid" else "SAME"
    strides = images.pair(strides, "strides")
    batch, height, width, _ = shape_list(x)
    kernel_height, kernel_width, filters, _ = kernel.shape.as_list()
    shape = [batch, height * strides[0], width * strides[1], filters]
    if padding == "VALID":
        shape[1] += max(kernel_height - strides[0], 0)
        shape[2] += max(kernel_width - strides[1], 0)
    convolve = partial(tf.nn.conv2d_transpose, output_shape=tf.stack(shape), strides=strides, padding=padding)
    y = product(convolve, x, kernel)
    y.set_shape([size if isinstance(size, int) else None for size in shape])
    return biased(y, use_bias)[0]

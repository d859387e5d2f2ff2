"""A Box as an image or a board: its channel axis, its scale, and the convolutional networks."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box

from basic_model.configuration.sections import Channels
from basic_model.configuration.settings import SettingError
from basic_model.graph.norms import Activation
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.spaces.observations import ImageOptions

CONVOLUTIONAL = ("nature", "small", "minatar", "impala")
SMALLEST_NATURE_IMAGE = 36
_MOST_COLOURS = 4


class _PlainCNN(NamedTuple):
    # The filters, the kernel's size and the stride of each.
    convolutions: tuple[tuple[int, int, int], ...]
    dense: tuple[int, ...]
    smallest_image: int


_PLAIN_CNNS = {
    # Mnih et al. 2015.
    "nature": _PlainCNN(((32, 8, 4), (64, 4, 2), (64, 3, 1)), (512,), SMALLEST_NATURE_IMAGE),
    # Mnih et al. 2013.
    "small": _PlainCNN(((16, 8, 4), (32, 4, 2)), (256,), 20),
    # Young and Tian 2019.
    "minatar": _PlainCNN(((16, 3, 1),), (128,), 3),
}


def is_byte_image(space: Box) -> bool:
    return space.dtype == np.uint8 and len(space.shape) >= 2


def image_key(space: Box) -> str:
    """The name of such images in a blueprint. How they are read depends only on their type and shape."""
    return f"{space.dtype}{list(space.shape)}"


def is_picture(space: Box, options: ImageOptions) -> bool:
    """Whether a Box is read as an image. One of bytes with two axes or more is; any other only if the config asks."""
    if len(space.shape) < 2:
        return False
    if image_key(space) in options.trained_axes:
        return options.trained_axes[image_key(space)] is not None
    if is_byte_image(space):
        return True
    has_channels = len(space.shape) > 2
    if options.network in CONVOLUTIONAL:
        is_large = sorted(space.shape)[-2] >= SMALLEST_NATURE_IMAGE
        return is_large or (has_channels and options.network != "nature")
    return has_channels and options.channels is not None


class Picture:
    """The way from a batch of images to features.

    Attributes:
        channel_axis: Which end of a frame's shape holds its channels. None if neither the shape nor the config tells.
        is_scaled: Whether its bounds become 0 and 1.
        whole_byte_range: A variable that, if true, makes 0 and 255 the bounds whatever the space says. The agent's
            blueprint sets it on bytes that have other bounds.
    """

    def __init__(self, space: Box, options: ImageOptions, is_bounded: bool) -> None:
        self._space = space
        self._network = options.network
        self.channel_axis = _channel_axis(space, options)
        self.is_scaled = is_bounded
        self.whole_byte_range: tf.Variable | None = None

    @property
    def spans_a_byte(self) -> bool:
        """Whether its bounds are 0 and 255."""
        return bool((self._space.low == 0).all() and (self._space.high == 255).all())

    def as_floats(self, images: tf.Tensor) -> tf.Tensor:
        """The images with their channels last, and with 0 and 1 for the bounds."""
        if is_byte_image(self._space) and images.dtype.is_floating:
            # The caller has converted them already.
            return images
        if not self.is_scaled:
            return self._channels_last(images)
        if self.spans_a_byte:
            return tf.cast(self._channels_last(images), tf.float32) / 255
        low = self._space.low.astype(np.float32)
        high = self._space.high.astype(np.float32)
        span = np.where(high > low, high - low, 1)
        if self.whole_byte_range is not None:
            low = tf.where_v2(self.whole_byte_range, 0.0, low)
            span = tf.where_v2(self.whole_byte_range, 255.0, span)
        return self._channels_last((tf.cast(images, tf.float32) - low) / span)

    def features(self, layer: Layer, images: tf.Tensor, activation: Activation) -> tf.Tensor:
        """The output of the run's network. By default that is the Nature CNN, if the images are large enough."""
        if self._network == "impala":
            with tf.variable_scope(None, "impala"):
                return layer.impala_cnn(images, fixup=False)
        side = min(images.shape.as_list()[1:3])
        if self._network is None and side >= SMALLEST_NATURE_IMAGE:
            return _plain_cnn(layer, _PLAIN_CNNS["nature"], images, activation)
        if self._network not in _PLAIN_CNNS:
            return flattenallbut0(images)
        cnn = _PLAIN_CNNS[self._network]
        if side < cnn.smallest_image:
            need = f"images of {cnn.smallest_image}×{cnn.smallest_image} or more"
            problem = f"agent.network {self._network} needs {need}, not {self._space.shape}"
            raise SettingError("agent.network", f"{problem}. Use impala or mlp.")
        if self._network == "small":
            # Without the background's brightness, the network learns much sooner to see an object of a few pixels.
            images = 4 * (images - tf.reduce_mean(images, [1, 2, 3], keepdims=True))
        return _plain_cnn(layer, cnn, images, activation)

    def _channels_last(self, images: tf.Tensor) -> tf.Tensor:
        """Move the channels to the last axis. Stacked frames, which Gymnasium puts first, become channels too."""
        shape = self._space.shape
        if len(shape) == 2:
            return images[..., None]
        if self.channel_axis is None:
            raise SettingError(
                "env.channels",
                f"The observations have the shape {shape}, which doesn't tell which axis holds the channels. Set "
                "env.channels to first or last (`channels=` for an agent that is built by hand).",
            )
        if self.channel_axis == "first":
            if len(shape) > 3:
                images = tf.reshape(images, [-1, math.prod(shape[:-2]), *shape[-2:]])
            return tf.transpose(images, [0, 2, 3, 1])
        if len(shape) == 3:
            return images
        frames = tf.reshape(images, [-1, math.prod(shape[:-3]), *shape[-3:]])
        return tf.concat(tf.unstack(frames, axis=1), 3)


def _channel_axis(space: Box, options: ImageOptions) -> Channels | None:
    if trained := options.trained_axes.get(image_key(space)):
        return trained
    if len(space.shape) == 2:
        return "last"
    if options.channels:
        return options.channels
    frame = space.shape[-3:]
    is_large = sorted(frame)[1] >= SMALLEST_NATURE_IMAGE
    is_flattened = options.network == "mlp" or (options.network is None and not is_large)
    if not is_flattened:
        return _evident_axis(frame)
    # Dense layers learn as well from any order, so a guess does no harm.
    if len(space.shape) == 3:
        return _smaller_end(frame)
    return "last"


def _smaller_end(frame: tuple[int, ...]) -> Channels:
    return "first" if frame[0] < frame[2] else "last"


def _evident_axis(frame: tuple[int, ...]) -> Channels | None:
    """The channel axis, if the shape shows it: the end that is far smaller than the other axes, or beside a square."""
    first, middle, last = frame
    channels = min(first, last)
    shorter_side = min(middle, max(first, last))
    margin = 2 if channels <= _MOST_COLOURS else 4
    if channels * margin <= shorter_side:
        return _smaller_end(frame)
    if first == middle != last:
        return "last"
    if first != middle == last:
        return "first"
    return None


def _plain_cnn(layer: Layer, cnn: _PlainCNN, x: tf.Tensor, activation: Activation) -> tf.Tensor:
    initializer = tf.orthogonal_initializer(math.sqrt(2))
    for filters, size, stride in cnn.convolutions:
        x = activation(layer.conv(x, filters, size, stride, "valid", kernel_initializer=initializer))
    x = flattenallbut0(x)
    for units in cnn.dense:
        x = activation(layer.dense(x, units, kernel_initializer=initializer))
    return x

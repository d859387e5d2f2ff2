"""A Box as a picture or a board: its channel axis, its scale, and the convolutional networks."""

import math

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box

from basic_model.configuration.sections import Channels
from basic_model.configuration.settings import SettingError
from basic_model.graph.compatibility import is_compatible, note_difference
from basic_model.graph.tensors import flattenallbut0
from basic_model.layer import Layer
from basic_model.spaces.observations import Reading
from basic_model.support.rebuilding import is_rebuilding

CONVOLUTIONAL = ("nature", "impala")
SMALLEST_NATURE_IMAGE = 36
_MOST_COLOURS = 4


def is_byte_image(space: Box) -> bool:
    return space.dtype == np.uint8 and len(space.shape) >= 2


def is_picture(space: Box, reading: Reading) -> bool:
    """An image of bytes is one. Any other Box of two axes or more is only if the config speaks of it as one."""
    if is_byte_image(space):
        return True
    if len(space.shape) < 2:
        return False
    is_large, has_channels = sorted(space.shape)[-2] >= SMALLEST_NATURE_IMAGE, len(space.shape) > 2
    if reading.network in CONVOLUTIONAL and not reading.compatibility:
        return is_large or (has_channels and reading.network == "impala")
    return has_channels and reading.channels is not None


class Picture:
    def __init__(self, space: Box, reading: Reading, is_bounded: bool) -> None:
        self._space, self._reading, self._is_bounded = space, reading, is_bounded

    def as_floats(self, images: tf.Tensor) -> tf.Tensor:
        """NHWC, with 0 and 1 for the bounds."""
        is_bytes = self._space.dtype == np.uint8
        if is_bytes and images.dtype.is_floating:  # the caller has been over it
            return images
        if not self._is_bounded:
            return self._channels_last(images)
        low, high = self._space.low.astype(np.float32), self._space.high.astype(np.float32)
        if not low.any() and (high == 255).all():
            return tf.cast(self._channels_last(images), tf.float32) / 255
        offset, span = low, np.where(high > low, high - low, 1)
        if is_bytes:
            offset, span = tf.where_v2(is_compatible(), 0.0, offset), tf.where_v2(is_compatible(), 255.0, span)
        return self._channels_last((tf.cast(images, tf.float32) - offset) / span)

    def features(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        """Through the run's network; by default Nature's, if the image is large enough."""
        network, fits_nature = self._reading.network, min(x.shape.as_list()[1:3]) >= SMALLEST_NATURE_IMAGE
        if network == "impala":
            with tf.variable_scope(None, "impala"):
                return layer.impala_cnn(x, fixup=False)
        if network == "nature" and not fits_nature:
            problem = f"agent.network nature needs images of 36×36 or more, not {self._space.shape}"
            raise SettingError("agent.network", f"{problem}. Use impala or mlp.")
        return _nature(layer, x) if fits_nature and network in (None, "nature") else flattenallbut0(x)

    def _channels_last(self, images: tf.Tensor) -> tf.Tensor:
        """Gymnasium stacks frames on the first axis."""
        shape = self._space.shape
        if len(shape) == 2:
            return images[..., None]
        is_first = self._channel_axis() == "first"
        if len(shape) == 3:
            return tf.transpose(images, [0, 2, 3, 1]) if is_first else images
        if is_first:
            return tf.transpose(tf.reshape(images, [-1, math.prod(shape[:-2]), *shape[-2:]]), [0, 2, 3, 1])
        frames = tf.reshape(images, [-1, math.prod(shape[:-3]), *shape[-3:]])
        return tf.concat(tf.unstack(frames, axis=1), 3)

    def _channel_axis(self) -> Channels:
        """Which of a frame's three axes holds its channels."""
        reading, frame = self._reading, self._space.shape[-3:]
        formerly = _smaller_end(frame) if len(self._space.shape) == 3 else "last"
        may_convolve = reading.network != "mlp" and (reading.network or sorted(frame)[1] >= SMALLEST_NATURE_IMAGE)
        if reading.channels or reading.compatibility or not may_convolve:
            return reading.channels or formerly
        axis = _evident_axis(frame)
        if axis is None and not is_rebuilding():
            raise SettingError(
                "env.channels",
                f"The observations have the shape {self._space.shape}, which doesn't tell which axis holds the "
                "channels. Set env.channels to first or last (`channels=` for an agent that is built by hand). Weights "
                f"that were trained without it read them as channels-{_smaller_end(frame)}.",
            )
        # A run that was stored without the setting was trained on the smaller end.
        axis = axis or _smaller_end(frame)
        if axis != formerly:
            note_difference(f"observations of shape {self._space.shape} were read as channels-{formerly}")
        return axis


def _smaller_end(frame: tuple[int, ...]) -> Channels:
    return "first" if frame[0] < frame[2] else "last"


def _evident_axis(frame: tuple[int, ...]) -> Channels | None:
    """The end that is far below both other axes, or else the one beside the two equal sides of a square."""
    end = _smaller_end(frame)
    channels, sides = (frame[0], frame[1:]) if end == "first" else (frame[2], frame[:2])
    margin = 2 if channels <= _MOST_COLOURS else 4
    if channels * margin <= min(sides):
        return end
    if frame[0] == frame[1] != frame[2]:
        return "last"
    if frame[0] != frame[1] == frame[2]:
        return "first"
    return None


def _nature(layer: Layer, x: tf.Tensor) -> tf.Tensor:
    """Mnih et al. 2015."""
    initializer = tf.orthogonal_initializer(math.sqrt(2))
    for filters, size, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):
        x = tf.nn.relu(layer.conv(x, filters, size, stride, "valid", kernel_initializer=initializer))
    return tf.nn.relu(layer.dense(flattenallbut0(x), 512, kernel_initializer=initializer))

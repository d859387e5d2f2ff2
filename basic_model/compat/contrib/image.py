"""The projective transforms of `contrib.image`. A transform's eight numbers map output pixels to input pixels."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "transform",
    "translate",
    "translations_to_projective_transforms",
]

# For each rank, the axes that images lack of (batch, height, width, channels).
_ADDED_AXES = {2: [0, 3], 3: [0], 4: []}


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> tf.Tensor:
    """Apply projective transforms to images: (height, width), (height, width, channels) or a batch of the latter."""
    with tf.name_scope(name, "transform"):
        images = tf.convert_to_tensor(images)
        batch = _as_batch(images)
        moved = tf.raw_ops.ImageProjectiveTransformV2(
            images=batch,
            transforms=_rows(transforms, 8),
            output_shape=tf.shape(batch)[1:3] if output_shape is None else output_shape,
            interpolation=interpolation.upper(),
        )
        if output_shape is None:
            moved.set_shape(batch.shape)
        return tf.squeeze(moved, _ADDED_AXES[images.shape.rank]) if images.shape.rank < 4 else moved


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> tf.Tensor:
    with tf.name_scope(name, "rotate"):
        height, width = tf.unstack(tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images)))[1:3], tf.float32))
        return transform(images, angles_to_projective_transforms(angles, height, width), interpolation)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> tf.Tensor:
    with tf.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> tf.Tensor:
    angles = _rows(angles, 1)
    cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
    # The centre, which stays in its place.
    x, y = (image_width - 1) / 2, (image_height - 1) / 2
    columns = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, zero, zero]
    return tf.concat(columns, 1, name or "angles_to_projective_transforms")


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> tf.Tensor:
    x, y = tf.unstack(_rows(translations, 2), axis=1)
    zero, one = tf.zeros_like(x), tf.ones_like(x)
    return tf.stack([one, zero, -x, zero, one, -y, zero, zero], 1, name or "translations_to_projective_transforms")


def flat_transforms_to_matrices(transforms: Any) -> tf.Tensor:
    return tf.reshape(tf.pad(_rows(transforms, 8), [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> tf.Tensor:
    rows = _rows(transform_matrices, 9)
    return rows[:, :8] / rows[:, 8:]


def compose_transforms(*transforms: Any) -> tf.Tensor:
    composed, *others = map(flat_transforms_to_matrices, transforms)
    for other in others:
        composed @= other
    return matrices_to_flat_transforms(composed)


def _as_batch(images: tf.Tensor) -> tf.Tensor:
    if images.shape.rank not in _ADDED_AXES:
        raise TypeError(f"Images must have a known rank from 2 to 4, but their shape is {images.shape}.")
    for axis in _ADDED_AXES[images.shape.rank]:
        images = tf.expand_dims(images, axis)
    return images


def _rows(values: Any, length: int) -> tf.Tensor:
    return tf.reshape(tf.convert_to_tensor(values, tf.float32), [-1, length])

"""Has `tf.keras` transform images with Keras-Preprocessing, as on 1.15. tf-keras uses other axes and another centre."""

from typing import Any

import numpy as np

from basic_model.compat.keras.inside.replacing import replace
from basic_model.compat.lookalike import load


def restore() -> None:
    replace(load("tf_keras.src.preprocessing.image").apply_affine_transform, apply_affine_transform)


def apply_affine_transform(*args: Any, **kwargs: Any) -> np.ndarray:
    """Call the function of Keras-Preprocessing, which is imported only here, as it imports SciPy."""
    return load("keras_preprocessing.image").apply_affine_transform(*args, **kwargs)

"""Contrib's initializers."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.initializers import Initializer
from basic_model.support.errors import InputError, suggest

__all__ = ["variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d"]

_TRUNCATION_CORRECTION = 1.3  # contrib's rounding of 1 / 0.8796², so not quite TensorFlow's own initializer


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: int | None = None, dtype: Any = tf.float32
) -> Initializer:
    modes = {"FAN_IN": (1, 0), "FAN_OUT": (0, 1), "FAN_AVG": (0.5, 0.5)}
    if mode not in modes:
        raise InputError(f"Unknown mode {mode!r}. {suggest(mode, modes)}")

    def initialize(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> tf.Tensor:
        sizes = [int(size) for size in shape]
        *field, inputs, outputs = sizes if len(sizes) > 1 else (sizes or [1]) * 2
        variance = factor / (math.prod(field) * (modes[mode][0] * inputs + modes[mode][1] * outputs))
        if uniform:
            return tf.random.uniform(sizes, -math.sqrt(3 * variance), math.sqrt(3 * variance), dtype, seed)
        return tf.random.truncated_normal(sizes, 0, math.sqrt(_TRUNCATION_CORRECTION * variance), dtype, seed)

    return initialize


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = tf.float32) -> Initializer:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer

"""Learning-rate schedules."""

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.optim.settings import DEFAULT_DECAY_STEPS, OptimizerSettings
from utility.tf_utils.ownership import state_variable

_PROGRESS = ("basic_model", "progress")


def make_progress() -> tf.Variable:
    """A variable that its maker moves from 0 to 1. In this graph, a fall without `decay_steps` then follows it."""
    progress = state_variable("progress", np.zeros((), np.float32))
    tf.add_to_collection(_PROGRESS, progress)
    return progress


def needs_step(settings: OptimizerSettings) -> bool:
    return _progress(settings) is None if settings.lr_decay == "linear" else settings.decay_rate != 1


def scheduled_rate(initial: float, settings: OptimizerSettings, step: tf.Variable | None) -> float | tf.Tensor:
    """The rate at `step`; a float if it is constant."""
    decay_steps = settings.decay_steps or DEFAULT_DECAY_STEPS
    if settings.lr_decay == "linear":
        fraction = _progress(settings)
        if fraction is None:
            fraction = tf.minimum(tf.cast(step, tf.float32) / decay_steps, 1.0)
        return tf.identity(settings.min_lr + (initial - settings.min_lr) * (1.0 - fraction), "learning_rate")
    if settings.decay_rate == 1:
        return initial
    stairs = tf.cast(tf.cast(step, tf.int64) // decay_steps, tf.float32)
    return tf.identity(initial * settings.decay_rate**stairs, "learning_rate")


def _progress(settings: OptimizerSettings) -> tf.Variable | None:
    made = tf.get_collection(_PROGRESS)
    return made[-1] if made and settings.decay_steps is None else None

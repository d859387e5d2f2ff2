"""Learning-rate schedules."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.devices import get_available_gpus, gpu_in_use
from basic_model.graph.ownership import host_session
from basic_model.graph.private_api import config_of
from basic_model.optim.settings import DEFAULT_DECAY_STEPS, OptimizerSettings

_PROGRESS = ("basic_model", "progress")


def follow_progress(progress: Callable[[], tf.Variable]) -> None:
    """In this graph, a linear or cosine decay without `decay_steps` follows `progress()`, which goes from 0 to 1."""
    tf.add_to_collection(_PROGRESS, progress)


def step_counter(is_asked_for: bool = False) -> tf.Variable:
    """Make `opt_step`, the count of updates. If a program has asked for it, it is an int32 as in TensorFlow 1.x.

    A GPU holds no int32 variable, and XLA takes no variables of two devices. So on a GPU, any other is an int64.
    """
    # A new op shows the device of the enclosing scope.
    device = tf.no_op().device if get_available_gpus() else ""
    is_on_gpu = gpu_in_use(config_of(host_session()), [device])
    dtype = tf.int64 if is_on_gpu and not is_asked_for else tf.int32
    return tf.Variable(0, trainable=False, name="opt_step", dtype=dtype, use_resource=True)


def needs_step(settings: OptimizerSettings) -> bool:
    """Whether the learning rate depends on the number of updates."""
    if settings.warmup_step:
        return True
    return not _is_constant(settings) and _progress(settings) is None


def scheduled_rate(initial: Any, settings: OptimizerSettings, step: Any) -> Any:
    """The learning rate after `step` updates; `initial` itself if it is constant."""
    rate = initial if _is_constant(settings) else _decayed(initial, settings, step)
    if settings.warmup_step and settings.lr_decay != "noam":
        rate *= tf.minimum((tf.cast(step, tf.float32) + 1) / settings.warmup_step, 1.0)
    return rate if rate is initial else tf.identity(rate, "learning_rate")


def _decayed(initial: Any, settings: Any, step: Any) -> tf.Tensor:
    """The learning rate by the schedule `lr_decay`, without the warm-up."""

    def periods(length: int) -> tf.Tensor:
        return tf.cast(tf.cast(step, tf.int64) // length, tf.float32)

    def fraction(start: int, end: int) -> tf.Tensor:
        return tf.clip_by_value((tf.cast(step, tf.float32) - start) / (end - start), 0.0, 1.0)

    decay_steps = settings.decay_steps or DEFAULT_DECAY_STEPS
    match settings.lr_decay:
        case "exponential":
            return initial * settings.decay_rate ** periods(decay_steps)
        case "halve":
            return tf.maximum(initial * 0.5 ** periods(settings.halve_step), settings.min_lr)
        case "noam":
            count = tf.cast(step, tf.float32) + 1
            return initial * settings.hidden_size**-0.5 * tf.minimum(count * settings.warmup_step**-1.5, count**-0.5)
        case "piecewise":
            rate = tf.constant(settings.lr_points[0][1])
            for (start, _), (end, target) in itertools.pairwise(settings.lr_points):
                rate = (1 - fraction(start, end)) * rate + fraction(start, end) * target
            return rate
    done = _progress(settings)
    if done is None:
        done = fraction(0, decay_steps)
    left = 1.0 - done if settings.lr_decay == "linear" else 0.5 * (1 + tf.cos(math.pi * done))
    return settings.min_lr + (initial - settings.min_lr) * left


def _is_constant(settings: OptimizerSettings) -> bool:
    return settings.lr_decay == "constant" or (settings.lr_decay == "exponential" and settings.decay_rate == 1)


def _progress(settings: OptimizerSettings) -> tf.Variable | None:
    """The progress of an agent's run, if the schedule follows that."""
    spans_the_run = settings.decay_steps is None and settings.lr_decay in ("linear", "cosine")
    if not spans_the_run or tf.executing_eagerly() or not tf.get_collection(_PROGRESS):
        return None
    return tf.get_collection(_PROGRESS)[-1]()

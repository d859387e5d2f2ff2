"""`get_train_op`: the pipeline for programs that keep their settings in `hparams`, as attributes or keys."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import setting_names
from basic_model.optim.flat import flatten
from basic_model.optim.pipeline import Pipeline, make_optimizer
from basic_model.optim.schedules import scheduled_rate
from basic_model.optim.settings import OptimizerSettings, read_settings
from basic_model.optim.tf_averages import swapping_saver
from basic_model.support.errors import InputError
from basic_model.support.text import str2bool

_THEIR_NAMES = {"beta1": "adam_beta1", "beta2": "adam_beta2", "epsilon": "adam_epsilon", "clip_norm": "clip_gradients"}
_MEANING_OF_NONE = {"optimizer": "adam", "lr_decay": "constant"}


def get_train_op(loss: tf.Tensor, hparams: Any, name: str = "train") -> tuple[tf.Operation, tf.train.Saver | None]:
    """Build an op that trains all the graph's trainable variables, and increments the global step.

    It makes the global step if there is none, and skips an update whose gradients aren't all finite. It adds the
    summaries `learning_rate`, `finite_grad_ratio` and `global_norm/gradient_norm`.

    Args:
        loss: A scalar tensor.
        hparams: The optimizer's settings, such as `learning_rate`, `optimizer` and `lr_decay`, as attributes or
            keys. Four have other names here: `adam_beta1`, `adam_beta2`, `adam_epsilon`, and `clip_gradients`, the
            largest global norm, by default none. `normalize_gradients` scales the gradients to exactly that norm.
            `exponential_moving_average` keeps averages of the weights, with `ema_decay`, by default 0.9999. Only
            the `noam` schedule reads `warmup_step`.
        name: The name scope of the ops.

    Returns:
        The pair `(train_op, saver)`. The Saver writes the moving averages under the weights' names, and the weights
            under theirs. It is None without `exponential_moving_average`.

    Raises:
        InputError: There is no learning rate, a setting is invalid, or `loss` depends on no trainable variable.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from basic_model.optim import get_train_op
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     w = tf.get_variable("w", initializer=4.0)
        ...     train_op, _ = get_train_op(tf.square(w), {"optimizer": "sgd", "learning_rate": 0.25})
        ...     sess.run(tf.global_variables_initializer())
        ...     sess.run(train_op)
        ...     print(sess.run(w), sess.run(tf.train.get_global_step()))
        2.0 1
    """
    settings = _settings(hparams)
    if settings.learning_rate is None and settings.lr_decay != "piecewise":
        raise InputError("hparams has no learning_rate. Add it.")
    with loss.graph.as_default():
        with tf.name_scope(None):
            step = tf.train.get_global_step()
            # TensorFlow's own would be a reference variable under 1.x behaviour.
            if step is None:
                keys = [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.GLOBAL_STEP]
                step = tf.Variable(
                    0, trainable=False, collections=keys, name="global_step", dtype=tf.int64, use_resource=True
                )
        with tf.name_scope(name):
            rate = scheduled_rate(settings.learning_rate, settings, step)
            pipeline = Pipeline(make_optimizer(settings, rate), settings)
            normalize = str2bool(_get(hparams, "normalize_gradients") or False)
            pairs = pipeline.gradients(loss, tf.trainable_variables(), normalize)
            train_op = pipeline.update(pairs, step)
            finite = tf.is_finite(flatten(tf.cast(gradient, tf.float32) for gradient, _ in pipeline.unclipped))
            summaries = {
                "learning_rate": rate,
                "finite_grad_ratio": tf.reduce_mean(tf.cast(finite, tf.float32)),
                "global_norm/gradient_norm": pipeline.gradient_norm(),
            }
        with tf.name_scope(None):
            for tag, value in summaries.items():
                tf.add_to_collection(tf.GraphKeys.SUMMARIES, tf.raw_ops.ScalarSummary(tags=tag, values=value))
        if pipeline.averaging is None:
            return train_op, None
        return train_op, swapping_saver(pipeline.averaging.pairs)


def get_optimizer_fn(hparams: Any) -> Callable[[Any], tf.train.Optimizer]:
    """Choose the optimizer that `hparams.optimizer` names, by default Adam.

    Args:
        hparams: As for `get_train_op`.

    Returns:
        A function from a learning rate to a `tf.train.Optimizer`, without gradient clipping or a schedule.

    Raises:
        InputError: A setting is invalid.
    """
    settings = _settings(hparams)
    return lambda learning_rate: make_optimizer(settings, learning_rate)


def get_learning_rate_decay_fn(hparams: Any) -> Callable[[Any, Any], Any]:
    """Choose the learning rate schedule that `hparams.lr_decay` names.

    By default it is `exponential`, which keeps the learning rate constant unless `decay_rate` is set.

    Args:
        hparams: As for `get_train_op`.

    Returns:
        A function from the initial `learning_rate` and the `global_step` to the learning rate at that step.

    Raises:
        InputError: A setting is invalid, or one that the schedule needs is missing.
    """
    settings = _settings(hparams)
    return lambda learning_rate, global_step: scheduled_rate(learning_rate, settings, global_step)


def noam_learning_rate_decay(learning_rate: Any, global_step: Any, hparams: Any) -> tf.Tensor:
    """The Transformer's schedule (Vaswani et al. 2017), a linear warmup and then inverse square root decay.

    Args:
        learning_rate: The factor of the whole schedule.
        global_step: The number of updates so far, a scalar.
        hparams: Has `hidden_size` and `warmup_step`, as attributes or keys.

    Returns:
        The scalar `learning_rate * hidden_size**-0.5 * min(t * warmup_step**-1.5, t**-0.5)`, where `t` is
            `global_step + 1`.

    Raises:
        InputError: One of the two is missing, or a setting is invalid.
    """
    return scheduled_rate(learning_rate, _settings(hparams, lr_decay="noam"), global_step)


def halve_learning_rate_decay(learning_rate: Any, global_step: Any, hparams: Any) -> tf.Tensor:
    """A step decay that halves the learning rate at a fixed interval.

    Args:
        learning_rate: The initial learning rate.
        global_step: The number of updates so far, a scalar.
        hparams: Has `halve_step` and, if it isn't 0, `min_lr`, as attributes or keys.

    Returns:
        The scalar `max(learning_rate * 0.5 ** (global_step // halve_step), min_lr)`.

    Raises:
        InputError: `halve_step` is missing, or a setting is invalid.
    """
    return scheduled_rate(learning_rate, _settings(hparams, lr_decay="halve"), global_step)


def _get(hparams: Any, name: str) -> Any:
    return hparams.get(name) if isinstance(hparams, Mapping) else getattr(hparams, name, None)


def _settings(hparams: Any, **fixed: str) -> OptimizerSettings:
    """The settings that `hparams` stands for. Those in `fixed` replace its own."""
    found = {name: _get(hparams, _THEIR_NAMES.get(name, name)) for name in setting_names(OptimizerSettings)} | fixed
    found = {name: value for name, value in found.items() if value is not None}
    for name in "optimizer", "lr_decay":
        choice = str(found.pop(name, "")).lower()
        if choice == "none":
            choice = _MEANING_OF_NONE[name]
        if choice:
            found[name] = choice
    # In these programs 0 means no clipping, and so does leaving it out.
    found["clip_norm"] = found.get("clip_norm") or None
    settings = read_settings(found)
    if settings.lr_decay != "noam":
        settings.warmup_step = None
    if not str2bool(_get(hparams, "exponential_moving_average") or False):
        settings.ema_decay = None
    elif settings.ema_decay is None:
        settings.ema_decay = 0.9999
    return settings

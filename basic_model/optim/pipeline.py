"""The way from a loss to an update: scale, differentiate, clip, check, decay, apply, average."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import has_host, own, state_variable
from basic_model.graph.precision import current_precision
from basic_model.optim.adam_variants import AdaMaxOptimizer, NadamOptimizer
from basic_model.optim.averages import AVERAGES, WeightAverages
from basic_model.optim.gradients import Pairs, global_norm, scaled, with_gradients
from basic_model.optim.guarded_update import apply_if_finite
from basic_model.optim.kfac import KFAC
from basic_model.optim.settings import OptimizerSettings, read_settings
from basic_model.optim.stages import DynamicLossScale, SkipCounters, Stage, WeightDecay
from basic_model.support.errors import InputError

# The key under which a Module owns its `SkipCounters`.
SKIP_COUNTERS = ("basic_model", "skip_counters")
# The key of the values that a run logs of the optimizers. Each is `(optimizer's name, label, value)`.
READINGS = ("basic_model", "readings")
# The key of the summaries of those values. A run leaves them out, as it logs the values itself.
READING_SUMMARIES = ("basic_model", "summaries_of_readings")


def make_optimizer(settings: OptimizerSettings, rate: Any) -> tf.train.Optimizer:
    match settings.optimizer:
        case "sgd":
            return tf.train.GradientDescentOptimizer(rate)
        case "momentum":
            return tf.train.MomentumOptimizer(rate, 0.9 if settings.momentum is None else settings.momentum)
        case "rmsprop":
            return tf.train.RMSPropOptimizer(rate, settings.rms_decay, settings.momentum or 0.0, settings.epsilon)
        case "kfac":
            return KFAC(rate, settings)
    kinds = {"adam": tf.train.AdamOptimizer, "nadam": NadamOptimizer, "adamax": AdaMaxOptimizer}
    return kinds[settings.optimizer](rate, settings.beta1, settings.beta2, settings.epsilon)


class Pipeline:
    """One optimizer and its stages. A stage that `settings` leave off adds no ops and no variables."""

    def __init__(self, optimizer: tf.train.Optimizer, settings: OptimizerSettings, name: str = "") -> None:
        self.optimizer = optimizer
        self._settings = settings
        self._name = name
        self._dynamic_scale: DynamicLossScale | None = None
        self.loss_scale: float | tf.Variable | None = None
        if settings.loss_scale == "dynamic" or (not settings.loss_scale and current_precision() == tf.float16):
            self._dynamic_scale = DynamicLossScale()
            self.loss_scale = self._dynamic_scale.scale
        elif settings.loss_scale != 1:
            self.loss_scale = settings.loss_scale
        self.unclipped: Pairs = []
        self._norm: tf.Tensor | None = None
        self.skips: SkipCounters | None = None
        self.averaging: WeightAverages | None = None

    def gradients(self, loss: tf.Tensor, variables: Iterable[tf.Variable], normalize: bool = False) -> Pairs:
        """The dense gradients of the variables that have one, clipped to the global norm `clip_norm`.

        With `normalize`, smaller gradients are scaled up to that norm too.
        """
        variables = list({id(variable): variable for variable in variables}.values())
        if not variables:
            raise InputError(
                "tvars is empty, so there is nothing to train. Pass some variables, or build layers first."
            )
        self.unclipped = self._differentiate(loss, variables)
        self._norm = None
        limit = self._settings.clip_norm
        if limit is None:
            return self.unclipped
        norm = self.gradient_norm()
        factor = limit / tf.maximum(norm, 1e-30 if normalize else limit)
        # An overflowing norm must give NaN, and not zeros, for the update to be skipped.
        return scaled(self.unclipped, factor + (norm - norm))

    def gradient_norm(self) -> tf.Tensor:
        """The global norm of the gradients that were built last, before clipping."""
        if self._norm is None:
            self._norm = global_norm(self.unclipped)
        return self._norm

    def noting_latest(self, loss: tf.Tensor, pairs: Pairs) -> tuple[Pairs, dict[str, tf.Variable]]:
        """Keep the latest loss and gradient norm in variables, so that logging them needs no feed.

        Returns gradients that store the two whenever they are computed, and the variables by their labels.
        """
        values = {"loss": tf.reduce_sum(loss), "grad_norm": self.gradient_norm()}
        latest = {label: state_variable(f"latest/{label}", np.zeros((), np.float32)) for label in values}
        with tf.control_dependencies([latest[label].assign(tf.cast(values[label], tf.float32)) for label in values]):
            return [(tf.identity(gradient), variable) for gradient, variable in pairs], latest

    def update(self, pairs: Pairs, step: tf.Variable | None) -> tf.Operation:
        """The update, with its moving statistics. It changes no weight if a gradient is NaN or infinite."""
        settings = self._settings
        variables = [variable for _, variable in pairs]
        self.skips = self.averaging = decay = None
        # In the user's own session a counter would be one more variable to initialise and restore.
        if has_host():
            self.skips = SkipCounters(variables, self._dynamic_scale)
            own(SKIP_COUNTERS, [self.skips])
        if settings.ema_decay is not None:
            self.averaging = WeightAverages(variables, settings.ema_decay)
            own(AVERAGES, [self.averaging])
        if settings.wd:
            decay = WeightDecay(variables, settings.wd, settings.wd_pattern, self._name)
        stages: list[Stage] = [stage for stage in (self.averaging, decay, self.skips, self._dynamic_scale) if stage]
        return apply_if_finite(self.optimizer, pairs, step, stages)

    def _differentiate(self, loss: tf.Tensor, variables: list[tf.Variable]) -> Pairs:
        def gradients_of(target: tf.Tensor) -> Pairs:
            return with_gradients(self.optimizer.compute_gradients(target, variables, colocate_gradients_with_ops=True))

        if self.loss_scale is None:
            return gradients_of(loss)
        scale = tf.convert_to_tensor(self.loss_scale)
        return scaled(gradients_of(tf.cast(loss, tf.float32) * scale), 1 / scale)


def pipeline_of(optimizer: tf.train.Optimizer, args: Mapping[str, Any]) -> Pipeline:
    """The optimizer's pipeline, made on first use.

    It is kept on the optimizer, which is the only argument that `_compute_gradients` and `_apply_gradients` share.
    """
    if "_pipeline" not in vars(optimizer):
        vars(optimizer)["_pipeline"] = Pipeline(optimizer, read_settings(args))
    return vars(optimizer)["_pipeline"]

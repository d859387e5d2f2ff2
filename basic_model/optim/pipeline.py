"""The way from a loss to an update: scale, differentiate, clip, check, decay, apply, average."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.xla_rewrites.shortcuts import allow_shortcut
from basic_model.graph.ownership import has_host, own, state_variable
from basic_model.graph.precision import current_precision
from basic_model.optim.adam_variants import AdaMaxOptimizer, NadamOptimizer
from basic_model.optim.averages import AVERAGES
from basic_model.optim.gradients import Pairs, global_norm, scaled, squares, with_gradients
from basic_model.optim.guarded_update import apply_if_finite
from basic_model.optim.kfac import KFAC
from basic_model.optim.settings import OptimizerSettings
from basic_model.optim.stages import Averaging, DynamicLossScale, SkipCounters, Stage, WeightDecay
from basic_model.support.errors import InputError

# Keys under which a Module owns these.
SKIP_COUNTERS = ("basic_model", "skip_counters")
READINGS = ("basic_model", "readings")  # (optimizer's name, label, value), where the value needs no input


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
        self.optimizer, self._settings, self._name = optimizer, settings, name
        wanted = settings.loss_scale or ("dynamic" if current_precision() == tf.float16 else 1)
        self._dynamic_scale = DynamicLossScale() if wanted == "dynamic" else None
        self.loss_scale: Any = self._dynamic_scale.scale if self._dynamic_scale else None if wanted == 1 else wanted
        self.unclipped: Pairs = []
        self._norm: tf.Tensor | None = None
        self._clipped: list[tf.Tensor] = []
        self.skips: SkipCounters | None = None
        self.averaging: Averaging | None = None

    def gradients(self, loss: tf.Tensor, variables: Iterable[tf.Variable], normalize: bool = False) -> Pairs:
        """Dense gradients within `clip_norm`, or with `normalize` of that norm, for the variables that have one."""
        variables = list({id(variable): variable for variable in variables}.values())
        if not variables:
            raise InputError(
                "tvars is empty, so there is nothing to train. Pass some variables, or build layers first."
            )
        scale = None if self.loss_scale is None else tf.convert_to_tensor(self.loss_scale)
        target = loss if scale is None else tf.cast(loss, tf.float32) * scale
        pairs = with_gradients(self.optimizer.compute_gradients(target, variables, colocate_gradients_with_ops=True))
        self.unclipped = pairs = pairs if scale is None else scaled(pairs, 1 / scale)
        self._norm, self._clipped = None, []
        if (limit := self._settings.clip_norm) is None:
            return pairs
        norm = self.gradient_norm()
        # An overflowing norm must give NaN, and not zeros, for the update to be skipped.
        pairs = scaled(pairs, limit / tf.maximum(norm, 1e-30 if normalize else limit) + (norm - norm))
        self._clipped = [] if normalize else [gradient for gradient, _ in pairs]
        return pairs

    def gradient_norm(self) -> tf.Tensor:
        """That of the latest `gradients`, before clipping."""
        if self._norm is None:
            self._norm = global_norm(self.unclipped)
        return self._norm

    def noting_latest(self, loss: tf.Tensor, pairs: Pairs) -> tuple[Pairs, dict[str, tf.Variable]]:
        """`pairs` again, whose computing now stores the loss and the norm, so that logging them needs no input."""
        values = {"loss": tf.reduce_sum(loss), "grad_norm": self.gradient_norm()}
        latest = {label: state_variable(f"latest/{label}", np.zeros((), np.float32)) for label in values}
        with tf.control_dependencies([latest[label].assign(tf.cast(values[label], tf.float32)) for label in values]):
            return [(tf.identity(gradient), variable) for gradient, variable in pairs], latest

    def update(self, pairs: Pairs, step: tf.Variable | None) -> tf.Operation:
        """The update, with its moving statistics. It changes no weight if a gradient is NaN or infinite."""
        settings, variables = self._settings, [variable for _, variable in pairs]
        # In the user's own session a counter would be one more variable to initialise and restore.
        self.skips = SkipCounters(variables, self._dynamic_scale) if has_host() else None
        self.averaging = None if settings.ema_decay is None else Averaging(variables, settings.ema_decay)
        decay = WeightDecay(variables, settings.wd, settings.wd_pattern, self._name) if settings.wd else None
        own(SKIP_COUNTERS, [self.skips] if self.skips else [])
        own(AVERAGES, [self.averaging.averages] if self.averaging else [])
        stages: list[Stage | None] = [self.averaging, decay, self.skips, self._dynamic_scale]
        return apply_if_finite(self.optimizer, pairs, step, [stage for stage in stages if stage], self._size(pairs))

    def _size(self, pairs: Pairs) -> tf.Tensor:
        """A gradient whose square overflows counts as infinite: it would make Adam's second moment so, for good."""
        gradients = [gradient for gradient, _ in pairs]
        size = tf.identity(tf.reduce_sum(squares(gradients)))
        origins = [item.op.inputs[0] if item.op.type == "Identity" else item for item in gradients]
        if list(map(id, origins)) == list(map(id, self._clipped)):  # then the norm has told, unless they are fed
            allow_shortcut(size, self.gradient_norm(), [gradient for gradient, _ in self.unclipped])
        return size


def pipeline_of(optimizer: tf.train.Optimizer, settings: OptimizerSettings) -> Pipeline:
    """Computing and applying are separate calls, which have only the optimizer in common."""
    if "_pipeline" not in vars(optimizer):
        vars(optimizer)["_pipeline"] = Pipeline(optimizer, settings)
    return vars(optimizer)["_pipeline"]

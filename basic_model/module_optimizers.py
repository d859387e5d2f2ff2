"""The train ops of a `Module`, which it builds from the optimizer's settings in its `args`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.graph.distributions import Distribution
from basic_model.graph.variables import is_variable
from basic_model.layer import Layer
from basic_model.optim import kfac
from basic_model.optim.gradients import Pairs, add_histograms, with_gradients
from basic_model.optim.pipeline import READING_SUMMARIES, READINGS, make_optimizer, pipeline_of
from basic_model.optim.schedules import needs_step, scheduled_rate, step_counter
from basic_model.optim.settings import read_settings
from basic_model.support.errors import InputError
from basic_model.support.stateful import unsaved

Step: TypeAlias = bool | tf.Variable | None


@unsaved("_ModuleOptimizers__*")
class ModuleOptimizers(Layer):
    """The part of `Module` that builds train ops. `Module` sets its attributes, and describes them."""

    trainable_variables: Any
    log_tensorboard: bool
    log_params: bool

    def __init__(self, name: str, args: Mapping[str, Any]) -> None:
        super().__init__(name, args)
        # The `name` that each optimizer was made with, by the optimizer's id.
        self.__optimizer_names: dict[int, str | None] = {}

    def register_distribution(self, distribution: Distribution) -> None:
        """Tell K-FAC (`optimizer: kfac`) what the outputs mean. Call it before `_optimization_op`.

        Args:
            distribution: The predictive distribution, which is sampled to estimate the Fisher matrix. A squared error
                stands for `DiagGaussian((prediction, 0.0))`. Register one for each output.
        """
        with self._owning():
            kfac.register_distribution(distribution)

    def _optimization_op(
        self,
        loss: tf.Tensor,
        tvars: Iterable[tf.Variable] | None = None,
        opt_step: Step = None,
        schedule_lr: bool = False,
        name: str | None = None,
    ) -> tuple[tf.train.Optimizer, float | tf.Tensor, tf.Variable | None, Pairs, tf.Operation]:
        """Build a train op that minimises `loss`, with the optimizer, schedule and gradient clipping set in `args`.

        It calls `_adam_optimizer`, `_compute_gradients` and `_apply_gradients`, which a subclass may override.

        Args:
            loss: A scalar tensor.
            tvars: The variables to train. By default, `trainable_variables`.
            opt_step: True for a new counter of updates, or a variable of your own to count them in.
            schedule_lr: Make the learning rate a scalar placeholder, which you feed.
            name: Tells several optimizers apart. The learning rate is then `args['<name>_lr']`, if that is set.

        Returns:
            The tuple `(optimizer, learning_rate, opt_step, grads_and_vars, opt_op)`, of which `opt_op` makes one
                update. The first three are as from `_adam_optimizer`, and the gradients are clipped.

        Raises:
            InputError: There is no learning rate, a setting is invalid, or `loss` depends on none of the variables.
        """
        with self._owning(), tf.variable_scope(f"{name or self.name}_optimizer", use_resource=True):
            optimizer, learning_rate, step = self._adam_optimizer(opt_step, schedule_lr, name)
            grads_and_vars = self._compute_gradients(loss, optimizer, tvars)
            opt_op = self._apply_gradients(optimizer, grads_and_vars, step)
        return optimizer, learning_rate, step, grads_and_vars, opt_op

    def _adam_optimizer(
        self, opt_step: Step = None, schedule_lr: bool = False, name: str | None = None
    ) -> tuple[tf.train.Optimizer, float | tf.Tensor, tf.Variable | None]:
        """Make the optimizer that `args['optimizer']` names, by default Adam, with its learning rate schedule.

        Args:
            opt_step: As for `_optimization_op`.
            schedule_lr: As for `_optimization_op`.
            name: As for `_optimization_op`.

        Returns:
            The tuple `(optimizer, learning_rate, opt_step)`. The learning rate is a float if it is constant, and else
                a scalar tensor. The step is None unless it was asked for, or the schedule's settings call for one.

        Raises:
            InputError: There is no learning rate, or a setting is invalid.
        """
        settings = read_settings(self.args, name)
        with self._owning():
            step = opt_step if is_variable(opt_step) else None
            if step is None and (opt_step or settings.decay_steps or (not schedule_lr and needs_step(settings))):
                step = step_counter(is_asked_for=bool(opt_step))
            if schedule_lr:
                rate = tf.placeholder(tf.float32, (), "learning_rate")
            elif settings.learning_rate is None and settings.lr_decay != "piecewise":
                keys = f"{name}_lr or learning_rate" if name else "learning_rate"
                raise InputError(f"The args of {self.name!r} have no {keys}. Add it, or pass schedule_lr=True.")
            else:
                rate = scheduled_rate(settings.learning_rate, settings, step)
                self._ownership.add(READINGS, [(name or self.name, "learning_rate", rate)])
            if self.log_tensorboard and tf.is_tensor(rate):
                summary = tf.summary.scalar("learning_rate_", rate)
                if not schedule_lr:
                    self._ownership.add(READING_SUMMARIES, [summary])
        optimizer = make_optimizer(settings, rate)
        self.__optimizer_names[id(optimizer)] = name
        return optimizer, rate, step

    def _compute_gradients(
        self, loss: tf.Tensor, optimizer: tf.train.Optimizer, tvars: Iterable[tf.Variable] | None = None
    ) -> Pairs:
        """Differentiate `loss`, with any loss scaling, and clip the gradients to the global norm `clip_norm`.

        Args:
            loss: A scalar tensor.
            optimizer: One from `_adam_optimizer`, or any `tf.train.Optimizer`.
            tvars: The variables to train. By default, `trainable_variables`.

        Returns:
            A list of `(gradient, variable)` pairs, with dense gradients. A variable without a gradient is left out.

        Raises:
            InputError: There are no variables, or `loss` depends on none of them.
        """
        if tvars is None:
            tvars = self.trainable_variables
        variables = [tvars] if tf.is_tensor(tvars) else list(tvars)
        with self._owning():
            pipeline = pipeline_of(optimizer, self.args)
            pairs = pipeline.gradients(loss, variables)
            if self.log_tensorboard:
                pairs, latest = pipeline.noting_latest(loss, pairs)
                self.__log(optimizer, **latest, loss_scale=pipeline.loss_scale)
            return pairs

    def _apply_gradients(
        self, optimizer: tf.train.Optimizer, grads_and_vars: Pairs, opt_step: tf.Variable | None = None
    ) -> tf.Operation:
        """Build the update, with weight decay (`wd`), moving averages (`ema_decay`) and batch norm statistics.

        Args:
            optimizer: The one that `_compute_gradients` was given.
            grads_and_vars: The `(gradient, variable)` pairs. Those whose gradient is None are left out.
            opt_step: A variable that each update increments.

        Returns:
            The train op. It skips the whole update if a gradient is NaN or infinite.

        Raises:
            InputError: Every gradient is None, `wd_pattern` matches no variable, or K-FAC lacks a distribution.
        """
        with self._owning():
            pipeline = pipeline_of(optimizer, self.args)
            pairs = with_gradients(grads_and_vars)
            if self.log_params:
                add_histograms("grads", pairs)
                add_histograms("params", [(variable, variable) for variable in self.trainable_variables])
            update = pipeline.update(pairs, opt_step)
            if self.log_tensorboard and pipeline.skips:
                self._ownership.add(READING_SUMMARIES, [tf.summary.scalar("skipped_updates_", pipeline.skips.total)])
            return update

    def __log(self, optimizer: tf.train.Optimizer, **readings: Any) -> None:
        """Add a summary of each value that isn't None, and have a run log it as a column too."""
        name = self.__optimizer_names.get(id(optimizer)) or self.name
        for label, value in readings.items():
            if value is not None:
                self._ownership.add(READING_SUMMARIES, [tf.summary.scalar(f"{label}_", value)])
                self._ownership.add(READINGS, [(name, label, value)])

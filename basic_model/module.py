"""`Module`: a part of a graph with its own variable scope, and the optimizer that trains it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.layer import Layer
from basic_model.layers.base import derived
from basic_model.optim.gradients import Pairs, add_histograms, clipped_gradients, with_gradients
from basic_model.optim.guarded_update import LEARNING_RATES, SKIP_COUNTERS, SkipCounters, apply_if_finite
from basic_model.optim.schedules import needs_step, scheduled_rate
from basic_model.optim.settings import read_settings
from utility.errors import InputError
from utility.tf_utils.norms import is_layer_norm_variable
from utility.tf_utils.ownership import STATE, TRAINABLE, VARIABLES, has_host, recording_getter
from utility.tf_utils.randomness import RandomStream
from utility.tf_utils.scopes import outer_graph
from utility.tf_utils.variables import is_variable

__all__ = ["Module"]

Step: TypeAlias = bool | tf.Variable | None


class Module(Layer):
    """Runs the subclass's `_build_graph` in the variable scope `name`, and owns what that makes.

    Set your own attributes before calling `super().__init__`. `graph=None` is the current graph.
    """

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        graph: tf.Graph | None = None,
        scope_prefix: str = "",
        log_tensorboard: bool = False,
        log_params: bool = False,
        device: str | None = None,
        reuse: Any = None,
    ) -> None:
        self.graph = self.__graph = graph or outer_graph()
        self.device = self.__device = device
        self.scope_prefix = scope_prefix
        self.log_tensorboard = log_tensorboard
        self.log_params = log_params
        self.reuse = reuse
        with self.__in_graph():
            super().__init__(name, args)
        self._before_building()
        with self._owning():
            self.build_graph()

    def build_graph(self) -> None:
        with (
            self._owning(),
            tf.variable_scope(self.name, reuse=self.reuse, use_resource=True, custom_getter=recording_getter),
        ):
            self._build_graph()

    @derived
    def variable_scope(self) -> str:
        return self._get_variable_scope(self.scope_prefix, self.name)

    @derived
    def scope(self) -> str:
        return self.variable_scope

    @derived
    def global_variables(self) -> list[tf.Variable]:
        """What this module and its children made or reused, optimizer state included."""
        added_by_framework = {id(variable) for variable in self._ownership.owned(STATE)}
        return [variable for variable in self._ownership.owned(VARIABLES) if id(variable) not in added_by_framework]

    @derived
    def trainable_variables(self) -> list[tf.Variable]:
        return self._ownership.owned(TRAINABLE)

    @derived
    def perturbable_variables(self) -> list[tf.Variable]:
        """The trainable variables that parameter noise may touch: all but the layer norms'."""
        return [variable for variable in self.trainable_variables if not is_layer_norm_variable(variable)]

    @derived
    def random(self) -> RandomStream:
        """Seeded draws that are saved with the run, and the same inside `repeat`."""
        return RandomStream(self._owning)

    def _build_graph(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _build_graph(self).")

    def _get_variable_scope(self, scope_prefix: str, name: str) -> str:
        return f"{scope_prefix}/{name}" if scope_prefix else name

    def _optimization_op(
        self,
        loss: tf.Tensor,
        tvars: Iterable[tf.Variable] | None = None,
        opt_step: Step = None,
        schedule_lr: bool = False,
        name: str | None = None,
    ) -> tuple[tf.train.Optimizer, float | tf.Tensor, tf.Variable | None, Pairs, tf.Operation]:
        """Adam on `loss`, set up by `args`: (optimizer, learning_rate, opt_step, grads_and_vars, opt_op).

        `tvars` defaults to the trainable variables. `opt_step` is True for a step counter, or your own variable.
        `schedule_lr` makes the rate a placeholder. With `name`, the rate is `args['<name>_lr']` if that is set.
        """
        with self._owning(), tf.variable_scope(f"{name or self.name}_optimizer", use_resource=True):
            optimizer, learning_rate, step = self._adam_optimizer(opt_step, schedule_lr, name)
            grads_and_vars = self._compute_gradients(loss, optimizer, tvars)
            opt_op = self._apply_gradients(optimizer, grads_and_vars, step)
        return optimizer, learning_rate, step, grads_and_vars, opt_op

    def _adam_optimizer(
        self, opt_step: Step = None, schedule_lr: bool = False, name: str | None = None
    ) -> tuple[tf.train.Optimizer, float | tf.Tensor, tf.Variable | None]:
        settings = read_settings(self.args, name)
        with self._owning():
            step = opt_step if is_variable(opt_step) else None
            if step is None and (opt_step or settings.decay_steps or (not schedule_lr and needs_step(settings))):
                step = tf.Variable(0, trainable=False, name="opt_step", use_resource=True)
            if schedule_lr:
                rate = tf.placeholder(tf.float32, (), "learning_rate")
            elif settings.learning_rate is None:
                keys = f"{name}_lr or learning_rate" if name else "learning_rate"
                raise InputError(f"The args of {self.name!r} have no {keys}. Add it, or pass schedule_lr=True.")
            else:
                rate = scheduled_rate(settings.learning_rate, settings, step)
                self._ownership.add(LEARNING_RATES, [(name or self.name, rate)])
            if self.log_tensorboard and tf.is_tensor(rate):
                tf.summary.scalar("learning_rate_", rate)
        return tf.train.AdamOptimizer(rate, settings.beta1, settings.beta2, settings.epsilon), rate, step

    def _compute_gradients(
        self, loss: tf.Tensor, optimizer: tf.train.Optimizer, tvars: Iterable[tf.Variable] | None = None
    ) -> Pairs:
        """Clipped (gradient, variable) pairs. A variable without a gradient is left out."""
        variables = self.trainable_variables if tvars is None else [tvars] if tf.is_tensor(tvars) else list(tvars)
        with self._owning():
            return clipped_gradients(loss, optimizer, variables, read_settings(self.args).clip_norm)

    def _apply_gradients(
        self, optimizer: tf.train.Optimizer, grads_and_vars: Pairs, opt_step: tf.Variable | None = None
    ) -> tf.Operation:
        """The update, with its moving statistics. It changes nothing if a gradient is NaN or infinite."""
        with self._owning():
            pairs = with_gradients(grads_and_vars)
            # In the user's own session a counter would be one more variable to initialise and restore.
            counters = SkipCounters.for_pairs(pairs) if has_host() else None
            self._ownership.add(SKIP_COUNTERS, [counters] if counters else [])
            if self.log_params:
                add_histograms("grads", pairs)
                add_histograms("params", [(variable, variable) for variable in self.trainable_variables])
            return apply_if_finite(optimizer, pairs, opt_step, counters)

    def _before_building(self) -> None:
        """For the framework's own subclasses, which need the graph and the owner but must precede the user's code."""

    @contextmanager
    def _owning(self) -> Iterator[None]:
        with self.__in_graph(), super()._owning():
            yield

    @contextmanager
    def __in_graph(self) -> Iterator[None]:
        with ExitStack() as stack:
            if tf.executing_eagerly() or outer_graph() is not self.__graph:  # don't step out of a cond or loop
                stack.enter_context(self.__graph.as_default())
            if self.__device is not None:
                stack.enter_context(tf.device(self.__device))
            yield

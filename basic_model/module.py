"""`Module`: a part of a graph with its own variable scope, and the optimizer that trains it."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.graph.compatibility import is_built_compatible
from basic_model.graph.distributions import Distribution
from basic_model.graph.getters import chained, float32_variable_storage_getter, splitting_getter
from basic_model.graph.norms import is_layer_norm_variable
from basic_model.graph.ownership import NEWLY_TRAINED, STATE, TRAINABLE, VARIABLES, host_session, recording_getter
from basic_model.graph.precision import computing_in, current_precision
from basic_model.graph.randomness import RandomStream
from basic_model.graph.scopes import outer_graph
from basic_model.graph.sessions import given_or_default
from basic_model.graph.variables import is_variable
from basic_model.layer import Layer
from basic_model.layers.base import derived
from basic_model.optim import kfac
from basic_model.optim.gradients import Pairs, add_histograms, with_gradients
from basic_model.optim.pipeline import READINGS, make_optimizer, pipeline_of
from basic_model.optim.schedules import needs_step, scheduled_rate, step_counter
from basic_model.optim.settings import read_setting, read_settings
from basic_model.storage import weights
from basic_model.submodules import Submodules
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath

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
        self.__submodules, self.__optimizer_names = Submodules(), dict[int, str | None]()
        self.__precision = tf.as_dtype(read_setting(args or {}, "precision") or current_precision())
        with self.__in_graph():
            super().__init__(name, args)
            self.__scope = tf.get_variable_scope()
        self._before_building()
        with self._owning():
            self.build_graph()

    def build_graph(self) -> None:
        getter = chained(
            float32_variable_storage_getter if self.__precision != tf.float32 else None,
            splitting_getter("kernel") if read_setting(self.args or {}, "weight_norm") else None,
            recording_getter,
        )
        with (
            self._owning(),
            tf.variable_scope(self.name, reuse=self.reuse, use_resource=True, custom_getter=getter) as scope,
        ):
            self.__scope = scope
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
        added_by_framework = {id(variable) for variable in self.__variables(STATE)}
        return [variable for variable in self.__variables(VARIABLES) if id(variable) not in added_by_framework]

    @derived
    def trainable_variables(self) -> list[tf.Variable]:
        return self.__variables(TRAINABLE)

    @derived
    def perturbable_variables(self) -> list[tf.Variable]:
        """The trainable variables that parameter noise may touch: all but the layer norms'."""
        return [variable for variable in self.trainable_variables if not is_layer_norm_variable(variable)]

    @derived
    def random(self) -> RandomStream:
        """Seeded draws that are saved with the run, and the same inside `repeat`."""
        return RandomStream(self._owning)

    def get(self, name: str, ctor: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """`ctor(*args, **kwargs)`, built in this module on first use, and the same one afterwards.

        A `ctor` that takes a `name` is given this one. The same name with other arguments is an error.
        """
        with self._owning(), ExitStack() as stack:
            if not f"{tf.get_variable_scope().name}/".startswith(f"{self.__scope.name}/"):
                stack.enter_context(tf.variable_scope(self.__scope, auxiliary_name_scope=False))
                stack.enter_context(tf.name_scope(self.__scope.original_name_scope))
            return self.__submodules.get(name, ctor, args, kwargs)

    def register_distribution(self, distribution: Distribution) -> None:
        """Tell `optimizer: kfac` what the outputs mean. It samples from them for its Fisher matrix."""
        with self._owning():
            kfac.register_distribution(distribution)

    def save_weights(self, file: StrPath, sess: tf.Session | None = None) -> None:
        """Write the variables to one `.npz` file, by their names within this module's scope."""
        weights.save_weights(
            Path(file), self.__session_or_own(sess), self.__scope.name, self.global_variables, self._weights_extras()
        )

    def load_weights(self, file: StrPath, sess: tf.Session | None = None) -> None:
        """Load a file from `save_weights` of any module that has the same layers."""
        session = self.__session_or_own(sess)
        self._take_weights_extras(weights.load_weights(Path(file), session, self.__scope.name, self.global_variables))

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
        """An update of `loss`, set up by `args`: (optimizer, learning_rate, opt_step, grads_and_vars, opt_op).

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
                tf.summary.scalar("learning_rate_", rate)
        optimizer = make_optimizer(settings, rate)
        self.__optimizer_names[id(optimizer)] = name
        return optimizer, rate, step

    def _compute_gradients(
        self, loss: tf.Tensor, optimizer: tf.train.Optimizer, tvars: Iterable[tf.Variable] | None = None
    ) -> Pairs:
        """Clipped (gradient, variable) pairs. A variable without a gradient is left out."""
        variables = self.trainable_variables if tvars is None else [tvars] if tf.is_tensor(tvars) else list(tvars)
        with self._owning():
            pipeline = pipeline_of(optimizer, read_settings(self.args))
            pairs = pipeline.gradients(loss, variables)
            if self.log_tensorboard:
                pairs, latest = pipeline.noting_latest(loss, pairs)
                self.__log(optimizer, **latest, loss_scale=pipeline.loss_scale)
            return pairs

    def _apply_gradients(
        self, optimizer: tf.train.Optimizer, grads_and_vars: Pairs, opt_step: tf.Variable | None = None
    ) -> tf.Operation:
        """The update, with its moving statistics. It changes nothing if a gradient is NaN or infinite."""
        with self._owning():
            pipeline, pairs = pipeline_of(optimizer, read_settings(self.args)), with_gradients(grads_and_vars)
            if self.log_params:
                add_histograms("grads", pairs)
                add_histograms("params", [(variable, variable) for variable in self.trainable_variables])
            update = pipeline.update(pairs, opt_step)
            if self.log_tensorboard and pipeline.skips:
                tf.summary.scalar("skipped_updates_", pipeline.skips.total)
            return update

    def _before_building(self) -> None:
        """For the framework's own subclasses, which need the graph and the owner but must precede the user's code."""

    def _weights_extras(self) -> weights.Extras:
        """What gives the weights their meaning, besides variables."""
        return {}

    def _take_weights_extras(self, extras: weights.Extras) -> None:
        """Called once the variables are loaded."""
        if any(name.startswith(weights.NORMALIZER) for name in extras):
            warnings.warn(
                "These weights expect observations from a normaliser, which only an Agent loads.", stacklevel=3
            )

    @contextmanager
    def _owning(self) -> Iterator[None]:
        with self.__in_graph(), computing_in(self.__precision), super()._owning():
            yield

    def __variables(self, key: Hashable) -> list[tf.Variable]:
        pending = self._ownership.pending(key)
        if pending and is_built_compatible():
            pending = []
        if key == TRAINABLE:
            self._ownership.add(NEWLY_TRAINED, pending)
        return [*self._ownership.owned(key), *pending]

    def __log(self, optimizer: tf.train.Optimizer, **readings: Any) -> None:
        name = self.__optimizer_names.get(id(optimizer)) or self.name
        for label, value in readings.items():
            if value is not None:
                tf.summary.scalar(f"{label}_", value)
                self._ownership.add(READINGS, [(name, label, value)])

    def __session_or_own(self, given: tf.Session | None) -> tf.Session:
        with self._owning():
            return given or host_session() or given_or_default(None)

    @contextmanager
    def __in_graph(self) -> Iterator[None]:
        with ExitStack() as stack:
            if tf.executing_eagerly() or outer_graph() is not self.__graph:  # don't step out of a cond or loop
                stack.enter_context(self.__graph.as_default())
            if self.__device is not None:
                stack.enter_context(tf.device(self.__device))
            yield

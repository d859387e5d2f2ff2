"""`Optimizer`: the pipeline as an object that is called on a loss."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import parse_settings
from basic_model.graph.ownership import STATE, VARIABLES, Owner
from basic_model.graph.variables import is_variable
from basic_model.layers.base import LayerBase, building_in
from basic_model.optim import replicas
from basic_model.optim.pipeline import Pipeline, make_optimizer
from basic_model.optim.schedules import needs_step, scheduled_rate, step_counter
from basic_model.optim.settings import OptimizerSettings
from basic_model.optim.split_batch import replicated_loss
from basic_model.support.errors import InputError


class Optimizer:
    """`lr` is a number or a tensor. `settings` are any others that `_optimization_op` takes from `args`."""

    def __init__(
        self,
        name: str,
        lr: Any,
        eps: float = 1e-4,
        clip: float | None = None,
        wd: float | None = None,
        opt: str = "adam",
        wd_pattern: str = ".*",
        *,
        devices: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        for key in {"precision", "weight_norm"} & settings.keys():
            raise InputError(f"{key} changes how layers are built, so it goes in the module's args, not to Optimizer.")
        given = {"epsilon": eps, "clip_norm": clip or None, "wd": wd, "optimizer": opt, "wd_pattern": wd_pattern}
        self._settings = parse_settings(
            OptimizerSettings, {**given, "learning_rate": None if tf.is_tensor(lr) else lr, **settings}
        )
        self.name, self._rate, self._devices = name, lr if tf.is_tensor(lr) else self._settings.learning_rate, devices
        self._pipeline: Pipeline | None = None
        self._step: tf.Variable | None = None
        self._state: dict[int, tf.Variable] = {}

    @property
    def variables(self) -> list[tf.Variable]:
        """Its slots, step, averages and loss scale."""
        return list(self._state.values())

    def __call__(
        self, loss: Any, *rest: Any, modules: Any = None, batch: Any = None
    ) -> tuple[tf.Operation, dict[str, tf.Tensor]]:
        """`optimizer(loss, modules)` or `optimizer(loss_fn, batch, modules)`: the update, and metrics by name.

        `modules` are Modules or variables. `loss_fn(share)` is built once for each of `devices`, by default all.
        """
        given = list(rest)
        if callable(loss) and batch is None and given:
            batch = given.pop(0)
        modules = given.pop(0) if modules is None and given else modules
        parts = tf.nest.flatten(modules)
        if given or not parts or not all(is_variable(part) or hasattr(part, "trainable_variables") for part in parts):
            raise InputError("Call it as optimizer(loss, modules), or as optimizer(loss_fn, batch, modules).")
        with ExitStack() as stack:
            stack.enter_context(
                building_in(parts[0]) if isinstance(parts[0], LayerBase) else parts[0].graph.as_default()
            )
            if callable(loss):
                loss = replicated_loss(loss, batch, self._devices or replicas.local_devices())
            variables = [item for part in parts for item in ([part] if is_variable(part) else part.trainable_variables)]
            owner = Owner()
            with owner.recording(), tf.variable_scope(f"{self.name}_optimizer", use_resource=True):
                built = self._build(loss, variables)
            self._state |= {id(variable): variable for key in (VARIABLES, STATE) for variable in owner.owned(key)}
            return built

    def _build(self, loss: tf.Tensor, variables: list[tf.Variable]) -> tuple[tf.Operation, dict[str, tf.Tensor]]:
        if self._pipeline is None:
            if needs_step(self._settings):
                self._step = step_counter()
            rate = scheduled_rate(self._rate, self._settings, self._step)
            self._pipeline = Pipeline(make_optimizer(self._settings, rate), self._settings, self.name)
        pairs = self._pipeline.gradients(loss, variables)
        metrics = {f"{self.name}_loss": loss, f"{self.name}_grad_norm": self._pipeline.gradient_norm()}
        if self._pipeline.loss_scale is not None:
            metrics[f"{self.name}_loss_scale"] = tf.convert_to_tensor(self._pipeline.loss_scale)
        with tf.control_dependencies(list(metrics.values())):  # so that `Session.run` gives those from before it
            return self._pipeline.update(pairs, self._step), metrics

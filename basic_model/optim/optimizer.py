"""`Optimizer`: the pipeline as an object that is called on a loss."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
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
    """An optimizer that is called on a loss, with gradient clipping, weight decay and loss scaling.

    An update whose gradients aren't all finite is skipped.

    Args:
        name: The prefix of its metrics, and of its variable scope `<name>_optimizer`.
        lr: The learning rate before any decay: a number or a scalar tensor.
        eps: The epsilon in the denominator of Adam, its variants and RMSProp.
        clip: The largest global norm of the gradients. None or 0 turns gradient clipping off.
        wd: Decoupled weight decay. Each update first multiplies the weights by `1 - wd`, whatever `lr` is.
        opt: `adam` (Kingma and Ba 2015), `nadam`, `adamax`, `rmsprop`, `sgd`, `momentum` or `kfac`.
        wd_pattern: A regular expression. Only the variables in whose names it is found are decayed.
        devices: Those among which `optimizer(loss_fn, batch, modules)` splits the batch. By default,
            `replicas.local_devices()`.
        **settings: Any others that `Module._optimization_op` takes from `args`, such as `lr_decay` or `ema_decay`.

    Attributes:
        name: As given.

    Raises:
        InputError: A setting is unknown or invalid, or is `precision` or `weight_norm`, which belong to the module.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from basic_model import Model
        >>> from basic_model.optim import Optimizer
        >>> class Parabola(Model):
        ...     def _build_graph(self):
        ...         loss = tf.square(tf.get_variable("w", initializer=3.0))
        ...         train_op, metrics = Optimizer("main", 1.0, clip=1.0, opt="sgd")(loss, self)
        ...         self.train = self.function([], metrics, [train_op])
        >>> with Parabola("parabola", {}, verbose=False) as model:
        ...     for _ in range(2):
        ...         print({name: round(float(value), 3) for name, value in model.train().items()})
        {'main_loss': 9.0, 'main_grad_norm': 6.0}
        {'main_loss': 4.0, 'main_grad_norm': 4.0}
    """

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
        if misplaced := sorted({"precision", "weight_norm"} & settings.keys()):
            raise InputError(
                f"{misplaced[0]} changes how layers are built, so it goes in the module's args, not to Optimizer."
            )
        given = {"epsilon": eps, "clip_norm": clip or None, "wd": wd, "optimizer": opt, "wd_pattern": wd_pattern}
        if not tf.is_tensor(lr):
            given["learning_rate"] = lr
        self._settings = parse_settings(OptimizerSettings, given | settings)
        self._rate = lr if tf.is_tensor(lr) else self._settings.learning_rate
        self.name = name
        self._devices = devices
        self._pipeline: Pipeline | None = None
        self._step: tf.Variable | None = None
        self._state: dict[int, tf.Variable] = {}

    @property
    def variables(self) -> list[tf.Variable]:
        """The state that its calls have made: slots, the step, moving averages, the loss scale and counts of skips."""
        return list(self._state.values())

    def __call__(
        self, loss: Any, *rest: Any, modules: Any = None, batch: Any = None
    ) -> tuple[tf.Operation, dict[str, tf.Tensor]]:
        """Build a train op, as `optimizer(loss, modules)` or, data-parallel, `optimizer(loss_fn, batch, modules)`.

        Args:
            loss: A scalar tensor; or a function from a share of `batch` to its mean loss, which is built once for
                each of `devices`, on the same variables.
            *rest: `modules`, or `batch` and `modules`, by position.
            modules: What to train: a Module, a Network, a variable, or a nest of them.
            batch: For a function, a nest of tensors of shape `[batch, ...]`, which are split along that axis.
                Scalars go whole to each device.

        Returns:
            The pair `(train_op, metrics)`. The metrics are scalars from before the update, under the keys
                `<name>_loss`, `<name>_grad_norm` (before clipping) and, with loss scaling, `<name>_loss_scale`.

        Raises:
            InputError: The call has neither form, the loss depends on none of the variables, `wd_pattern` matches
                none of them, or K-FAC lacks a distribution.
        """
        unused = list(rest)
        if callable(loss) and batch is None and unused:
            batch = unused.pop(0)
        if modules is None and unused:
            modules = unused.pop(0)
        parts = tf.nest.flatten(modules)
        if unused or not parts or not all(is_variable(part) or hasattr(part, "trainable_variables") for part in parts):
            raise InputError("Call it as optimizer(loss, modules), or as optimizer(loss_fn, batch, modules).")
        with _building_beside(parts[0]):
            if callable(loss):
                loss = replicated_loss(loss, batch, self._devices or replicas.local_devices())
            # The variables are listed afterwards, as the loss function may have built the modules' layers.
            variables = [variable for part in parts for variable in _variables_of(part)]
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
        # The update waits for the metrics, so that `Session.run` gives their values from before it.
        with tf.control_dependencies(list(metrics.values())):
            return self._pipeline.update(pairs, self._step), metrics


def _building_beside(part: Any) -> AbstractContextManager[None]:
    """Build in the graph of what is trained. A module of ours then owns the optimizer's state."""
    if isinstance(part, LayerBase):
        return building_in(part)
    if hasattr(part, "graph"):
        return part.graph.as_default()
    # A Network, for one, builds in whichever graph is current.
    return nullcontext()


def _variables_of(part: Any) -> list[tf.Variable]:
    if is_variable(part):
        return [part]
    return part.trainable_variables

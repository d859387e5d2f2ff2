"""Moving averages of weights, with the interfaces of TensorFlow 1.15."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import create_slots, variables_by_name
from basic_model.graph.sessions import GraphSaver
from basic_model.support.errors import InputError


class ExponentialMovingAverage(tf.train.ExponentialMovingAverage):
    """`tf.train.ExponentialMovingAverage`, with an `apply` that takes any iterable, nested or not.

    TensorFlow's own uses up a `zip`, and averages nothing. The constructor is unchanged, and takes `decay`,
    `num_updates`, `zero_debias` and `name`.
    """

    def apply(self, var_list: Iterable[Any] | None = None) -> tf.Operation:
        """Make a shadow variable for each variable that has none, and an op that updates them.

        Args:
            var_list: Float variables or tensors, in any iterable or nest. One that is repeated counts once. By
                default, the trainable variables.

        Returns:
            The op that sets each average to `decay * average + (1 - decay) * variable`.
        """
        if var_list is not None:
            var_list = list({id(item): item for item in tf.nest.flatten(list(var_list))}.values())
        return super().apply(var_list)


class MovingAverageOptimizer(tf.train.Optimizer):
    """Wraps an optimizer, and keeps an exponential moving average of every variable that it trains.

    Args:
        opt: The `tf.train.Optimizer` that makes the updates.
        average_decay: The decay of the averages.
        num_updates: A count of updates, such as the global step. With it, the decay is at most
            `(1 + num_updates) / (10 + num_updates)`.
        sequential_update: Whether the averages move after the weights. Otherwise the two run in no fixed order.
    """

    def __init__(
        self,
        opt: tf.train.Optimizer,
        average_decay: Any = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(False, "MovingAverage")
        self._optimizer, self._sequential_update = opt, sequential_update
        self._averages = ExponentialMovingAverage(average_decay, num_updates)
        self._trained: dict[int, tf.Variable] = {}

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the gradients with the wrapped optimizer.

        Args:
            *args: As for its `compute_gradients`, starting with the loss.
            **kwargs: Likewise.

        Returns:
            A list of `(gradient, variable)` pairs.
        """
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> tf.Operation:
        """Apply the gradients with the wrapped optimizer, and update the moving averages.

        Args:
            grads_and_vars: The `(gradient, variable)` pairs. A variable whose gradient is None isn't averaged.
            global_step: A variable that each update increments.
            name: The name of the wrapped optimizer's op.

        Returns:
            The train op.
        """
        pairs = list(grads_and_vars)
        variables = [variable for gradient, variable in pairs if gradient is not None]
        self._trained |= {id(variable): variable for variable in variables}
        update = self._optimizer.apply_gradients(pairs, global_step, name)
        with tf.control_dependencies([update] if self._sequential_update else []):
            return tf.group(update, self._averages.apply(variables), name="train_with_avg")

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        create_slots(self._optimizer, var_list)

    def variables(self) -> list[tf.Variable]:
        """The wrapped optimizer's variables, and the moving averages."""
        return [*self._optimizer.variables(), *map(self._averages.average, self._trained.values())]

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> tf.train.Saver:
        """Make a Saver whose checkpoints give the averaged weights to an ordinary Saver, as for evaluation.

        Args:
            var_list: The variables to save, as a list or a dict by name. By default, the global variables.
            name: The Saver's name.
            **kwargs: Passed to `tf.train.Saver`.

        Returns:
            A Saver that writes the averages under the weights' names, and the weights under the averages'.

        Raises:
            RuntimeError: Neither `minimize` nor `apply_gradients` has been called.
            InputError: `var_list` has a variable without its average, or the reverse.
        """
        if not self._trained:
            raise RuntimeError("There are no moving averages yet. Call minimize or apply_gradients first.")
        return swapping_saver(
            [(item, self._averages.average(item)) for item in self._trained.values()], var_list, name=name, **kwargs
        )


def swapping_saver(pairs: list[tuple[tf.Variable, tf.Variable]], var_list: Any = None, **kwargs: Any) -> tf.train.Saver:
    """A Saver in which the two variables of each pair take each other's names."""
    partner = {id(one): other for pair in pairs for one, other in (pair, pair[::-1])}
    with pairs[0][0].graph.as_default():
        by_name = variables_by_name(tf.global_variables() if var_list is None else var_list)
        listed = {id(variable) for variable in by_name.values()}
        swapped = {key: partner.get(id(variable), variable) for key, variable in by_name.items()}
        if missing := [variable.op.name for variable in swapped.values() if id(variable) not in listed]:
            raise InputError(f"var_list needs both a variable and its moving average, but lacks {missing[0]}. Add it.")
        return GraphSaver(swapped, **kwargs)

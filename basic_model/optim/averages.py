"""Moving averages, of weights and of statistics."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.optim import replicas
from utility.errors import InputError
from utility.tf_utils.ownership import state_variable
from utility.tf_utils.private_api import create_slots, variables_by_name
from utility.tf_utils.scopes import cached_in_graph
from utility.tf_utils.sessions import GraphSaver
from utility.tf_utils.variables import assign_values, preserved, read_values

AVERAGES = ("basic_model", "averages")  # the key under which a Module owns its WeightAverages


class ExponentialMovingAverage(tf.train.ExponentialMovingAverage):
    """TensorFlow's, but `apply` takes any iterable, nested or not; its own uses up a `zip` and averages nothing."""

    def apply(self, var_list: Iterable[Any] | None = None) -> tf.Operation:
        if var_list is not None:
            var_list = list({id(item): item for item in tf.nest.flatten(list(var_list))}.values())
        return super().apply(var_list)


class MovingAverageOptimizer(tf.train.Optimizer):
    """`opt`, and after each update a moving average of every variable that it trains."""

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
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> tf.Operation:
        pairs = list(grads_and_vars)
        variables = [variable for gradient, variable in pairs if gradient is not None]
        self._trained |= {id(variable): variable for variable in variables}
        update = self._optimizer.apply_gradients(pairs, global_step, name)
        with tf.control_dependencies([update] if self._sequential_update else []):
            return tf.group(update, self._averages.apply(variables), name="train_with_avg")

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        create_slots(self._optimizer, var_list)

    def variables(self) -> list[tf.Variable]:
        return [*self._optimizer.variables(), *map(self._averages.average, self._trained.values())]

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> tf.train.Saver:
        """A Saver that writes the averages under the weights' names, and the weights under the averages'."""
        if not self._trained:
            raise RuntimeError("There are no averages yet. Call minimize or apply_gradients before swapping_saver.")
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
            raise InputError(f"var_list needs both a variable and its average, but lacks {missing[0]}. Add it.")
        return GraphSaver(swapped, **kwargs)


class WeightAverages:
    """An average of each of `variables`. They start from the weights of the first update, so also after a restore."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self.pairs = [(variable, _average_of(variable)) for variable in variables]
        self.started = state_variable("averages/started", np.array(False))

    def start_if_new(self) -> list[Any]:
        return [average.assign(tf.where_v2(self.started, average, variable)) for variable, average in self.pairs]

    def update(self, decay: float) -> list[Any]:
        moves = [average.assign_sub((1 - decay) * (average - variable)) for variable, average in self.pairs]
        return [*moves, self.started.assign(True)]


@contextmanager
def swapped(session: tf.Session, all_averages: Sequence[WeightAverages]) -> Iterator[None]:
    """Within the block, weights and their averages have changed places."""
    pairs = _started_pairs(session, all_averages)
    variables, partners = [item for pair in pairs for item in pair], [item for pair in pairs for item in pair[::-1]]
    with preserved(session, variables):
        assign_values(session, zip(variables, read_values(session, partners), strict=True))
        yield


def adopt_averages(session: tf.Session, all_averages: Sequence[WeightAverages]) -> None:
    """Set the weights to their averages, for good."""
    pairs = _started_pairs(session, all_averages)
    values = read_values(session, [average for _, average in pairs])
    assign_values(session, zip([variable for variable, _ in pairs], values, strict=True))


def _started_pairs(session: tf.Session, all_averages: Sequence[WeightAverages]) -> list[tuple[Any, Any]]:
    return list(
        {id(pair[0]): pair for item in all_averages if session.run(item.started) for pair in item.pairs}.values()
    )


def _average_of(variable: tf.Variable) -> tf.Variable:
    def make() -> tf.Variable:
        with tf.name_scope(f"{variable.op.name}/"):
            zeros = tf.zeros(variable.shape, variable.dtype.base_dtype)
            return tf.Variable(zeros, trainable=False, name="ExponentialMovingAverage", use_resource=True)

    return cached_in_graph(variable.graph, ("average", variable.name), make)


class WeightedMovingAverage:
    """A weighted sum, `raw_value`, and the sum of its weights, `weight`. Both are variables that a Model saves."""

    def __init__(self, raw_value: tf.Variable, weight: tf.Variable) -> None:
        self.raw_value, self.weight = raw_value, weight

    @classmethod
    def zero(cls, shape: Sequence[int], dtype: tf.DType = tf.float32, name: str = "average") -> Self:
        kind = tf.as_dtype(dtype).as_numpy_dtype
        return cls(
            state_variable(f"{name}/sum", np.zeros(shape, kind)), state_variable(f"{name}/weight", np.zeros((), kind))
        )

    @property
    def value(self) -> tf.Tensor:
        """The sum over the weight; zero before the first update."""
        return tf.div_no_nan(self.raw_value, self.weight)

    def update(self, value: Any, old_weight_multiplier: Any, new_weight: Any) -> tf.Operation:
        value, old, new = (tf.cast(item, self.weight.dtype) for item in (value, old_weight_multiplier, new_weight))
        return tf.group(
            self.raw_value.assign(old * self.raw_value + new * value), self.weight.assign(old * self.weight + new)
        )

    def sync(self, *others: "WeightedMovingAverage") -> tf.Operation:
        """Set this average and those of the other replicas to their mean."""
        parts = [[item.raw_value, item.weight] for item in (self, *others)]
        means = replicas.mean([[tf.identity(variable) for variable in part] for part in parts])
        return tf.group(tf.nest.map_structure(lambda variable, mean: variable.assign(mean), parts, means))

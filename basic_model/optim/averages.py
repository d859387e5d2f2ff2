"""Moving averages, of weights and of statistics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import state_variable
from basic_model.graph.scopes import cached_in_graph
from basic_model.graph.variables import assign_values, preserved, read_values
from basic_model.optim import replicas
from basic_model.optim.stages import Stage

# The key under which a Module owns its `WeightAverages`.
AVERAGES = ("basic_model", "averages")


class WeightAverages(Stage):
    """An exponential moving average of each trained variable.

    The averages start from the weights as they are at the first update, which may be restored ones.
    """

    def __init__(self, variables: Sequence[tf.Variable], decay: float) -> None:
        self._decay = decay
        self.pairs = [(variable, _average_of(variable)) for variable in variables]
        self.started = state_variable("averages/started", np.array(False))

    def before_update(self) -> list[Any]:
        return [average.assign(tf.where_v2(self.started, average, variable)) for variable, average in self.pairs]

    def after_update(self) -> list[Any]:
        moves = [average.assign_sub((1 - self._decay) * (average - variable)) for variable, average in self.pairs]
        return [*moves, self.started.assign(True)]


@contextmanager
def swapped(session: tf.Session, all_averages: Sequence[WeightAverages]) -> Iterator[None]:
    """Within the block, weights and their averages have changed places."""
    pairs = _started_pairs(session, all_averages)
    weights = [variable for variable, _ in pairs]
    averages = [average for _, average in pairs]
    with preserved(session, weights + averages):
        assign_values(session, zip(weights + averages, read_values(session, averages + weights), strict=True))
        yield


def adopt_averages(session: tf.Session, all_averages: Sequence[WeightAverages]) -> None:
    """Set the weights to their averages, for good."""
    pairs = _started_pairs(session, all_averages)
    values = read_values(session, [average for _, average in pairs])
    assign_values(session, zip([variable for variable, _ in pairs], values, strict=True))


def _started_pairs(session: tf.Session, all_averages: Sequence[WeightAverages]) -> list[tuple[Any, Any]]:
    """Each variable whose average has started, with that average. One that two optimizers train is there once."""
    pairs = {}
    for averages in all_averages:
        if session.run(averages.started):
            pairs.update({id(variable): (variable, average) for variable, average in averages.pairs})
    return list(pairs.values())


def _average_of(variable: tf.Variable) -> tf.Variable:
    def make() -> tf.Variable:
        with tf.name_scope(f"{variable.op.name}/"):
            zeros = tf.zeros(variable.shape, variable.dtype.base_dtype)
            return tf.Variable(zeros, trainable=False, name="ExponentialMovingAverage", use_resource=True)

    return cached_in_graph(variable.graph, ("average", variable.name), make)


def _as_floats(value: Any) -> tf.Tensor:
    if tf.is_tensor(value):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return tf.constant(value)
    return tf.constant(value, tf.float32)


class WeightedMovingAverage:
    """A moving average that is kept as a weighted sum and the sum of its weights, so its start doesn't bias it.

    Make one with `zero`, whose two parts are variables that a Model saves. `update` and `sync` need variables.

    Args:
        raw_value: The weighted sum, of any shape.
        weight: The sum of the weights, a scalar. The order `(weight, array)` is taken too, where the shapes tell
            it. Two scalars by position are always `(raw_value, weight)`.
        array: Another name for `raw_value`. With it, a value by position is the weight.

    Attributes:
        raw_value: The weighted sum, as a tensor or variable.
        weight: The sum of the weights, likewise.

    Raises:
        TypeError: The sum or the weight is missing.
    """

    def __init__(self, raw_value: Any = None, weight: Any = None, *, array: Any = None) -> None:
        if array is not None:
            if weight is None:
                weight = raw_value
            raw_value = array
        if raw_value is None or weight is None:
            raise TypeError("WeightedMovingAverage needs a weighted sum and a weight. An empty one comes from zero().")
        self.raw_value, self.weight = _as_floats(raw_value), _as_floats(weight)
        if self.raw_value.shape.rank == 0 and self.weight.shape.rank:
            self.raw_value, self.weight = self.weight, self.raw_value

    @property
    def array(self) -> Any:
        """Another name for `raw_value`."""
        return self.raw_value

    @classmethod
    def zero(cls, shape: Sequence[int], dtype: tf.DType = tf.float32, name: str = "average") -> Self:
        """Make an empty average, whose sum and weight are variables that start at zero.

        Args:
            shape: The shape of the values to average.
            dtype: Their float type.
            name: The variables are `<name>/sum` and `<name>/weight`, in the current variable scope.

        Returns:
            The average.
        """
        kind = tf.as_dtype(dtype).as_numpy_dtype
        return cls(
            state_variable(f"{name}/sum", np.zeros(shape, kind)), state_variable(f"{name}/weight", np.zeros((), kind))
        )

    @property
    def value(self) -> tf.Tensor:
        """The average, `raw_value / weight`; zero before the first update."""
        return tf.div_no_nan(self.raw_value, tf.cast(self.weight, self.raw_value.dtype.base_dtype))

    def update(self, value: Any, old_weight_multiplier: Any, new_weight: Any) -> tf.Operation:
        """Add a value. With `decay` and `1 - decay` as the weights, this is a debiased exponential moving average.

        Args:
            value: The new value, of the shape of `raw_value`.
            old_weight_multiplier: The scalar by which the sum and the weight so far are multiplied.
            new_weight: The weight of `value`, a scalar.

        Returns:
            The op that updates both variables.
        """
        value, old, new = (tf.cast(item, self.weight.dtype) for item in (value, old_weight_multiplier, new_weight))
        return tf.group(
            self.raw_value.assign(old * self.raw_value + new * value), self.weight.assign(old * self.weight + new)
        )

    def sync(self, *others: "WeightedMovingAverage | str | None", pmap_axis_name: str | None = None) -> tf.Operation:
        """Set the sum and the weight, here and in the other replicas, to their means.

        Args:
            *others: The averages of the other replicas. An axis's name, or None, stands for no others.
            pmap_axis_name: Ignored.

        Returns:
            The op that assigns them, which does nothing if there are no others.
        """
        averages = [self, *(item for item in others if not isinstance(item, str | None))]
        if len(averages) == 1:
            return tf.no_op()
        parts = [[item.raw_value, item.weight] for item in averages]
        means = replicas.mean([[tf.identity(variable) for variable in part] for part in parts])
        return tf.group(tf.nest.map_structure(lambda variable, mean: variable.assign(mean), parts, means))

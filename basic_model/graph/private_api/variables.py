"""Changing a variable after it is made, and making the variables of optimizers and moving averages."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training import moving_averages


def assign_moving_average(
    variable: tf.Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> tf.Tensor:
    """Update an exponential moving average: move `variable` `1 - decay` of the way to `value`.

    Args:
        variable: Holds the average.
        value: The new value, of the same shape.
        decay: The weight of the old average, such as 0.99.
        zero_debias: Correct for the average's having started at 0, as Adam does (Kingma and Ba 2015). This makes two
            more variables, `biased` and `local_step`.
        name: The op's name.

    Returns:
        A tensor that makes the update when it is evaluated, and is the new average.
    """
    return moving_averages.assign_moving_average(variable, value, decay, zero_debias, name)


def create_slots(optimizer: tf.train.Optimizer, variables: Sequence[tf.Variable]) -> None:
    """Make the optimizer's state now. Made inside a `cond`, Adam's would get other names."""
    optimizer._create_slots(list(variables))


def set_constraint(variable: tf.Variable, constraint: Callable[[tf.Tensor], tf.Tensor] | None) -> None:
    """Set the function that optimizers apply after each update, as the constructor's `constraint` does."""
    variable._constraint = constraint


def mark_trainable(variable: tf.Variable, is_trainable: bool) -> None:
    variable._trainable = is_trainable


def replace_initializer(variable: tf.Variable, assignment: tf.Operation) -> None:
    """Make `assignment` the variable's initializer, and its second input the initial value."""
    variable._initializer_op = assignment
    variable._initial_value = assignment.inputs[1]

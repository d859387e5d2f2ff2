"""Recognising variables, and moving values in and out of them without adding ops for each call."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from basic_model.graph.scopes import cached_in_graph


def is_variable(value: object) -> bool:
    """Whether it is any kind of variable. `isinstance(value, tf.compat.v1.Variable)` misses resource variables."""
    return isinstance(value, tf2.Variable)


def assign_values(session: tf.Session, pairs: Iterable[tuple[tf.Variable, Any]]) -> None:
    """Set variables by feeding their initializers."""
    # The values are copied, as a variable would share its memory with the caller's array.
    values = {_assignment(variable): np.array(value, variable.dtype.as_numpy_dtype) for variable, value in pairs}
    if values:
        session.run(list(values), {assignment.inputs[1]: value for assignment, value in values.items()})


def _assignment(variable: tf.Variable) -> tf.Operation:
    """The op to feed. A variable of no fixed shape may have outgrown its initializer, so it gets one of its own."""
    if variable.shape.is_fully_defined():
        return variable.initializer

    def build() -> tf.Operation:
        value = tf.placeholder(variable.dtype.base_dtype)
        if variable.initializer.type == "Assign":
            # It is a reference variable of TensorFlow 1.x.
            return tf.assign(variable, value, validate_shape=False).op
        return variable.assign(value, read_value=False)

    return cached_in_graph(variable.graph, ("assignment", variable.name), build)


def as_array(value: Any) -> np.ndarray:
    """A value from TensorFlow as an array."""
    if isinstance(value, bytes):
        # NumPy's own type for bytes would drop the zeros at their end.
        return np.asarray(value, object)
    return np.asarray(value)


def read_values(session: tf.Session, variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    if not variables:
        return []
    return [as_array(value) for value in session.run(list(variables))]


@contextmanager
def preserved(session: tf.Session, variables: Sequence[tf.Variable]) -> Iterator[None]:
    """Put `variables` back as they were when the block ends."""
    values = read_values(session, variables)
    try:
        yield
    finally:
        assign_values(session, zip(variables, values, strict=True))

"""Telling variables, and moving values in and out of them without adding ops."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2


def is_variable(value: object) -> bool:
    """`isinstance(value, tf.compat.v1.Variable)` misses resource variables."""
    return isinstance(value, tf2.Variable)


def assign_values(session: tf.Session, pairs: Iterable[tuple[tf.Variable, Any]]) -> None:
    """Set variables by feeding their initializers."""
    # A variable would borrow the caller's array.
    feeds = {variable.initializer: np.array(value, variable.dtype.as_numpy_dtype) for variable, value in pairs}
    if feeds:
        session.run(list(feeds), {initializer.inputs[1]: value for initializer, value in feeds.items()})


def as_array(value: Any) -> np.ndarray:
    """A value from TensorFlow. NumPy's own type for bytes would drop the zeros at their end."""
    return np.asarray(value, object if isinstance(value, bytes) else None)


def read_values(session: tf.Session, variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    return [as_array(value) for value in session.run(list(variables))] if variables else []


@contextmanager
def preserved(session: tf.Session, variables: Sequence[tf.Variable]) -> Iterator[None]:
    """Put `variables` back as they were when the block ends."""
    values = read_values(session, variables)
    try:
        yield
    finally:
        assign_values(session, zip(variables, values, strict=True))

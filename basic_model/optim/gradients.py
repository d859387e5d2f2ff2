"""Small functions of gradients."""

from collections.abc import Iterable, Sequence

import tensorflow.compat.v1 as tf

from basic_model.graph.tensors import finite_histogram
from basic_model.optim.flat import flatten
from basic_model.support.errors import InputError

Pairs = Sequence[tuple[tf.Tensor, tf.Variable]]

_LARGEST_COPIED = 1024


def squares(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    """The squares of all the gradients' entries in one vector, as one sum compiles sooner than many.

    A large gradient isn't worth copying, so the vector has only the sum of its squares.
    """
    dtype = tf.float64 if any(gradient.dtype == tf.float64 for gradient in gradients) else tf.float32
    parts = [tf.cast(gradient, dtype) for gradient in gradients]
    return tf.square(flatten(part if _is_small(part) else tf.sqrt(2 * tf.nn.l2_loss(part)) for part in parts))


def squares_count(gradient: tf.Tensor) -> int:
    """How many entries of `squares` stand for this gradient."""
    return gradient.shape.num_elements() if _is_small(gradient) else 1


def _is_small(tensor: tf.Tensor) -> bool:
    """Whether copying it into a vector with others costs less than an op of its own."""
    size = tensor.shape.num_elements()
    return size is not None and size <= _LARGEST_COPIED


def squared_norm(pairs: Pairs) -> tf.Tensor:
    return tf.reduce_sum(squares([gradient for gradient, _ in pairs]))


def global_norm(pairs: Pairs) -> tf.Tensor:
    return tf.sqrt(squared_norm(pairs))


def scaled(pairs: Pairs, factor: tf.Tensor) -> Pairs:
    return [(gradient * tf.cast(factor, gradient.dtype), variable) for gradient, variable in pairs]


def with_gradients(pairs: Iterable[tuple[tf.Tensor, tf.Variable]]) -> Pairs:
    """The pairs that have a gradient, made dense: the norm of a sparse one counts a repeated row wrongly."""
    pairs = list(pairs)
    kept = [(_dense(gradient, variable), variable) for gradient, variable in pairs if gradient is not None]
    if not kept:
        names = ", ".join(variable.op.name for _, variable in pairs[:5])
        raise InputError(f"The loss has no gradient for any of tvars ({names}). Check that it depends on them.")
    return kept


def add_histograms(scope: str, pairs: Pairs) -> None:
    """A histogram summary `scope/<variable>` of each pair's finite values."""
    with tf.name_scope(scope):
        for values, variable in pairs:
            finite_histogram(variable.op.name, values)


def _dense(gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable) -> tf.Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        gradient = tf.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])
    gradient = tf.convert_to_tensor(gradient, variable.dtype.base_dtype)
    gradient.set_shape(variable.shape)
    return gradient

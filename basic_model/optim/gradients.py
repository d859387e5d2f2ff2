"""Small functions of gradients."""

from collections.abc import Iterable, Sequence

import tensorflow.compat.v1 as tf

from utility.errors import InputError
from utility.tf_utils.flat import flatten
from utility.tf_utils.tensors import finite_histogram

Pairs = Sequence[tuple[tf.Tensor, tf.Variable]]


def squares(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    """The square of every entry, in one vector. XLA compiles a sum over that much sooner than one for each tensor."""
    dtype = tf.float64 if any(gradient.dtype == tf.float64 for gradient in gradients) else tf.float32
    return tf.square(flatten(tf.cast(gradient, dtype) for gradient in gradients))


def global_norm(pairs: Pairs) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(squares([gradient for gradient, _ in pairs])))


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
        return tf.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])
    return tf.convert_to_tensor(gradient, variable.dtype.base_dtype)

"""The functions of `tf.keras.backend` that gave other results on 1.15."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.compat.keras.inside.replacing import replace
from basic_model.compat.lookalike import load

_K = load("tf_keras.src.backend")
_clear_session, _ctc_decode, _switch = _K.clear_session, _K.ctc_decode, _K.switch
_SEEDS = 10_000_000


def restore() -> None:
    for function in batch_dot, clear_session, ctc_decode, softmax, switch:
        replace(getattr(_K, function.__name__), function)
    _K.RandomGenerator.make_legacy_seed = _seed_from_numpy


def batch_dot(x: tf.Tensor, y: tf.Tensor, axes: int | Sequence[int] | None = None) -> tf.Tensor:
    """A product of matrices in the last two axes. All the axes before them are the batch, and not only the first."""
    x_rank, y_rank = len(x.shape), len(y.shape)
    if axes is None:
        axes = x_rank - 1, y_rank - 2
    x_axis, y_axis = (axes, axes) if isinstance(axes, int) else axes
    rank = max(x_rank, y_rank)
    if rank == 2 == min(x_rank, y_rank):
        if x_axis != y_axis:
            x = tf.transpose(x)
        return tf.reduce_sum(x * y, y_axis)[:, None]

    x, y = _with_rank(x, rank), _with_rank(y, rank)
    product = tf.matmul(x, y, adjoint_a=x_axis != rank - 1, adjoint_b=y_axis == rank - 1)
    if x_rank != y_rank:
        first_added = x_rank + y_rank - 3 if x_rank > y_rank else x_rank - 1
        product = tf.squeeze(product, list(range(first_added, first_added + abs(x_rank - y_rank))))
    return product[:, None] if len(product.shape) == 1 else product


def _with_rank(x: tf.Tensor, rank: int) -> tf.Tensor:
    for _ in range(rank - len(x.shape)):
        x = tf.expand_dims(x, -1)
    return x


def clear_session() -> None:
    """Forget the graph and the session. The session stays open, as the program may hold it."""
    _K._SESSION.session = None
    _clear_session()


def ctc_decode(
    y_pred: tf.Tensor, input_length: tf.Tensor, *args: Any, **kwargs: Any
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """The best paths and their log probabilities. A path is padded to the longest, and not to the input's length."""
    paths, log_probabilities = _ctc_decode(y_pred, input_length, *args, **kwargs)
    return [path[:, : tf.reduce_max(tf.count_nonzero(path >= 0, 1))] for path in paths], log_probabilities


def softmax(x: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """The softmax along an axis. Unlike tf-keras's, it takes a vector too."""
    return tf.nn.softmax(x, axis)


def switch(condition: Any, then_expression: Any, else_expression: Any) -> tf.Tensor:
    """Choose between two tensors. A vector of conditions chooses rows, where in tf-keras it chooses columns."""
    if len(tf.convert_to_tensor(condition).shape) != 1:
        return _switch(condition, then_expression, else_expression)
    branches = [branch() if callable(branch) else branch for branch in (then_expression, else_expression)]
    return tf.where(tf.cast(condition, tf.bool), *branches)


def _seed_from_numpy(generator: Any) -> int:
    """The seed of a noise layer or of a recurrent layer's dropout, which `np.random.seed` fixes."""
    return np.random.randint(_SEEDS) if generator._seed is None else generator._seed

"""Gives 1.15's numbers to the ops that TensorFlow still has, but computes differently today."""

import functools
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load
from basic_model.graph.global_seed import OWN_SEED

_LEAST_FUSED_EPSILON = 1.001e-5


@functools.cache
def restore() -> None:
    _seed_ops_by_their_position()
    _keep_the_least_epsilon_of_fused_batch_norm()
    _give_xlogy_no_gradient_at_0()
    _derive_reductions_over_numpy_axes()
    _give_the_padding_of_ctc_a_gradient()


def _seed_ops_by_their_position() -> None:
    """Seed an op that has no seed of its own by the number of ops before it. Today only random ops are counted."""
    module = load("tensorflow.python.framework.random_seed")
    get_seed = module.get_seed

    @functools.wraps(get_seed)
    def old(op_seed: int | None) -> Any:
        graph = tf.get_default_graph()
        # A Model's own `seed` gives the same weights in every process, whether or not that has 1.x behaviour.
        follows_the_graph = graph.seed is not None and not graph.get_collection(OWN_SEED)
        if op_seed is None and follows_the_graph and not tf.executing_eagerly():
            op_seed = graph.version
        return get_seed(op_seed)

    module.get_seed = old


def _keep_the_least_epsilon_of_fused_batch_norm() -> None:
    """Raise a smaller `epsilon` to the least that 1.15 used."""
    module = load("tensorflow.python.ops.gen_nn_ops")
    normalize = module.fused_batch_norm_v3

    @functools.wraps(normalize)
    def old(*args: Any, **kwargs: Any) -> Any:
        if "epsilon" in kwargs:
            kwargs["epsilon"] = max(kwargs["epsilon"], _LEAST_FUSED_EPSILON)
        return normalize(*args, **kwargs)

    module.fused_batch_norm_v3 = old


def _give_xlogy_no_gradient_at_0() -> None:
    """Make the gradient of `xlogy(x, y)` by `x` 0 where `x` is 0.

    Today it is log(y). That is infinite for a Beta policy with a concentration of 1 and an action at its bound.
    """
    entry = load("tensorflow.python.framework.ops:_gradient_registry._registry")["Xlogy"]
    gradients = entry["type"]

    def old(op: tf.Operation, gradient: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        by_x, by_y = gradients(op, gradient)
        return tf.where_v2(tf.equal(op.inputs[0], 0), tf.zeros_like(by_x), by_x), by_y

    entry["type"] = old


def _derive_reductions_over_numpy_axes() -> None:
    """Let a reduction over int64 axes have a gradient where the batch size is unknown. Today that raises."""
    module = load("tensorflow.python.ops.math_ops")
    reduced_shape = module.reduced_shape

    @functools.wraps(reduced_shape)
    def old(input_shape: Any, axes: Any) -> Any:
        if tf.is_tensor(axes) and axes.dtype == tf.int64:
            axes = tf.cast(axes, tf.int32)
        return reduced_shape(input_shape, axes)

    module.reduced_shape = old


def _give_the_padding_of_ctc_a_gradient() -> None:
    """With dense labels, give the steps past a sequence's end their probabilities as their gradient. Today it is 0."""
    module = load("tensorflow.python.ops.ctc_ops")
    loss_and_gradient = module.ctc_loss_and_grad

    @functools.wraps(loss_and_gradient)
    def old(logits: tf.Tensor, labels: Any, label_length: Any, logit_length: Any, unique: Any = None) -> Any:
        loss, gradient = loss_and_gradient(logits, labels, label_length, logit_length, unique)
        is_within = tf.transpose(tf.sequence_mask(logit_length, tf.shape(logits)[0]))
        return loss, tf.where_v2(is_within[..., None], gradient, tf.nn.softmax(logits))

    module.ctc_loss_and_grad = old

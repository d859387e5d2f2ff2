"""The ops that TensorFlow still has, but that gave other numbers in 1.15."""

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


def _seed_ops_by_their_position() -> None:
    """An op without a seed of its own took the number of ops before it. Today it takes the number of random ops."""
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
    module = load("tensorflow.python.ops.gen_nn_ops")
    normalize = module.fused_batch_norm_v3

    @functools.wraps(normalize)
    def old(*args: Any, **kwargs: Any) -> Any:
        if "epsilon" in kwargs:
            kwargs["epsilon"] = max(kwargs["epsilon"], _LEAST_FUSED_EPSILON)
        return normalize(*args, **kwargs)

    module.fused_batch_norm_v3 = old

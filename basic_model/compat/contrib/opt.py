"""The optimizers of `contrib.opt`, with their arithmetic and variable names."""

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.optim.adam_variants import AdaMaxOptimizer, LazyAdamOptimizer, NadamOptimizer
from basic_model.optim.tf_averages import MovingAverageOptimizer

__all__ = [
    "AdaMaxOptimizer",
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "LazyAdamOptimizer",
    "MomentumWOptimizer",
    "MovingAverageOptimizer",
    "NadamOptimizer",
    "extend_with_decoupled_weight_decay",
]


class DecoupledWeightDecayExtension(tf.train.Optimizer):
    """Shrinks the weights before each update (Loshchilov and Hutter 2019), whatever the learning rate.

    A sparse gradient shrinks only its own rows.
    """

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decayed: Iterable[tf.Variable] | None = None

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> tf.Operation:
        self._decayed = decay_var_list
        return super().minimize(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None, decay_var_list: Any = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        # `minimize` can't pass its list through TensorFlow's own, so it leaves it here for one use.
        chosen = decay_var_list or self._decayed or [variable for _, variable in pairs]
        self._decayed = None
        names = {variable.name for variable in chosen}
        decay = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        updated = [(gradient, variable) for gradient, variable in pairs if gradient is not None]
        # Every gradient is of the weights as they were before they shrank.
        with tf.control_dependencies([getattr(gradient, "values", gradient) for gradient, _ in updated]):
            shrinks = [_shrink(gradient, variable, decay) for gradient, variable in updated if variable.name in names]
        with tf.control_dependencies(shrinks):
            return super().apply_gradients(pairs, global_step, name)


def _shrink(gradient: Any, variable: tf.Variable, decay: Any) -> tf.Tensor:
    decay = tf.cast(decay, variable.dtype.base_dtype)
    if isinstance(gradient, tf.IndexedSlices):
        rows = tf.unique(gradient.indices).y
        return tf.scatter_sub(variable, rows, decay * tf.gather(variable, rows))
    return variable.assign_sub(decay * variable)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of an optimizer that takes `weight_decay` as its first argument."""
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    def __init__(self, weight_decay: Any, *args: Any, name: str = "AdamW", **kwargs: Any) -> None:
        super().__init__(weight_decay, *args, name=name, **kwargs)


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    def __init__(self, weight_decay: Any, *args: Any, name: str = "MomentumW", **kwargs: Any) -> None:
        super().__init__(weight_decay, *args, name=name, **kwargs)

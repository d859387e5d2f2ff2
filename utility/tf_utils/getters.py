"""`tf.get_variable` through the custom getters."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.getters import Getter, chained, float32_variable_storage_getter, splitting_getter


def get_variable(*args: Any, weight_norm: bool = False, custom_getter: Getter | None = None, **kwargs: Any) -> Any:
    """`tf.get_variable` with float32 storage for half-precision variables, and optionally weight normalisation.

    Args:
        *args: Those of `tf.get_variable`. A bool after `trainable`, as the last of them, is `weight_norm`.
        weight_norm: Store it as `<name>_g` and `<name>_v`, as `weight_norm_getter` stores a kernel.
        custom_getter: One more custom getter, which wraps those two.
        **kwargs: Those of `tf.get_variable`.

    Returns:
        The variable; or a tensor computed from what is stored, if it is cast or weight-normalised.
    """
    if len(args) == 7 and isinstance(args[6], bool):  # TensorFlow has `collections` there
        weight_norm, args = args[6], args[:6]
    getters = [custom_getter, float32_variable_storage_getter, splitting_getter(".*") if weight_norm else None]
    scope = tf.get_variable_scope()
    with tf.variable_scope(scope, custom_getter=chained(*getters), auxiliary_name_scope=False):
        return tf.get_variable(*args, **kwargs)

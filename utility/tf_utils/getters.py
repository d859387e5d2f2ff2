"""`tf.get_variable` through the custom getters."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.getters import Getter, chained, float32_variable_storage_getter, splitting_getter


def get_variable(*args: Any, weight_norm: bool = False, custom_getter: Getter | None = None, **kwargs: Any) -> Any:
    """`tf.get_variable` with float32 storage. With `weight_norm`, it is `<name>_g` × the unit columns of `<name>_v`.

    By position, `weight_norm` comes after `trainable`.
    """
    if len(args) == 7 and isinstance(args[6], bool):  # TensorFlow has `collections` there
        weight_norm, args = args[6], args[:6]
    getters = [custom_getter, float32_variable_storage_getter, splitting_getter(".*") if weight_norm else None]
    scope = tf.get_variable_scope()
    with tf.variable_scope(scope, custom_getter=chained(*getters), auxiliary_name_scope=False):
        return tf.get_variable(*args, **kwargs)

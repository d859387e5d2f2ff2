"""`tf.get_variable` through the custom getters."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.getters import Getter, chained, float32_variable_storage_getter, weight_norm_getter


def get_variable(*args: Any, weight_norm: bool = False, custom_getter: Getter | None = None, **kwargs: Any) -> Any:
    """`tf.get_variable` with float32 storage, and with weight norm if asked."""
    getters = [custom_getter, float32_variable_storage_getter, weight_norm_getter if weight_norm else None]
    scope = tf.get_variable_scope()
    with tf.variable_scope(scope, custom_getter=chained(*getters), auxiliary_name_scope=False):
        return tf.get_variable(*args, **kwargs)

"""Refusing variables that can't fit, before any is allocated."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.graph.devices import gpu_in_use
from basic_model.support.errors import InputError
from basic_model.support.machine import too_large


def refuse_oversized(variables: Sequence[tf.Variable], config: tf.ConfigProto) -> None:
    """Raise InputError if the variables are on the CPU, and are larger than the computer's memory."""
    if gpu_in_use(config, [variable.device for variable in variables]):
        return
    sizes = [(variable.shape.num_elements() or 0) * variable.dtype.base_dtype.size for variable in variables]
    if problem := too_large("The variables", sum(sizes)):
        largest = variables[sizes.index(max(sizes))]
        raise InputError(f"{problem} The largest is {largest.op.name}, of shape {largest.shape}. Make it smaller.")

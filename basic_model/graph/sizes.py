"""Refusing variables that can't fit, before any is allocated."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.graph.devices import get_available_gpus
from basic_model.support.errors import InputError
from basic_model.support.machine import too_large


def refuse_oversized(variables: Sequence[tf.Variable]) -> None:
    sizes = [(variable.shape.num_elements() or 0) * variable.dtype.base_dtype.size for variable in variables]
    if not get_available_gpus() and (problem := too_large("The variables", sum(sizes))):
        largest = variables[sizes.index(max(sizes))]
        raise InputError(f"{problem} The largest is {largest.op.name}, of shape {largest.shape}. Make it smaller.")

"""Variables and gradients as one vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Function
from basic_model.graph.tensors import numel


def flatten(tensors: Iterable[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)


def unflatten(vector: tf.Tensor, like: list[tf.Variable]) -> list[tf.Tensor]:
    parts = tf.split(vector, [numel(variable) for variable in like])
    return [tf.reshape(part, variable.shape) for part, variable in zip(parts, like, strict=True)]


def flatgrad(loss: tf.Tensor, var_list: Iterable[tf.Variable], clip_norm: float | None = None) -> tf.Tensor:
    """The gradient as one vector, with zeros for an unused variable. `clip_norm` clips each tensor by itself."""
    variables = list(var_list)
    gradients = [
        tf.zeros(variable.shape, variable.dtype.base_dtype) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, variable in zip(tf.gradients(loss, variables), variables, strict=True)
    ]
    return flatten(gradient if clip_norm is None else tf.clip_by_norm(gradient, clip_norm) for gradient in gradients)


class GetFlat:
    """Call it for the variables' values as one vector."""

    def __init__(self, var_list: Iterable[tf.Variable], sess: tf.Session | None = None) -> None:
        variables = list(var_list)
        with variables[0].graph.as_default():
            self.operation = flatten(variables)
        self._get = Function([], self.operation, session=sess)

    def __call__(self) -> np.ndarray:
        return self._get()


class SetFromFlat:
    """Call it with one vector to set the variables."""

    def __init__(
        self, var_list: Iterable[tf.Variable], dtype: tf.DType = tf.float32, sess: tf.Session | None = None
    ) -> None:
        variables = list(var_list)
        with variables[0].graph.as_default():
            self.theta = tf.placeholder(dtype, [sum(map(numel, variables))], "theta")
            pairs = zip(variables, unflatten(self.theta, variables), strict=True)
            self.operation = tf.group([item.assign(tf.cast(value, item.dtype.base_dtype)) for item, value in pairs])
        self._set = Function([self.theta], [], [self.operation], session=sess)

    def __call__(self, theta: Any) -> None:
        self._set(theta)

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
    """The gradient of a loss as one vector, laid out as `GetFlat` lays out the variables.

    Args:
        loss: A scalar. Of any other shape, it is summed.
        var_list: Variables of one dtype. One that the loss doesn't depend on gets zeros.
        clip_norm: If given, each variable's gradient is clipped to this L2 norm by itself, not by the global norm.

    Returns:
        A tensor of shape `[n]`, where n is the variables' total number of elements.
    """
    variables = list(var_list)
    gradients = []
    for gradient, variable in zip(tf.gradients(loss, variables), variables, strict=True):
        if gradient is None:
            gradient = tf.zeros(variable.shape, variable.dtype.base_dtype)
        gradients.append(tf.convert_to_tensor(gradient))
    if clip_norm is not None:
        gradients = [tf.clip_by_norm(gradient, clip_norm) for gradient in gradients]
    return flatten(gradients)


class GetFlat:
    """A callable that reads variables as one vector, as line searches and evolution strategies need.

    Args:
        var_list: One or more variables of one dtype. Each is flattened in row-major order, and they are concatenated.
        sess: The session to read from. By default, the default session at each call.

    Attributes:
        operation: The vector, as a tensor of shape `[n]`, where n is the variables' total number of elements.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from utility.tf_utils import GetFlat, SetFromFlat
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     variables = [tf.Variable([[1.0, 2.0]]), tf.Variable(3.0)]
        ...     get_flat, set_from_flat = GetFlat(variables), SetFromFlat(variables)
        ...     sess.run(tf.global_variables_initializer())
        ...     set_from_flat(2 * get_flat())
        ...     get_flat().tolist()
        [2.0, 4.0, 6.0]
    """

    def __init__(self, var_list: Iterable[tf.Variable], sess: tf.Session | None = None) -> None:
        variables = list(var_list)
        with variables[0].graph.as_default():
            self.operation = flatten(variables)
        self._get = Function([], self.operation, session=sess)

    def __call__(self) -> np.ndarray:
        """Read the variables.

        Returns:
            A new array of shape `[n]`.

        Raises:
            InputError: There is no `sess` and no default session.
        """
        return self._get()


class SetFromFlat:
    """A callable that sets variables from one vector. It is the inverse of `GetFlat`.

    Args:
        var_list: One or more variables, in the order of their values in the vector.
        dtype: The vector's type. Each part is cast to its variable's dtype.
        sess: The session to write to. By default, the default session at each call.

    Attributes:
        theta: The vector's placeholder, of shape `[n]`, where n is the variables' total number of elements.
        operation: The op that assigns `theta` to the variables.

    Raises:
        InputError: A variable's shape isn't fully known.
    """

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
        """Set the variables.

        Args:
            theta: Their new values, of shape `[n]`.

        Raises:
            InputError: `theta` has another shape, or there is no `sess` and no default session.
        """
        self._set(theta)

"""NumPy's method names on tensors, for programs that ask for them."""

from collections.abc import Callable
from typing import Any

import tensorflow
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2


def enable_tensor_methods() -> None:
    """Add NumPy's method names to all tensors and variables of this process, and `tf.tensor(value)` to TensorFlow.

    The methods are `mean`, `std`, `var`, `sum`, `min`, `max`, `any`, `all`, `logsumexp`, `abs`, `transpose`, `reshape`
    and `astype`. They take the arguments of TensorFlow's functions, and `reshape` and `transpose` also take separate
    numbers, as in `x.reshape(2, 3)`. Nothing turns them off again.
    """
    methods = {
        **{name: getattr(tf2.math, f"reduce_{name}") for name in ("mean", "std", "sum", "any", "all", "min", "max")},
        "var": tf2.math.reduce_variance,
        "logsumexp": tf2.math.reduce_logsumexp,
        "abs": tf2.abs,
        "transpose": _taking_sizes(tf2.transpose),
        "reshape": _taking_sizes(tf2.reshape),
        "astype": tf2.cast,
    }
    for cls in tf2.Tensor, tf2.Variable:
        for name, method in methods.items():
            setattr(cls, name, method)
    tensorflow.tensor = tf.tensor = tf2.tensor = tf2.convert_to_tensor


def _taking_sizes(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Make a method that takes its sizes as a list or one by one: `x.reshape([2, 3])` or `x.reshape(2, 3)`."""

    def method(x: tf.Tensor, *sizes: Any, **options: Any) -> tf.Tensor:
        is_spread = len(sizes) > 1 or (len(sizes) == 1 and isinstance(sizes[0], int))
        return function(x, *([sizes] if is_spread else sizes), **options)

    return method

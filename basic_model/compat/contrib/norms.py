"""Contrib's normalisation layers."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.collecting import finished, model_variable
from basic_model.compat.lookalike import lacking
from basic_model.graph.norms import mark_as_layer_norm, normalize_batch, normalize_over
from basic_model.support.errors import InputError

__all__ = ["batch_norm", "instance_norm", "layer_norm"]

_FIRST_VALUES = {"beta": 0.0, "gamma": 1.0, "moving_mean": 0.0, "moving_variance": 1.0}
_SMALLEST_FUSED_EPSILON = 1.001e-5


def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> tf.Tensor:
    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        wanted = {"beta": center, "gamma": scale}
        made = _variables(x, x.shape[begin_params_axis:], wanted, variables_collections, trainable)
        mark_as_layer_norm(*made.values())
        axes, epsilon = range(x.shape.rank)[begin_norm_axis:], 1e-3 if x.dtype == tf.float16 else 1e-12
        y = normalize_over(x, axes, made.get("beta", 0), made.get("gamma", 1), epsilon)
        return finished(y, activation_fn, outputs_collections)


def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> tf.Tensor:
    with tf.variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse):
        x, wanted = _channels_last(inputs, data_format), {"beta": center, "gamma": scale}
        made = _variables(x, x.shape[-1:], wanted, variables_collections, trainable, param_initializers)
        y = normalize_over(x, range(1, x.shape.rank - 1), made.get("beta", 0), made.get("gamma", 1), epsilon)
        return finished(_in_format(y, data_format), activation_fn, outputs_collections)


@lacking("batch_weights", "zero_debias_moving_mean", "renorm", "renorm_clipping", "renorm_decay", "adjustment")
def batch_norm(
    inputs: Any,
    decay: float = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> tf.Tensor:
    """With `updates_collections=None`, computing the output moves the averages."""
    with tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse):
        x = _channels_last(inputs, data_format)
        was_fused = fused is not False and x.shape.rank in (2, 4)
        # 1.15 handed these cases to `tf.layers`, which makes `gamma` first and doesn't update a frozen layer.
        was_a_layer = updates_collections is tf.GraphKeys.UPDATE_OPS and not (was_fused and x.shape.rank == 2)
        wanted = {"gamma": scale, "beta": center} if was_a_layer else {"beta": center, "gamma": scale}
        options = param_initializers, param_regularizers
        made = _variables(x, x.shape[-1:], wanted, variables_collections, trainable, *options)
        wanted = {"moving_mean": True, "moving_variance": True}
        averages = _variables(x, x.shape[-1:], wanted, variables_collections, False, param_initializers)
        epsilon = max(epsilon, _SMALLEST_FUSED_EPSILON) if was_fused else epsilon
        y, updates = normalize_batch(
            x, made.get("beta"), made.get("gamma"), list(averages.values()), is_training, decay, epsilon, was_fused
        )
        if updates_collections is None:
            with tf.control_dependencies(updates):
                y = tf.identity(y)
        elif trainable or not was_a_layer:
            for update in updates:
                tf.add_to_collections(updates_collections, update)
        return finished(_in_format(y, data_format), activation_fn, outputs_collections)


def _variables(
    x: tf.Tensor,
    shape: tf.TensorShape,
    wanted: dict[str, bool],
    collections: Any,
    trainable: bool,
    initializers: Any = None,
    regularizers: Any = None,
) -> dict[str, tf.Variable]:
    def make(name: str) -> tf.Variable:
        initializer = (initializers or {}).get(name, tf.constant_initializer(_FIRST_VALUES[name]))
        return model_variable(name, shape, x.dtype, initializer, (regularizers or {}).get(name), collections, trainable)

    return {name: make(name) for name, is_wanted in wanted.items() if is_wanted}


def _channels_last(inputs: Any, data_format: str) -> tf.Tensor:
    if data_format not in ("NHWC", "NCHW"):
        raise InputError(f"data_format must be NHWC or NCHW, not {data_format!r}.")
    x = tf.convert_to_tensor(inputs)
    return x if data_format == "NHWC" else tf.transpose(x, [0, *range(2, x.shape.rank), 1])


def _in_format(y: tf.Tensor, data_format: str) -> tf.Tensor:
    return y if data_format == "NHWC" else tf.transpose(y, [0, y.shape.rank - 1, *range(1, y.shape.rank - 1)])

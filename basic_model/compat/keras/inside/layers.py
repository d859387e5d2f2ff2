"""The layers of 1.15's `tf.keras` that tf-keras has changed."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.keras.inside.replacing import replace
from basic_model.compat.lookalike import load

_K, _LAYERS = load("tf_keras.src.backend"), load("tf_keras.src.layers")
_LAYER = load("tf_keras.src.engine.base_layer_v1").Layer
_NORM = load("tf_keras.src.layers.normalization.batch_normalization").BatchNormalizationBase
_add_update, _call_lambda = _LAYER.add_update, _LAYERS.Lambda.call
_build_norm, _moments = _NORM.build, _NORM._moments
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def restore() -> None:
    replace(load("tf_keras.src.activations").selu, selu)
    replace(load("tf_keras.src.utils.generic_utils").to_snake_case, _default_name)
    load("tf_keras.src.engine.base_layer").Layer.apply = _apply
    _LAYER.add_update = _add_update_for_inputs
    _LAYERS.Dropout.call = _drop_out
    _LAYERS.Lambda.call = _call_owning_variables
    _LAYERS.Softmax.call = _softmax_without_mask
    _NORM.build = _build_fused_for_images_only
    _NORM._moments = _moments_without_mask


def selu(x: tf.Tensor) -> tf.Tensor:
    """The SELU activation. At exactly 0, as for an input of zeros, it has the slope of its left side."""
    return _SELU_SCALE * _K.elu(x, _SELU_ALPHA)


def _default_name(class_name: str) -> str:
    """A layer's name from its class's. A capital before a digit starts a word, so `ConvLSTM2D` is `conv_lst_m2d`."""
    name = re.sub(r"(.)([A-Z][a-z0-9]+)", r"\1_\2", class_name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return f"private{name}" if name.startswith("_") else name


def _apply(layer: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return layer(inputs, *args, **kwargs)


def _add_update_for_inputs(layer: Any, updates: Any, inputs: Any = None) -> None:
    """`Layer.add_update` with the argument `inputs`, which 1.15 ignored too."""
    _add_update(layer, updates)


def _drop_out(layer: Any, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
    """`Dropout.call`, in which every call uses the layer's own seed, or else the graph's."""
    if training is None:
        training = _K.learning_phase()
    return load("tf_keras.src.utils.control_flow_util").smart_cond(
        training,
        lambda: tf.nn.dropout(inputs, noise_shape=layer._get_noise_shape(inputs), seed=layer.seed, rate=layer.rate),
        lambda: tf.identity(inputs),
    )


def _call_owning_variables(layer: Any, inputs: Any, mask: Any = None, training: Any = None) -> Any:
    """`Lambda.call`. A variable that the function makes is one of the layer's weights, and later calls reuse it."""
    # Through `vars`, as Keras would track the variables in an attribute a second time.
    made = vars(layer).setdefault("_variables_by_name", {})

    def find_or_make(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        name = arguments["name"]
        if name not in made:
            made[name] = variable = make(**arguments)
            weights = layer._trainable_weights if variable.trainable else layer._non_trainable_weights
            weights.append(variable)
            _K.track_variable(variable)
        return made[name]

    with tf.variable_creator_scope(find_or_make):
        return _call_lambda(layer, inputs, mask, training)


def _softmax_without_mask(layer: Any, inputs: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(inputs, layer.axis)


def _build_fused_for_images_only(layer: Any, input_shape: Any) -> None:
    """Build batch norm, with the fused op only for inputs of rank 4.

    That op corrects the moving variance for the size of the batch, and today it would be used for rank 5 too.
    """
    if tf.TensorShape(input_shape).rank != 4:
        layer.fused = False
    _build_norm(layer, input_shape)


def _moments_without_mask(layer: Any, inputs: tf.Tensor, axes: list[int], keep_dims: bool, mask: Any = None) -> Any:
    return _moments(layer, inputs, axes, keep_dims)

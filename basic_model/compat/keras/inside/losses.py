"""The losses of 1.15's `tf.keras`: their signs, their names, and what they make of masks, shapes and logits."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.keras.inside.replacing import replace
from basic_model.compat.lookalike import load

_K, _LOSSES = load("tf_keras.src.backend"), load("tf_keras.src.losses")
_ACTIVATIONS, _UTILITIES = load("tf_keras.src.activations"), load("tf_keras.src.utils.losses_utils")
# A metric is reported, and a loss is stored, under the name of its function or its object.
_FUNCTION_NAMES = {"huber": "huber_loss", "kl_divergence": "kullback_leibler_divergence", "log_cosh": "logcosh"}


def restore() -> None:
    _K._get_logits = _logits
    replace(_K.categorical_crossentropy, categorical_crossentropy)
    replace(_ACTIVATIONS.softmax, softmax)
    replace(_LOSSES.cosine_similarity, cosine_proximity)
    for module in _LOSSES, load("tf_keras.src.metrics"):
        module.cosine_proximity = cosine_proximity
    for name, old_name in _FUNCTION_NAMES.items():
        getattr(_LOSSES, name).__name__ = old_name
    _LOSSES.LossFunctionWrapper.call = _call_as_given
    _UTILITIES.apply_valid_mask = _masked_weights


def _logits(output: tf.Tensor, from_logits: bool, op_type: str, _: str = "") -> tuple[tf.Tensor, bool]:
    """The logits behind `output` if it comes straight from an op of `op_type`, and whether the result is logits."""
    if not from_logits and tf.is_symbolic_tensor(output) and output.op.type == op_type:
        return output.op.inputs[0], True
    return output, from_logits


def categorical_crossentropy(
    target: tf.Tensor, output: tf.Tensor, from_logits: bool = False, axis: int = -1
) -> tf.Tensor:
    """The cross-entropy of `output`, with targets of any shape that broadcasts."""
    output, from_logits = _logits(tf.convert_to_tensor(output), from_logits, "Softmax")
    if from_logits:
        return tf.nn.softmax_cross_entropy_with_logits_v2(target, output, axis)
    probabilities = output / tf.reduce_sum(output, axis, keepdims=True)
    clipped = tf.clip_by_value(probabilities, _K.epsilon(), 1 - _K.epsilon())
    return -tf.reduce_sum(target * tf.log(clipped), axis)


def softmax(x: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """The softmax activation.

    On sequences it hides its logits, so that a cross-entropy has the true gradient for any targets.
    """
    x = tf.convert_to_tensor(x)
    if len(x.shape) < 2:
        raise ValueError(f"The softmax activation needs a batch of vectors, and got {x}. Use `tf.nn.softmax`.")
    return tf.nn.softmax(x) if len(x.shape) == 2 else tf.identity(tf.nn.softmax(x, axis))


def cosine_proximity(y_true: tf.Tensor, y_pred: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """The cosine of the angle between targets and predictions. tf-keras has its negative."""
    return tf.reduce_sum(tf.nn.l2_normalize(y_true, axis) * tf.nn.l2_normalize(y_pred, axis), axis)


def _call_as_given(loss: Any, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Call a loss's function on the tensors as they are. tf-keras first drops a last axis of 1 that only one has."""
    return loss.fn(y_true, y_pred, **loss._fn_kwargs)


def _masked_weights(losses: tf.Tensor, weights: tf.Tensor | None, mask: tf.Tensor | None, _: str) -> tf.Tensor | None:
    """The weights of the losses under a mask. A masked step counts in the mean as 0, where tf-keras leaves it out."""
    return _UTILITIES.apply_mask(losses, weights, mask)

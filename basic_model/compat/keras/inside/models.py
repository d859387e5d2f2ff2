"""The models of 1.15's `tf.keras`: the methods that they have lost, and how they list their weights."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

_MODEL = load("tf_keras.src.engine.training_v1").Model


def restore() -> None:
    sequential = load("tf_keras.src.engine.sequential").Sequential
    sequential.predict_proba, sequential.predict_classes = _predict_proba, _predict_classes
    _MODEL.count_params = _count_with_repeats
    _MODEL._dedup_weights = _with_repeats
    _MODEL._check_trainable_weights_consistency = _train_each_weight_once


def _predict_proba(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
    return model.predict(x, batch_size, verbose)


def _predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
    probabilities = model.predict(x, batch_size, verbose)
    return probabilities.argmax(-1) if probabilities.shape[-1] > 1 else (probabilities > 0.5).astype(np.int32)


def _with_repeats(model: Any, weights: list[tf.Variable]) -> list[tf.Variable]:
    """Keep repeated weights in a model's list, so a layer that is in two nested models is listed and stored twice."""
    return weights


def _count_with_repeats(model: Any) -> int:
    return sum(weight.shape.num_elements() for weight in model.weights)


def _train_each_weight_once(model: Any) -> None:
    """Drop repeats from the weights that are trained, in place of Keras's check, which would warn of them.

    Keras calls this before it asks the optimizer for updates.
    """
    weights = model._collected_trainable_weights
    weights[:] = {id(weight): weight for weight in weights}.values()

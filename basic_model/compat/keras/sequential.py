"""The methods that `Sequential` has lost, in `tf.keras` as well."""

from typing import Any

import numpy as np


def restore_predictions(sequential: Any) -> None:
    sequential.predict_proba, sequential.predict_classes = _predict_proba, _predict_classes


def _predict_proba(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
    return model.predict(x, batch_size, verbose)


def _predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
    probabilities = model.predict(x, batch_size, verbose)
    return probabilities.argmax(-1) if probabilities.shape[-1] > 1 else (probabilities > 0.5).astype(np.int32)

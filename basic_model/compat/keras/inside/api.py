"""`tf.keras` as TensorFlow 1.15 had it."""

import functools
import importlib
from typing import Any

from basic_model.compat.keras import lambdas, stored_names
from basic_model.compat.lookalike import Missing, load

_PARTS = ("backend", "callbacks", "layers", "losses", "metrics", "models", "optimizers", "preprocessing", "recurrent")
# What tf-keras has dropped. Programs often import these and never call them.
_MISSING = {
    "experimental": ("PeepholeLSTMCell", "export_saved_model", "load_from_saved_model"),
    "utils": ("HDF5Matrix", "convert_all_kernels_in_model", "multi_gpu_model"),
}


@functools.cache
def tf_keras_1() -> Any:
    """Undo tf-keras's changes since 1.15, and return the module that old programs get as `tf.keras`."""
    api = importlib.import_module("tf_keras.api._v1.keras")
    for part in _PARTS:
        load(f".keras.inside.{part}").restore()
    lambdas.check_stored_functions(load("tf_keras.src.utils.generic_utils"))
    saving = load("tf_keras.src.saving.legacy.hdf5_format")
    saving.load_weights_from_hdf5_group_by_name = stored_names.find_layers(saving.load_weights_from_hdf5_group_by_name)
    stored_names.find_variables()
    for module, names in _MISSING.items():
        for name in names:
            setattr(getattr(api, module), name, Missing.named(f"tf.keras.{module}.{name}"))
    schedules = load("tf_keras.src.optimizers.schedules.learning_rate_schedule")
    for name in "LinearCosineDecay", "NoisyLinearCosineDecay":
        setattr(api.experimental, name, getattr(schedules, name))
    return api

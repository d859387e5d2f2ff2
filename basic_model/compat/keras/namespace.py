"""The modules of `tensorflow.python.keras`, which programs imported as if they were public."""

import functools
from typing import Any

from basic_model.compat.lookalike import Later, load, lookalike, package

_NAME = "tensorflow.python.keras"
_API, _SOURCE = ".tf:keras", "tf_keras.src"
_LAYER_FILES = (
    "advanced_activations convolutional convolutional_recurrent core cudnn_recurrent embeddings local merge noise "
    "normalization pooling recurrent wrappers"
)
_UTILITY_FILES = "conv_utils data_utils generic_utils io_utils layer_utils losses_utils np_utils tf_utils vis_utils"
_ENGINE = {
    f"{_API}.layers": "Input InputLayer InputSpec Layer",
    _API: "Model Sequential Network=Model",
    f"{_API}.utils": "get_source_inputs",
    f"{_API}.models": "load_model model_from_config model_from_json save_model",
    f"{_SOURCE}.saving.legacy.hdf5_format": "*",
}
_LAYERS = {f"{_API}.layers": "*", f"{_SOURCE}.layers.merging.base_merge": "_Merge", f"{_SOURCE}.backend": "K="}


def _part(member: str, sources: dict[str, str], files: str = "", **members: Any) -> Later:
    return Later(lambda: package(f"{_NAME}.{member}", sources, files, **members))


def _modules(parent: str, files: str) -> dict[str, Any]:
    return {file: Later(functools.partial(load, f"{parent}.{file}")) for file in files.split()}


_MEMBERS = {
    "backend": _part("backend", {f"{_API}.backend": "*", f"{_SOURCE}.backend": "*"}),
    "engine": _part("engine", _ENGINE, "base_layer input_layer input_spec network saving sequential training"),
    "layers": _part("layers", _LAYERS, _LAYER_FILES),
    "models": _part("models", {f"{_API}.models": "*", f"{_API}.layers": "Input InputLayer Layer"}),
    "optimizer_v2": _part(
        "optimizer_v2",
        {f"{_API}.optimizers": "OptimizerV2=Optimizer *", f"{_API}.optimizers.schedules": "*"},
        "adadelta adagrad adam adamax ftrl gradient_descent learning_rate_schedule nadam optimizer_v2 rmsprop",
    ),
    # This module had the earlier optimizers, whose defaults differ from those of `tf.keras.optimizers`.
    "optimizers": _part("optimizers", {f"{_SOURCE}.optimizers.optimizer_v1": "*", f"{_API}.optimizers": "*"}),
    "saving": _part(
        "saving", _ENGINE, **_modules(f"{_SOURCE}.saving.legacy", "hdf5_format model_config save saving_utils")
    ),
    "utils": _part(
        "utils",
        {f"{_API}.utils": "*", f"{_SOURCE}.utils.generic_utils": "*"},
        **_modules(f"{_SOURCE}.utils", _UTILITY_FILES),
    ),
}
INSIDE_TENSORFLOW = lookalike(_NAME, _MEMBERS, load(_API))

"""The modules of Keras 2.2, which `tensorflow.python.keras` had too."""

import functools
from types import ModuleType
from typing import Any

from basic_model.compat.lookalike import Later, load, lookalike, package

VERSION = "2.2.4"
_API, _SOURCE = ".tf:keras", "tf_keras.src"
_LAYER_FILES = (
    "advanced_activations convolutional convolutional_recurrent core cudnn_recurrent embeddings local merge noise "
    "normalization pooling recurrent wrappers"
)
_UTILITY_FILES = "conv_utils data_utils generic_utils io_utils layer_utils np_utils tf_utils vis_utils"
_OF_THE_BACKEND = {f"{_SOURCE}.utils.conv_utils": "normalize_data_format"}
_ENGINE = {
    f"{_API}.layers": "Input InputLayer InputSpec Layer",
    _API: "Model Sequential Network=Model Container=Model",
    f"{_API}.utils": "get_source_inputs",
    f"{_API}.models": "load_model model_from_config model_from_json save_model",
    f"{_SOURCE}.saving.legacy.hdf5_format": "load_weights_from_hdf5_group load_weights_from_hdf5_group_by_name "
    "save_weights_to_hdf5_group",
}


def _layout(name: str, **others: Any) -> ModuleType:
    def part(member: str, sources: dict[str, str], files: str = "", **members: Any) -> Later:
        return Later(lambda: package(f"{name}.{member}", sources, files, **members))

    utilities: dict[str, Any] = {
        file: Later(functools.partial(load, f"{_SOURCE}.utils.{file}")) for file in _UTILITY_FILES.split()
    }
    layers = {
        f"{_API}.layers": "* Deconv2D=Conv2DTranspose Deconvolution2D=Conv2DTranspose",
        f"{_SOURCE}.layers.merging.base_merge": "_Merge",
        ".keras.namespace:BACKEND": "K=",
    }
    members = {
        "backend": BACKEND,
        "engine": part(
            "engine", _ENGINE, "base_layer input_layer input_spec network saving sequential topology training"
        ),
        "constraints": part(
            "constraints", {f"{_API}.constraints": "* maxnorm=MaxNorm nonneg=NonNeg unitnorm=UnitNorm"}
        ),
        "layers": part("layers", layers, _LAYER_FILES),
        "models": part("models", {f"{_API}.models": "*", f"{_API}.layers": "Input InputLayer Layer"}),
        "objectives": load(f"{_API}.losses"),
        "utils": part("utils", {f"{_API}.utils": "*", f"{_SOURCE}.utils.generic_utils": "*"}, **utilities),
    }
    return lookalike(name, members | others, load(_API))


BACKEND = package(
    "keras.backend",
    {".keras.backend": "*", f"{_API}.backend": "*", f"{_SOURCE}.backend": "*", ".tf": "tf=", **_OF_THE_BACKEND},
    "common tensorflow_backend",
)
INSIDE_TENSORFLOW = _layout("tensorflow.python.keras")


@functools.cache
def standalone_keras() -> ModuleType:
    """Layers and models take on its habits only once one of them is used, as `tf.keras` shares their classes."""

    def with_its_habits(member: str) -> Later:
        def make() -> Any:
            load(".keras.habits").adopt()
            return getattr(plain, member)

        return Later(make)

    load(".private_api").share_keras_session_between_threads()
    plain = _layout("keras", optimizers=Later(lambda: load(".keras.optimizers")))
    members = {name: with_its_habits(name) for name in ("Input", "Model", "Sequential", "engine", "layers", "models")}
    return lookalike("keras", {**members, "__version__": VERSION}, plain)

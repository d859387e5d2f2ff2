"""Lets Keras 2.2.4 load a whole model that `tf.keras` or a later Keras 2 stored."""

import functools
import sys
from typing import Any

# Arguments that layers have gained, each with the value that does what Keras 2.2.4 does. Any other value is an error.
_LATER_DEFAULTS = {
    "groups": 1,
    "implementation": 1,
    "keepdims": False,
    "optional": False,
    "ragged": False,
    "robust_masking": False,
    "seed": None,
    "sparse": False,
    "synchronized": False,
    "time_major": False,
    "zero_output_for_mask": False,
}
_LATER_CLASSES = {
    "Functional": "Model",
    "GlorotNormal": "glorot_normal",
    "GlorotUniform": "glorot_uniform",
    "HeNormal": "he_normal",
    "HeUniform": "he_uniform",
    "LecunNormal": "lecun_normal",
    "LecunUniform": "lecun_uniform",
    "L1": "L1L2",
    "L2": "L1L2",
}


def accept(keras: Any) -> None:
    _accept_layers(keras)
    _accept_nadams_schedule(keras)


def _accept_layers(keras: Any) -> None:
    deserialize = keras.layers.deserialize

    @functools.wraps(deserialize)
    def deserialize_any(config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
        own = {**keras.utils.get_custom_objects(), **(custom_objects or {})}
        if config["class_name"] in own:
            return deserialize(config, custom_objects)
        if config["class_name"] == "Lambda" and config["config"].get("module") in sys.modules:
            # A later Keras notes the module whose names the function uses.
            custom_objects = {**vars(sys.modules[config["config"]["module"]]), **own, "Lambda": keras.layers.Lambda}
        return deserialize(_earlier_layer(config), custom_objects)

    keras.layers.deserialize = deserialize_any


def _accept_nadams_schedule(keras: Any) -> None:
    """Let Nadam load the weights of a later Nadam, which has the product of its momenta as its second weight."""

    def set_weights(nadam: Any, weights: list[Any]) -> None:
        if len(weights) == len(nadam.weights) + 1:
            iterations, schedule, *moments = weights
            keras.backend.set_value(nadam.m_schedule, schedule)
            weights = [iterations, *moments]
        keras.optimizers.Optimizer.set_weights(nadam, weights)

    keras.optimizers.Nadam.set_weights = set_weights


def _earlier_layer(layer: dict[str, Any]) -> dict[str, Any]:
    """A layer's config as Keras 2.2.4 takes it."""
    name, arguments = layer["class_name"], layer["config"]
    if not isinstance(arguments, dict):
        return layer
    arguments = {key: value for key, value in arguments.items() if not _is_later_default(key, value)}
    for key, value in arguments.items():
        if key.endswith(("_initializer", "_regularizer")) and isinstance(value, dict):
            arguments[key] = _earlier_part(value)
    if name == "Lambda":
        arguments.pop("module", None)
        arguments.pop("output_shape_module", None)
    if name == "BatchNormalization" and isinstance(arguments["axis"], list) and len(arguments["axis"]) == 1:
        [arguments["axis"]] = arguments["axis"]
    return {**layer, "class_name": _LATER_CLASSES.get(name, name), "config": arguments}


def _is_later_default(key: str, value: Any) -> bool:
    return key in _LATER_DEFAULTS and value == _LATER_DEFAULTS[key]


def _earlier_part(part: dict[str, Any]) -> dict[str, Any]:
    """An initializer's or a regularizer's config as Keras 2.2.4 takes it."""
    name = part["class_name"]
    arguments = {key: value for key, value in part["config"].items() if key != "dtype"}
    # Keras 2.2.4's `normal` is the truncated one.
    if arguments.get("distribution") == "truncated_normal":
        arguments["distribution"] = "normal"
    return {"class_name": _LATER_CLASSES.get(name, name), "config": arguments}

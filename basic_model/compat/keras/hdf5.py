"""Lets Keras 2.2.4 read its files with h5py 3, which gives text in attributes where h5py 2 gave bytes."""

import os
from typing import Any

import numpy as np

from basic_model.compat.lookalike import load
from basic_model.storage.migrations import keras_models

# Pickled models that users have stored refer to this function by this module and name.
_loaded = keras_models.unpickle_model


class _Text(str):
    """Text that can be decoded as well, so that code for either h5py takes it."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self)


def read_text_as_h5py_2_did() -> None:
    attributes = load("h5py").AttributeManager
    read = attributes.__getitem__

    def read_as_before(manager: Any, name: str) -> Any:
        value = read(manager, name)
        if isinstance(value, str):
            return _Text(value)
        if _is_list_of_names(name, value):
            return np.array([item.encode() for item in value], dtype=bytes)
        return value

    attributes.__getitem__ = read_as_before


def take_paths(file_class: Any) -> None:
    """Let `save` and `load_model` take a `Path`, as they do in Keras 2.3."""
    initialize = file_class.__init__

    def initialize_with_path(file: Any, path: Any, mode: str = "a") -> None:
        initialize(file, os.fspath(path) if isinstance(path, os.PathLike) else path, mode)

    file_class.__init__ = initialize_with_path


def _is_list_of_names(name: str, value: Any) -> bool:
    # A long list is stored in numbered parts, and an empty one has the type of floats.
    is_named_so = str(name).startswith(("layer_names", "weight_names"))
    return is_named_so and isinstance(value, np.ndarray) and all(isinstance(item, str) for item in value)

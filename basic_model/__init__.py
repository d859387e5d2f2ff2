"""A graph-mode, TF1-compatible model framework for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from basic_model.layer import Layer
    from basic_model.model import Model
    from basic_model.module import Module
    from basic_model.rl.config import config_names, load_config
    from basic_model.rl.runs import evaluate, resume, train
    from utility.errors import InputError

__all__ = ["InputError", "Layer", "Model", "Module", "config_names", "evaluate", "load_config", "resume", "train"]

# Imported on first use: TensorFlow takes seconds to load, and `--help` must not wait for it.
_HOMES = {
    "InputError": "utility.errors",
    "Layer": "basic_model.layer",
    "Model": "basic_model.model",
    "Module": "basic_model.module",
    "config_names": "basic_model.rl.config",
    "load_config": "basic_model.rl.config",
    "evaluate": "basic_model.rl.runs",
    "resume": "basic_model.rl.runs",
    "train": "basic_model.rl.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)

"""Replacing a function of tf-keras, which several of its modules have by name."""

import sys
from collections.abc import Callable
from typing import Any


def replace(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    """Every module of tf-keras that has `function` gets `replacement` under the same names, its public ones too."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("tf_keras."):
            for name in [name for name, value in vars(module).items() if value is function]:
                setattr(module, name, replacement)

"""Libraries that come with an extra."""

import importlib
from types import ModuleType

from basic_model.support.errors import InputError


def install_advice(extra: str) -> str:
    return f"It comes with the extra {extra}. In basic-model's folder: pip install '.[{extra}]'"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} isn't installed. {install_advice(extra)}") from None

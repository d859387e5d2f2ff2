"""Lets `ale_py`'s emulator take the arguments that `atari_py`'s took. Programs also reach it as `env.ale`."""

import operator
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "Int": operator.index,
    "Float": float,
    "Bool": bool,
    "String": os.fsdecode,
}


def mend_ale(ale_py: ModuleType) -> None:
    emulator = ale_py.ALEInterface
    emulator.getScreenRGB2 = emulator.getScreenRGB
    for name in "loadROM", "saveScreenPNG", *(f"get{kind}" for kind in _SETTINGS):
        setattr(emulator, name, _taking_bytes(getattr(emulator, name)))
    for kind, convert in _SETTINGS.items():
        setattr(emulator, f"set{kind}", _taking_bytes(getattr(emulator, f"set{kind}"), convert))


def _taking_bytes(method: Callable[..., Any], convert: Callable[[Any], Any] = str) -> Callable[..., Any]:
    def old(emulator: Any, name: str | bytes, *values: Any) -> Any:
        return method(emulator, os.fsdecode(name), *map(convert, values))

    return old

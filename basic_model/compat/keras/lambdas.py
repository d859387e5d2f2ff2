"""Refuses a `Lambda` layer that another version of Python stored, since running its bytecode may crash this one."""

import base64
import marshal
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

# `marshal` ignores what follows the code, so any Keras reads a function with this mark.
_MARK = b"written by Python "
_REFUSAL = (
    "This model has a Lambda layer that another version of Python stored as bytecode, which this one can't run. "
    "Build the model with its code, and call `load_weights` on the same file."
)


def check_stored_functions(module: Any) -> None:
    """Have the `func_dump` of `module` note the version of Python, and its `func_load` refuse another."""
    dump, load = module.func_dump, module.func_load

    def dump_with_mark(function: Callable[..., Any]) -> tuple[Any, ...]:
        code, *rest = dump(function)
        marked = base64.b64decode(code) + _MARK + MAGIC_NUMBER
        return base64.encodebytes(marked).decode(), *rest

    def load_checked(code: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        text = code if isinstance(code, str) else code[0]
        if not _can_run(text):
            raise ValueError(_REFUSAL)
        return load(code, *args, **kwargs)

    module.func_dump, module.func_load = dump_with_mark, load_checked


def _can_run(text: str) -> bool:
    try:
        stored = base64.b64decode(text)
        if _MARK in stored:
            return stored.endswith(_MARK + MAGIC_NUMBER)
        # Code had other fields before Python 3.11, so reading it fails.
        return isinstance(marshal.loads(stored), CodeType)
    except (EOFError, SystemError, TypeError, ValueError):
        return False

"""Tools for putting old behaviour back into Python and NumPy."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

# These are written for today's NumPy. Where a call has changed its meaning, they keep the new one.
_TODAYS_LIBRARIES = frozenset(
    {"numpy", "scipy", "pandas", "matplotlib", "mpl_toolkits", "sklearn", "skimage", "jax", "h5py", "PIL", "imageio"}
    | {"tensorflow", "tf_keras", "gymnasium", "mujoco", "ray", "onnx", "basic_model", "_basic_model"}
)
# From CPython's headers: how many words of a PyTypeObject precede `tp_flags`, and Py_TPFLAGS_IMMUTABLETYPE.
_WORDS_BEFORE_FLAGS = 21
_IMMUTABLE = 1 << 8


def is_called_by_old_code() -> bool:
    """Whether the function that asks was called by the program, and not by one of today's libraries."""
    caller = sys._getframe(1).f_back
    name = caller.f_globals.get("__name__") if caller else None
    return str(name).partition(".")[0] not in _TODAYS_LIBRARIES


def set_methods(kind: type, **methods: Callable[..., Any]) -> None:
    """Give methods, operators included, to a class that is written in C and so refuses `setattr`."""
    flags = ctypes.c_ulong.from_address(id(kind) + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p))
    if flags.value != kind.__flags__:
        raise RuntimeError(f"Old programs can't run on this build of Python ({sys.version}). Use a standard CPython.")
    # The interpreter would cache a plain function inside the class, where a class in C has no room for it.
    # It doesn't cache an instance method.
    as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyInstanceMethod_New", ctypes.pythonapi))
    was_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        for name, function in methods.items():
            setattr(kind, name, as_method(function))
    finally:
        flags.value |= was_immutable

"""NumPy 1's rules for mixing types: a sum of bytes doesn't wrap, and a float32 array stays one beside any scalar.

NumPy 2.1 is the last release that has those rules, behind a private switch. The switch holds for one thread only, and
so does the variable NPY_PROMOTION_STATE, so it is set in every thread that runs the program's code.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from basic_model.support.errors import InputError
from basic_model.support.extras import install_advice


def require_the_switch() -> None:
    version = importlib.import_module("numpy").__version__
    if not version.startswith("2.1."):
        raise InputError(
            f"Old programs need NumPy 2.1, and this is {version}. Later ones can't mix types as NumPy 1 did, "
            f"so a sum of bytes would wrap around. {install_advice('tf1')}"
        )


def use_in_this_thread() -> None:
    importlib.import_module("numpy")._set_promotion_state("legacy")


def use_in_new_threads(threading: Any) -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_after_numpy(thread: Any) -> None:
        # Importing NumPy sets the switch. If the new thread were the first to do that, this one would be left out.
        importlib.import_module("numpy")
        start(thread)

    threading.Thread.start = start_after_numpy
    threading.Thread._bootstrap_inner = _with_old_promotion(threading.Thread._bootstrap_inner)


def use_in_bare_threads(thread_module: Any) -> None:
    start = thread_module.start_new_thread

    def start_new_thread(function: Callable[..., Any], *args: Any) -> int:
        importlib.import_module("numpy")
        return start(_with_old_promotion(function), *args)

    thread_module.start_new_thread = start_new_thread


def use_in_py_funcs(script_ops: Any) -> None:
    """TensorFlow calls a `py_func`, or a dataset's generator, on threads of its own."""
    script_ops.FuncRegistry.__call__ = _with_old_promotion(script_ops.FuncRegistry.__call__)


def _with_old_promotion(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def old(*args: Any, **kwargs: Any) -> Any:
        use_in_this_thread()
        return function(*args, **kwargs)

    return old

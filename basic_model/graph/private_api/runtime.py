"""Settings that TensorFlow keeps for the whole process: thread pools, op determinism, oneDNN and eager mode."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config as runtime_config
from tensorflow.python.framework import kernels
from tensorflow.python.util import _pywrap_util_port

# The attribute, and its value, that a node needs to run as an `onednn_kernel`.
ONEDNN_LABEL = "_kernel", b"MklNameChangeOp"

# It makes one block eager, even in a program that has turned eager execution off.
eager_mode = context.eager_mode

_OPENING_LOCK = threading.RLock()


def open_session(graph: tf.Graph, config: tf.ConfigProto, kind: type[tf.Session] = tf.Session) -> tf.Session:
    """A session whose `intra_op_parallelism_threads` is its own.

    Left alone, TensorFlow has one pool for the whole process, whose size the first session or eager op decides.
    """
    with own_thread_pool() if config.intra_op_parallelism_threads else _OPENING_LOCK:
        return kind(graph=graph, config=config)


@contextmanager
def own_thread_pool() -> Iterator[None]:
    """Give the devices that are made within the block a thread pool of their own."""
    with _OPENING_LOCK:
        shares_pool = _shared_pool_flag() or ctypes.c_bool()
        before = shares_pool.value
        shares_pool.value = False
        try:
            yield
        finally:
            shares_pool.value = before


@cache
def _shared_pool_flag() -> ctypes.c_bool | None:
    """The switch behind `TF_OVERRIDE_GLOBAL_THREADPOOL`, a variable that TensorFlow reads only once.

    None where the library doesn't export it, as on Windows.
    """
    try:
        library = next(Path(tf.sysconfig.get_lib()).glob("libtensorflow_framework.*"))
        return ctypes.c_bool.in_dll(ctypes.CDLL(str(library)), "_ZN10tensorflow11LocalDevice22use_global_threadpool_E")
    except (StopIteration, OSError, ValueError):
        return None


@contextmanager
def deterministic_ops() -> Iterator[None]:
    """Op determinism for one block. Left on, it would refuse the unseeded random ops of the rest of the program."""
    was_on = runtime_config.is_op_determinism_enabled()
    runtime_config.enable_op_determinism()
    try:
        yield
    finally:
        if not was_on:
            runtime_config.disable_op_determinism()


def uses_onednn() -> bool:
    """Whether TensorFlow uses oneDNN. It does on some processors, or as `TF_ENABLE_ONEDNN_OPTS` says."""
    return _pywrap_util_port.IsMklEnabled()


def onednn_kernel(op_type: str) -> str | None:
    """The op that oneDNN runs in place of this one, which works whatever `uses_onednn` says. None if there is none."""
    name = f"_MklNative{op_type}"
    return name if kernels.get_registered_kernels_for_op(name).kernel else None

"""Session settings, and a Saver that works from eager code."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.devices import gpu_in_use, let_gpu_memory_grow
from basic_model.graph.private_api import open_session
from basic_model.support.errors import InputError

_ONLY_CPU = ContextVar("only_cpu", default=False)


class GraphSaver(tf.train.Saver):
    """A Saver that can be called from eager code, as in any program that hasn't switched TensorFlow 2 off."""

    def save(self, sess: tf.Session, *args: Any, **kwargs: Any) -> str:
        with sess.graph.as_default():
            return super().save(sess, *args, **kwargs)

    def restore(self, sess: tf.Session, save_path: str) -> None:
        with sess.graph.as_default():
            super().restore(sess, save_path)


@contextmanager
def only_cpu() -> Iterator[None]:
    """The sessions that get the default config in this block have no GPU."""
    token = _ONLY_CPU.set(True)
    try:
        yield
    finally:
        _ONLY_CPU.reset(token)


def default_session_config() -> tf.ConfigProto:
    let_gpu_memory_grow()
    config = tf.ConfigProto(allow_soft_placement=True, gpu_options=tf.GPUOptions(allow_growth=True))
    if _ONLY_CPU.get():
        config.device_count["GPU"] = 0
    return config


def agent_session_config(threads: int) -> tf.ConfigProto:
    """A session config for many calls of small graphs."""
    config = default_session_config()
    config.intra_op_parallelism_threads = threads
    # On graphs this small Grappler takes a second, and with oneDNN its fused kernels are slower than their parts.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    # This executor spends less on each op, but runs them in turn, and takes no second device or 1.x control flow.
    if threads in (1, 2) and tf.control_flow_v2_enabled() and not gpu_in_use(config):
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return config


def export_session() -> tf.Session:
    """A session on the default graph and the CPU. A GPU multiplies in TF32, which would fail an export's check."""
    return tf.Session(config=tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0}))


def small_cpu_session() -> tf.Session:
    """A session with one CPU thread, on a new graph. It leaves the threads of later sessions unaffected."""
    config = tf.ConfigProto(intra_op_parallelism_threads=1, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return open_session(tf.Graph(), config)


def given_or_default(sess: tf.Session | None) -> tf.Session:
    session = sess or tf.get_default_session()
    if session is None:
        raise InputError("There is no default session. Make the call inside one, or pass sess=.")
    return session

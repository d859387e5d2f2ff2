"""Adding a runner's ops to the graph on first use, and keeping a session's callables for them."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import config_of, direct_callable

Value = np.ndarray | np.generic | bytes  # what a session gives for a tensor
Run = Callable[..., list[Value]]  # run(*feed_values, run_metadata=None)

# A graph takes new ops from one thread at a time, whichever of its functions they are for.
GRAPH_LOCK = threading.RLock()

CALLING_THREAD = -1


class Endpoints(NamedTuple):
    feeds: list[tf.Tensor]
    fetches: list[tf.Tensor]
    targets: list[tf.Operation]


class Callables:
    """`build` is called once, with the config of the first session."""

    def __init__(self, build: Callable[[tf.ConfigProto], Endpoints], on_calling_thread: bool) -> None:
        self._build, self._pool = build, CALLING_THREAD if on_calling_thread else 0
        self._endpoints: Endpoints | None = None
        self._made: tuple[tf.Session | None, dict[bytes | None, Run]] = None, {}  # one value, for threads' sake

    def get(self, session: tf.Session, options: tf.RunOptions | None) -> Run:
        key = None if options is None else options.SerializeToString()
        owner, made = self._made
        return made[key] if owner is session and key in made else self._make(session, key)

    def _make(self, session: tf.Session, key: bytes | None) -> Run:
        with GRAPH_LOCK:
            if self._endpoints is None:
                with session.graph.as_default(), tf.control_dependencies(None), tf.name_scope(None):
                    self._endpoints = self._build(config_of(session))
            if self._made[0] is not session:
                self._made = session, {}
            made = self._made[1]
            if key not in made:
                options = tf.RunOptions(inter_op_thread_pool=self._pool)
                options.MergeFromString(key or b"")
                made[key] = direct_callable(session, *self._endpoints, options)
            return made[key]

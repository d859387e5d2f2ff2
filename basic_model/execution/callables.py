"""Adding a runner's ops to the graph on first use, and keeping a session's callables for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import config_of, direct_callable

Value = np.ndarray | np.generic | bytes  # what a session gives for a tensor

_CALLING_THREAD = -1


class Endpoints(NamedTuple):
    feeds: list[tf.Tensor]
    fetches: list[tf.Tensor]
    targets: list[tf.Operation]


class Callables:
    """`build` is called once, with the config of the first session."""

    def __init__(self, build: Callable[[tf.ConfigProto], Endpoints], on_calling_thread: bool) -> None:
        self._build, self._pool = build, _CALLING_THREAD if on_calling_thread else 0
        self._endpoints: Endpoints | None = None
        self._session: tf.Session | None = None
        self._made: dict[bytes | None, Callable[..., list[Value]]] = {}

    def get(self, session: tf.Session, options: tf.RunOptions | None) -> Callable[..., list[Value]]:
        """`call(*feed_values, run_metadata=None)`."""
        if session is not self._session:
            self._session, self._made = session, {}
        key = None if options is None else options.SerializeToString()
        if key not in self._made:
            if self._endpoints is None:
                with session.graph.as_default(), tf.control_dependencies(None), tf.name_scope(None):
                    self._endpoints = self._build(config_of(session))
            merged = tf.RunOptions(inter_op_thread_pool=self._pool)
            merged.MergeFrom(options or tf.RunOptions())
            self._made[key] = direct_callable(session, *self._endpoints, merged)
        return self._made[key]

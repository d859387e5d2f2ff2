"""Running fixed feeds and fetches on a session's direct callable, which skips the work of `Session.run`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.holds import HOLDS
from basic_model.execution.subgraph import GRAPH_LOCK, Subgraph
from basic_model.execution.variables import Use, use_of
from basic_model.graph.private_api import direct_callable

_CALLING_THREAD = -1
_THREAD_POOL = 0


class Endpoints(NamedTuple):
    feeds: list[tf.Tensor]
    fetches: list[tf.Tensor]
    targets: list[tf.Operation]


class Callables:
    """Runs some endpoints on a direct callable. That is made for `session`, and again if a call brings another."""

    def __init__(self, session: tf.Session, endpoints: Endpoints, on_calling_thread: bool) -> None:
        self._endpoints = endpoints
        self._options = tf.RunOptions(inter_op_thread_pool=_CALLING_THREAD if on_calling_thread else _THREAD_POOL)
        self._use = cache(partial(_use_of, endpoints))
        # The session and its callable are one value, so that no thread sees one without the other.
        self._latest = self._make(session)

    def run(
        self, session: tf.Session, values: Sequence[Any], options: tf.RunOptions | None, metadata: tf.RunMetadata | None
    ) -> list[Any]:
        """The values of the fetches. Each may be a view of a variable, a constant, an input or another result."""
        if options is not None or metadata is not None:
            feeds, fetches, targets = self._endpoints
            return session.run([fetches, targets], dict(zip(feeds, values, strict=True)), options, metadata)[0]
        owner, call = self._latest
        if owner() is not session:
            _, call = self._latest = self._make(session)
        if holds := session.__dict__.get(HOLDS):
            return holds.lend(session, self._use, call, values, None)
        return call(values, None)

    def _make(self, session: tf.Session) -> tuple[weakref.ref[tf.Session], Callable[..., list[Any]]]:
        with GRAPH_LOCK:
            return weakref.ref(session), direct_callable(session, *self._endpoints, self._options)


def _use_of(endpoints: Endpoints) -> Use:
    return use_of(Subgraph([*endpoints.fetches, *endpoints.targets], endpoints.feeds))


@contextmanager
def adding_ops(session: tf.Session, scope: str) -> Iterator[None]:
    """A context for a back end's own ops, which is free of the caller's name scope and control dependencies."""
    with session.graph.as_default(), tf.control_dependencies(None), tf.name_scope(None), tf.name_scope(scope):
        yield

"""`Session.run` with a runner for each set of fetches and feeds that keeps coming back.

The ordinary way looks up every name and checks every shape at each call, which for a small network takes longer than
its ops. Whatever a runner can't do exactly still goes that way, and so does every mistake, for its usual message.
"""

import functools
import inspect
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution import report
from basic_model.execution.backends.call_counts import COUNTS, FREQUENT, count_call, counts_of, name_for
from basic_model.execution.backends.holds import holds_of
from basic_model.execution.nests import Nest
from basic_model.execution.plan import PlainRun
from basic_model.execution.runner import Runner
from basic_model.graph import private_api
from basic_model.graph.private_api import SymbolicTensor
from basic_model.graph.variables import is_variable
from basic_model.support.errors import InputError
from basic_model.support.switches import PLAIN_SESSION

FeedDict = Mapping[Any, Any]

MAX_CALLABLES = 256
# Making a callable optimises the graph again. So a call must first have come this often, and once more for each 10 ops.
_FIRST_ORDINARY_CALLS = 8
_OPS_FOR_EACH_CALL = 10
_ORDINARY_RUN = inspect.unwrap(private_api.BaseSession.run)


@functools.wraps(_ORDINARY_RUN)
def _run(
    self: tf.Session,
    fetches: Nest,
    feed_dict: FeedDict | None = None,
    options: tf.RunOptions | None = None,
    run_metadata: tf.RunMetadata | None = None,
) -> Nest:
    is_usual = (feed_dict is None or isinstance(feed_dict, dict)) and (options is None or not options.ByteSize())
    if is_usual:
        fed = feed_dict or {}
        calls = self.__dict__.get("fast_calls") or _calls_of(self)
        call = calls.find(fetches, fed)
        if call and (results := call.run(self, call.values(fed))) is not None:
            if run_metadata is not None:
                run_metadata.Clear()
            if call.has_one_fetch:
                return results[0]
            return _filled(fetches, map(results.__getitem__, call.positions))
    return _ordinarily(_ORDINARY_RUN, self, fetches, feed_dict, options, run_metadata)


def _make_callable(self: tf.Session, request: Any) -> Callable[..., list[Any]]:
    """Replaces `Session._make_callable_from_options`, on which Keras runs all its functions."""
    calls = _calls_of(self)
    ordinary = private_api.ordinary_callable(self, request)
    if request.tensor_connection or request.feed_devices or request.fetch_devices or request.run_options.ByteSize():
        return ordinary
    call = calls.call_for([*request.fetch, *request.target], dict.fromkeys(request.feed))
    # Here the name of an op stands for its first output.
    if call is None or not all(":" in name for name in [*request.feed, *request.fetch]):
        return ordinary
    positions = call.positions[: len(request.fetch)]

    def run(*values: Any, run_metadata: tf.RunMetadata | None = None) -> list[Any]:
        if run_metadata is None and len(values) == len(request.feed) and (results := call.run(self, values)):
            return [results[position] for position in positions]
        return _ordinarily(functools.partial(ordinary, run_metadata=run_metadata), *values)

    return run


def _ordinarily(run: Callable[..., Any], *arguments: Any) -> Any:
    if not report.IS_WANTED:
        return run(*arguments)
    start = time.perf_counter()
    try:
        return run(*arguments)
    finally:
        reason = "session; these calls are rare, or have options, or feed what isn't numbers"
        report.note("Session.run(all others)", reason, time.perf_counter() - start)


class FastSession(tf.Session):
    """A session whose `run` gives the calls that keep coming back to a `Runner`."""

    run = _run


private_api.replace_callables(FastSession, _make_callable)


def speed_up_every_session() -> None:
    """Have every session of this process run as a `FastSession` does."""
    private_api.BaseSession.run = _run
    private_api.replace_callables(private_api.BaseSession, _make_callable)


def _calls_of(session: tf.Session) -> "_Calls":
    return session.__dict__.get("fast_calls") or session.__dict__.setdefault("fast_calls", _Calls(session))


class _Calls:
    """A session's calls. Nothing in here refers to the session, so dropping that still closes it at once."""

    def __init__(self, session: tf.Session) -> None:
        config = private_api.config_of(session)
        is_special = session.sess_str or config.operation_timeout_in_ms or config.graph_options.build_cost_model
        self._is_enabled = not is_special and not os.environ.get(PLAIN_SESSION)
        # None stands for a call that needs the ordinary way.
        self.made: dict[Hashable, _Call | None] = {}
        self._graph = session.graph
        self._lock = threading.Lock()
        # A call that starts now may still be waiting when native code first takes its variables.
        holds_of(session)

    def find(self, fetches: Nest, feed_dict: FeedDict) -> "_Call | None":
        key = _key(fetches), *map(_key, feed_dict)
        try:
            return self.made[key]
        except KeyError:
            call = self.call_for(fetches, feed_dict)
        with self._lock:
            if len(self.made) >= MAX_CALLABLES:
                # A program that fetches new ops all the time shouldn't push out the calls that it keeps making.
                unused = (other for other, known in self.made.items() if known is None or known.runner is None)
                del self.made[next(unused, next(iter(self.made)))]
            return self.made.setdefault(key, call)

    def call_for(self, fetches: Nest, feed_dict: FeedDict) -> "_Call | None":
        try:
            return _Call(self._graph, fetches, feed_dict) if self._is_enabled else None
        except (TypeError, ValueError, KeyError):
            return None


class _Call:
    """One set of fetches and feeds. `positions` says where each fetch is among the runner's results.

    Raises:
        TypeError: Only the ordinary `Session.run` can take them.
    """

    def __init__(self, graph: tf.Graph, fetches: Nest, feed_dict: FeedDict) -> None:
        leaves = list(_leaves(fetches))
        # The call's key holds the ids of these objects, which Python would reuse if they were freed.
        self._kept_alive = leaves, list(feed_dict)
        self._has_nested_keys = any(isinstance(key, tuple) for key in feed_dict)
        feeds = [_element(graph, part) for key in feed_dict for part in _leaves(key)]
        wanted = [_element(graph, leaf) for leaf in leaves]
        unique = list({element.name: element for element in wanted}.values())
        tensors = [element for element in unique if isinstance(element, tf.Tensor)]
        targets = [element for element in unique if isinstance(element, tf.Operation)]
        names = [tensor.name for tensor in [*feeds, *tensors]]
        if not unique or len(set(names)) < len(names):
            raise TypeError
        if not all(map(_can_feed, feeds)) or not all(map(_can_fetch, unique)):
            raise TypeError
        places = {tensor.name: position for position, tensor in enumerate(tensors)}
        # An op gets the position -1, where `run` appends a None.
        self.positions = [places.get(element.name, -1) for element in wanted]
        self.has_one_fetch = leaves[0] is fetches
        self.runner: Runner | None = None
        self._name = name_for([*names, *(op.name for op in targets)])
        self._plan = functools.cache(functools.partial(PlainRun, feeds, tensors, targets))
        self._graph = graph
        self._graph_version = 0

    def values(self, feed_dict: FeedDict) -> list[Any]:
        if self._has_nested_keys:
            feed_dict = private_api.flatten_dict_items(feed_dict)
        return list(feed_dict.values())

    def run(self, session: tf.Session, values: Any) -> list[Any] | None:
        """The results, or None if the call must go the ordinary way this time. Nothing has run in that case."""
        if private_api.is_closed(session):
            return None
        try:
            counts = session.__dict__.get(COUNTS)
            if (not counts or counts.get(self._name) != FREQUENT) and not self._has_become_frequent(session):
                return None
            if self._graph_version != self._graph.version and not self._catch_up(session):
                return None
            results: list[Any] = self.runner.run(session, values)  # type: ignore[union-attr]
        except InputError:
            # The ordinary way has its own words for the mistake.
            return None
        except tf.errors.OpError as error:
            private_api.raise_as_session_run(session, error)
        results.append(None)
        return results

    def _has_become_frequent(self, session: tf.Session) -> bool:
        count = count_call(session, self._name) - _FIRST_ORDINARY_CALLS
        if count <= 0 or count <= len(self._plan().subgraph.ops) // _OPS_FOR_EACH_CALL:
            return False
        counts_of(session)[self._name] = FREQUENT
        return True

    def _catch_up(self, session: tf.Session) -> bool:
        """Tell the session of the graph's new ops, and return whether the runner may still make this call.

        Building an op can forbid feeding a tensor, or fetching one.
        """
        plan = self._plan()
        if not all(map(_can_feed, plan.feeds)) or not all(map(_can_fetch, [*plan.outputs, *plan.updates])):
            return False
        private_api.extend(session)
        self.runner = self.runner or Runner(plan)
        self._graph_version = self._graph.version
        return True


def _element(graph: tf.Graph, item: object) -> tf.Tensor | tf.Operation:
    if not isinstance(item, tf.Tensor | tf.Operation | str) and not is_variable(item):
        raise TypeError
    return graph.as_graph_element(item)


def _can_feed(element: tf.Tensor | tf.Operation) -> bool:
    return isinstance(element, tf.Tensor) and element.graph.is_feedable(element) and _is_numeric(element.dtype)


def _can_fetch(element: tf.Tensor | tf.Operation) -> bool:
    if isinstance(element, tf.Operation):
        return element.graph.is_fetchable(element)
    is_text = element.dtype == tf.string and "Handle" not in element.op.type
    return element.graph.is_fetchable(element.op) and (_is_numeric(element.dtype) or is_text)


def _is_numeric(dtype: tf.DType) -> bool:
    return dtype.is_floating or dtype.is_integer or dtype.is_bool or dtype.is_complex


def _key(nest: Nest) -> Hashable:
    """A key for a nest of fetches or feeds. Hashing a tensor is slow, so its id stands for it."""
    kind = type(nest)
    if kind is SymbolicTensor:
        return id(nest)
    if kind is list or isinstance(nest, tuple):
        return kind, *map(_key, nest)
    if kind is dict or kind is OrderedDict:
        return kind, *map(_key, nest.values())
    return nest if kind is str else id(nest)


def _leaves(nest: Nest) -> Iterator[object]:
    kind = type(nest)
    if kind is dict or kind is OrderedDict:
        yield from _leaves(list(nest.values()))
    elif kind is list or isinstance(nest, tuple):
        for part in nest:
            yield from _leaves(part)
    else:
        yield nest


def _filled(nest: Nest, results: Iterator[object]) -> Nest:
    """`nest`, with the next of `results` in place of each leaf."""
    kind = type(nest)
    if kind is list:
        return [_filled(part, results) for part in nest]
    if kind is tuple:
        return tuple([_filled(part, results) for part in nest])
    if isinstance(nest, tuple):
        return kind(*[_filled(part, results) for part in nest])
    if kind is dict or kind is OrderedDict:
        return kind((name, _filled(part, results)) for name, part in nest.items())
    return next(results)

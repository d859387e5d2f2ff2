"""`Session.run` with a direct callable for each set of fetches and feeds that keeps coming back.

The ordinary way looks up every name and checks every shape at each call, which for a small network takes longer than
its ops. Whatever a callable can't do exactly still goes that way, and so does every mistake, for its usual message.
"""

import functools
import inspect
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.call_traits import is_tiny, may_store_input
from basic_model.execution.callables import CALLING_THREAD
from basic_model.execution.loans import LOANS, end_loan
from basic_model.execution.subgraph import Subgraph
from basic_model.graph import private_api
from basic_model.support.switches import PLAIN_SESSION

MAX_CALLABLES = 256
_MAX_COUNTED = 4096
# Making a callable optimises the graph again. So a call must first have come this often, and once more for each 10 ops.
_FIRST_ORDINARY_CALLS, _OPS_FOR_EACH_CALL = 8, 10
_MAX_FED_ON_CALLING_THREAD = 20_000
_ORDINARY_RUN = inspect.unwrap(private_api.BaseSession.run)


@functools.wraps(_ORDINARY_RUN)
def _run(self: tf.Session, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
    if LOANS:
        end_loan(self)
    calls = vars(self).get("fast_calls") or vars(self).setdefault("fast_calls", _Calls(self))
    is_usual = (feed_dict is None or isinstance(feed_dict, dict)) and (options is None or not options.ByteSize())
    call = calls.find(self, fetches, feed_dict or {}) if is_usual and calls.enabled else None
    arrays = call and call.arrays(feed_dict or {})
    if call is None or arrays is None:
        return _ORDINARY_RUN(self, fetches, feed_dict, options, run_metadata)
    if run_metadata is not None:
        run_metadata.Clear()
    return _filled(fetches, call.run(self, arrays))


class FastSession(tf.Session):
    run = _run


def speed_up_every_session() -> None:
    private_api.BaseSession.run = _run


class _Calls:
    """A session's callables. Nothing in here refers to the session, so dropping it still closes it at once."""

    def __init__(self, session: tf.Session) -> None:
        config = private_api.config_of(session)
        is_special = session.sess_str or config.operation_timeout_in_ms or config.graph_options.build_cost_model
        self.enabled = not is_special and not os.environ.get(PLAIN_SESSION)
        self.made: dict[Hashable, _Call | None] = {}
        self._counts: dict[Hashable, int] = {}
        self._graph, self._version, self._lock = session.graph, 0, threading.Lock()

    def find(self, session: tf.Session, fetches: Any, feed_dict: Mapping[Any, Any]) -> "_Call | None":
        version, self._version = self._version, self._graph.version
        if version != self._version or private_api.is_closed(session):  # the ordinary way checks a changed graph
            return None
        key = _key(fetches), *map(_key, feed_dict)
        try:
            return self.made[key]
        except KeyError:
            pass
        with self._lock:
            if len(self._counts) > _MAX_COUNTED:
                self._counts.clear()
            count = self._counts[key] = self._counts.get(key, 0) + 1
            if count > _FIRST_ORDINARY_CALLS + version // _OPS_FOR_EACH_CALL and key not in self.made:
                if len(self.made) >= MAX_CALLABLES:
                    del self.made[next(iter(self.made))]
                del self._counts[key]
                try:
                    self.made[key] = _Call(session, fetches, feed_dict)
                except (TypeError, ValueError, KeyError, tf.errors.OpError):
                    self.made[key] = None
            return self.made.get(key)


class _Call:
    """Raises TypeError for fetches or feeds that need the ordinary way."""

    def __init__(self, session: tf.Session, fetches: Any, feed_dict: Mapping[Any, Any]) -> None:
        graph, leaves = session.graph, list(_leaves(fetches))
        self._keeps = leaves, list(feed_dict)  # their ids are in the key, and must not pass to other objects
        self._has_nested_keys = any(isinstance(key, tuple) for key in feed_dict)
        flat = self._flat(feed_dict)
        self._feeds = [_element(graph, key) for key in flat]
        wanted = [_element(graph, leaf) for leaf in leaves]
        unique = list({element.name: element for element in wanted}.values())
        tensors = [element for element in unique if isinstance(element, tf.Tensor)]
        targets = [element for element in unique if isinstance(element, tf.Operation)]
        names = [tensor.name for tensor in [*self._feeds, *tensors]]
        if not (
            unique
            and len(set(names)) == len(names)
            and all(
                isinstance(feed, tf.Tensor) and graph.is_feedable(feed) and _is_numeric(feed) for feed in self._feeds
            )
            and all(graph.is_fetchable(getattr(element, "op", element)) for element in unique)
            and all(_is_numeric(item) or (item.dtype == tf.string and "Handle" not in item.op.type) for item in tensors)
        ):
            raise TypeError
        positions = {tensor.name: position for position, tensor in enumerate(tensors)}
        self._positions = [positions.get(element.name, -1) for element in wanted]
        self._dtypes = [np.dtype(feed.dtype.as_numpy_dtype) for feed in self._feeds]
        self._accepted: list[tuple[int, ...] | None] = [None] * len(flat)
        subgraph = Subgraph(unique, cut_at=self._feeds)
        self._copies_inputs = may_store_input(subgraph, self._feeds)
        is_small = is_tiny(subgraph) and sum(map(np.size, flat.values())) <= _MAX_FED_ON_CALLING_THREAD
        may_block = any("PyFunc" in op.type for op in subgraph.ops)
        options = tf.RunOptions(inter_op_thread_pool=CALLING_THREAD if is_small and not may_block else 0)
        self._callable = private_api.DetachedCallable(session, self._feeds, tensors, targets, options)

    def arrays(self, feed_dict: Mapping[Any, Any]) -> list[np.ndarray] | None:
        """None if a value doesn't fit."""
        arrays = []
        try:
            for index, value in enumerate(self._flat(feed_dict).values()):
                if type(value) is not np.ndarray or value.dtype is not self._dtypes[index]:
                    value = _converted(value, self._dtypes[index])
                if value.shape != self._accepted[index]:
                    self._feeds[index].shape.assert_is_compatible_with(value.shape)
                    self._accepted[index] = value.shape
                arrays.append(value.copy() if self._copies_inputs else value)
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            return None
        return arrays

    def run(self, session: tf.Session, arrays: list[np.ndarray]) -> Iterator[Any]:
        # A result is a view of TensorFlow's tensor, which may be a variable, a constant or an input.
        results = [item.copy() if type(item) is np.ndarray else item for item in self._callable(session, arrays)]
        results.append(None)  # what an op gives
        return map(results.__getitem__, self._positions)

    def _flat(self, feed_dict: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return private_api.flatten_dict_items(feed_dict) if self._has_nested_keys else feed_dict


def _converted(value: Any, dtype: np.dtype) -> np.ndarray:
    """As the ordinary way casts, whose own helper parses NumPy's version at every call."""
    array = np.asarray(value).astype(dtype, copy=False)
    if isinstance(value, tf.Tensor) or (isinstance(value, int) and array != value):
        raise TypeError
    return array


def _element(graph: tf.Graph, item: Any) -> tf.Tensor | tf.Operation:
    if not isinstance(item, tf.Tensor | tf.Variable | tf.Operation | str):
        raise TypeError
    return graph.as_graph_element(item)


def _is_numeric(tensor: tf.Tensor) -> bool:
    dtype = tensor.dtype
    return dtype.is_floating or dtype.is_integer or dtype.is_bool or dtype.is_complex


def _key(tree: Any) -> Hashable:
    kind = type(tree)
    if kind is list or isinstance(tree, tuple):
        return kind, *map(_key, tree)
    if kind is dict or kind is OrderedDict:
        return kind, *map(_key, tree.values())
    return tree if kind is str else id(tree)


def _leaves(tree: Any) -> Iterator[Any]:
    kind = type(tree)
    if kind is list or isinstance(tree, tuple) or kind is dict or kind is OrderedDict:
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(branch)
    else:
        yield tree


def _filled(tree: Any, results: Iterator[Any]) -> Any:
    kind = type(tree)
    if kind is list or isinstance(tree, tuple):
        branches = [_filled(branch, results) for branch in tree]
        return branches if kind is list else tuple(branches) if kind is tuple else kind(*branches)
    if kind is dict or kind is OrderedDict:
        return kind((name, _filled(branch, results)) for name, branch in tree.items())
    return next(results)

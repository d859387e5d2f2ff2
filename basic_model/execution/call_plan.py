"""How one function runs for one set of fed tensors: singly on a direct callable, or repeated in an XLA loop."""

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.fused_dense import fuse, layers_to_fuse
from basic_model.execution.fused_loop import build_loop, is_faster_unfused, why_not_fusable
from basic_model.execution.ordering import accesses, ordering_edges
from basic_model.execution.subgraph import Subgraph, ancestors, is_unsaved_random
from basic_model.graph.private_api import config_of, direct_callable
from basic_model.support.errors import InputError

Endpoints = tuple[list[tf.Tensor], list[tf.Tensor], list[tf.Operation]]  # feeds, fetches and targets

_CALLING_THREAD = -1
_MAX_WEIGHTS_ON_CALLING_THREAD = 100_000
# Convolutions are heavy whatever their size, and the others may wait for an op that needs a second thread.
_NEEDS_THREAD_POOL = re.compile("Conv|Queue|Collective|Barrier|Stage|Mutex")


class CallPlan:
    """`fed` lists the stacked inputs of `repeat` first, then those that stay the same."""

    def __init__(
        self, fed: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], updates: Sequence[tf.Operation], n_stacked: int
    ) -> None:
        self.subgraph = Subgraph([*outputs, *updates], cut_at=fed)
        if missing := self.subgraph.placeholders:
            names = ", ".join(repr(tensor.op.name) for tensor in missing)
            raise InputError(f"The function needs a value for {names}. Pass it as an input, or put it in `givens`.")
        self._fed, self._outputs, self._updates, self._n_stacked = list(fed), outputs, updates, n_stacked
        self._edges = ordering_edges(self.subgraph, outputs, updates)
        self._dtypes = [np.dtype(object if item.dtype == tf.string else item.dtype.as_numpy_dtype) for item in fed]
        # TensorFlow borrows a fed array, so a variable that is assigned it would change when the caller reuses it.
        self._copies = _may_store_input(self.subgraph, fed)
        self._accepted: list[tuple[int, ...] | None] = [None] * len(fed)
        self._single: Endpoints | None = None
        self._loop: Endpoints | None = None
        self._callables: dict[tuple[bool, bytes | None], Callable[..., list[Any]]] = {}
        self._session: tf.Session | None = None
        self._compiled_shapes: set[tuple[tuple[int, ...], ...]] = set()
        self._prefers_calls = is_faster_unfused(self.subgraph)
        self.unfused_reason = None if self._prefers_calls else why_not_fusable(self.subgraph)
        self.unsaved_random_op = next((node.name for node in self.subgraph.nodes if is_unsaved_random(node)), None)

    def call(self, session: tf.Session, values: Sequence[Any], options: Any = None, metadata: Any = None) -> list[Any]:
        """Acting calls this at each step, where a Python call takes as long as two ops. So the usual case is inline."""
        for value, dtype, shape in zip(values, self._dtypes, self._accepted):  # noqa: B905
            if self._copies or type(value) is not np.ndarray or value.dtype is not dtype or value.shape != shape:
                values = self._checked(values)
                break
        run = self._callables.get((False, None)) if options is None and session is self._session else None
        return (run or self._callable(session, False, options))(*values, run_metadata=metadata)

    def repeat(self, session: tf.Session, values: Sequence[Any], options: Any, metadata: Any) -> list[np.ndarray]:
        arrays = [self._as_array(index, value) for index, value in enumerate(values)]
        shapes = tuple([array.shape for array in arrays])
        is_compiled = shapes in self._compiled_shapes
        if not is_compiled and self._common_length(arrays) == 0:
            return [_empty_stack(output) for output in self._outputs]
        reason = self.unfused_reason
        if reason is None and not self._prefers_calls:
            try:
                run = partial(self._callable(session, True, options), *arrays, run_metadata=metadata)
                # Compiling leaves its thread's heap in fragments, which would slow every later call by some percent.
                results = run() if is_compiled else _in_new_thread(run)
                self._compiled_shapes.add(shapes)
                return results
            except (tf.errors.OpError, ValueError, TypeError) as error:
                reason = _first_cause(error)  # raised while compiling, so no variable has changed
        stacks, constants = arrays[: self._n_stacked], arrays[self._n_stacked :]
        rows = [self.call(session, [*row, *constants], options, metadata) for row in zip(*stacks, strict=True)]
        self.unfused_reason = reason  # only now: had the calls failed too, the fault was in the input
        return [_stack(column) for column in zip(*rows, strict=True)]

    def _checked(self, values: Sequence[Any]) -> list[np.ndarray]:
        arrays = [self._as_array(index, value, self._copies or None) for index, value in enumerate(values)]
        for index, array in enumerate(arrays):
            if array.shape != self._accepted[index]:
                self._check_shape(index, array.shape, "")
        return arrays

    def _as_array(self, index: int, value: Any, copy: bool | None = None) -> np.ndarray:
        try:
            if value is None:  # NumPy would make it NaN
                raise TypeError("it is None")
            return np.asarray(value, self._dtypes[index], copy=copy)
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            tensor = self._fed[index]
            raise InputError(f"The value for {tensor.op.name!r} isn't a {tensor.dtype.name} array: {error}") from None

    def _check_shape(self, index: int, shape: tuple[int, ...], what: str) -> None:
        tensor = self._fed[index]
        if not tensor.shape.is_compatible_with(shape):
            raise InputError(f"{tensor.op.name!r} takes shape {tensor.shape}, but {what}its value has shape {shape}.")
        self._accepted[index] = shape

    def _common_length(self, arrays: Sequence[np.ndarray]) -> int:
        stacks = arrays[: self._n_stacked]
        lengths = [len(array) if array.ndim else None for array in stacks]
        if len(set(lengths)) != 1 or None in lengths:
            named = {tensor.op.name: length for tensor, length in zip(self._fed, lengths, strict=False)}
            raise InputError(f"repeat needs inputs stacked along a first axis of one length, but got {named}.")
        for index, array in enumerate(arrays):
            if index >= len(stacks):
                self._check_shape(index, array.shape, "")
            elif len(array) and array.shape[1:] != self._accepted[index]:
                self._check_shape(index, array.shape[1:], "each slice of ")
        return len(stacks[0])

    def _callable(self, session: tf.Session, fused: bool, options: Any) -> Callable[..., list[Any]]:
        if session is not self._session:
            self._session, self._callables = session, {}
        key = fused, None if options is None else options.SerializeToString()
        if key not in self._callables:
            with session.graph.as_default(), tf.control_dependencies(None), tf.name_scope(None):
                endpoints = (self._loop_endpoints if fused else self._single_endpoints)(config_of(session))
            merged = tf.RunOptions(inter_op_thread_pool=_CALLING_THREAD if fused or self._is_tiny() else 0)
            merged.MergeFrom(options or tf.RunOptions())
            self._callables[key] = direct_callable(session, *endpoints, merged)
        return self._callables[key]

    def _is_tiny(self) -> bool:
        """Whether handing ops to other threads costs more than it gains. A rule, as timing wouldn't repeat."""
        reads = {op.inputs[0].name: op.outputs[0].shape for op in self.subgraph.ops if op.type == "ReadVariableOp"}
        weights = sum(shape.num_elements() or 0 for shape in reads.values())
        heavy = any(_NEEDS_THREAD_POOL.search(node.op) for node in self.subgraph.nodes)
        return weights <= _MAX_WEIGHTS_ON_CALLING_THREAD and not heavy

    def _single_endpoints(self, config: tf.ConfigProto) -> Endpoints:
        if self._single is None:
            lacks_grappler = config.graph_options.rewrite_options.disable_meta_optimizer
            layers = layers_to_fuse(self.subgraph) if lacks_grappler and self._is_tiny() else []
            with tf.name_scope("function"):
                # The changes go into a copy, so that the user's own ops behave as before.
                results = self.subgraph.results
                if self._edges or layers:
                    results = self.subgraph.copy({}, self._edges, partial(fuse, layers))
                fed = {tensor.name for tensor in self._fed}
                fetches = [tf.identity(item) if item.name in fed else item for item in results[: len(self._outputs)]]
                self._single = self._fed, fetches, results[len(self._outputs) :] if results else [tf.no_op()]
        return self._single

    def _loop_endpoints(self, config: tf.ConfigProto) -> Endpoints:
        if self._loop is None:
            with tf.name_scope("repeat"):
                stacks = {
                    tensor.name: tf.placeholder(tensor.dtype, tf.TensorShape([None]).concatenate(tensor.shape))
                    for tensor in self._fed[: self._n_stacked]
                }
                constants = {tensor.name: tensor for tensor in self._fed[self._n_stacked :]}
                has_threads = config.intra_op_parallelism_threads != 1
                outputs, loop = build_loop(self.subgraph, self._edges, stacks, constants, has_threads)
                self._loop = [*stacks.values(), *constants.values()], outputs, [loop]
        return self._loop


def _in_new_thread(call: Callable[[], Any]) -> Any:
    """A ThreadPoolExecutor would refuse a worker thread that outlives the program's main one."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        return outcome.result()
    finally:
        thread.join()


def _may_store_input(subgraph: Subgraph, fed: Sequence[tf.Tensor]) -> bool:
    writers = [op for op in subgraph.ops if any(writes for _, writes in accesses(op))]
    behind_writers = {tensor.name for op in ancestors(writers, subgraph.parents) for tensor in op.inputs}
    return any(tensor.name in behind_writers for tensor in fed)


def _empty_stack(output: tf.Tensor) -> np.ndarray:
    sizes = [size or 0 for size in output.shape.as_list()] if output.shape.rank else []
    return np.zeros([0, *sizes], output.dtype.as_numpy_dtype)


def _stack(values: Sequence[Any]) -> np.ndarray:
    if isinstance(values[0], bytes):  # NumPy's own string type drops trailing zero bytes
        return np.array(values, object)
    if len({np.shape(value) for value in values}) > 1:
        return np.fromiter(values, object)
    return np.stack(values)


def _first_cause(error: Exception) -> str:
    message = getattr(error, "message", str(error))
    unsupported = re.search(r"No registered '(\w+)' OpKernel", message)
    return f"XLA has no {unsupported[1]} op" if unsupported else f"XLA said: {message.strip().splitlines()[0]:.300}"

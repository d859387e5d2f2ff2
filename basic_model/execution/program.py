"""`Program`: Python that calls functions, traced once and then run as one XLA computation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import GRAPH_LOCK, Callables, Endpoints
from basic_model.execution.functions import Function
from basic_model.execution.plan import reads_of, stores_of
from basic_model.execution.tracing import Trace, leaves, packed_like
from basic_model.execution.xla_loop import UnmetRequirementError, in_new_thread, xla_said
from basic_model.execution.xla_rewrites.node import UncompilableError
from basic_model.graph.devices import device_for_xla


class Program:
    """`build(trace, *inputs)` gives a nest of tensors. Each call must have the first one's nest, shapes and types."""

    def __init__(self, session: tf.Session, build: Callable[..., Any]) -> None:
        self._session, self._build = session, build
        self._run: Callable[..., list[Any]] | None = None

    def __call__(self, *inputs: Any) -> Any:
        """The outputs as arrays of their own.

        Raises:
            UncompilableError: On the first call, with nothing changed.
            UnmetRequirementError: The variables are back as they were. Its `outputs` tell how far it came.
        """
        values = leaves(inputs)
        try:
            run = self._run or self._compiled(inputs)
            before = self._read() if self._can_be_undone else []
            unmet, *results = run(*values) if self._run else in_new_thread(partial(run, *values))
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.NotFoundError) as error:
            if self._run:
                raise
            raise UncompilableError(xla_said(error.message)) from None
        self._run = run
        outputs = packed_like(self._outputs, [np.array(result) for result in results])
        if unmet:
            if self._can_be_undone:
                self._put_back(*before)
            raise UnmetRequirementError(self._requirements[unmet - 1], outputs)
        return outputs

    def _compiled(self, inputs: Any) -> Callable[..., list[Any]]:
        with GRAPH_LOCK:
            return Callables(partial(self._endpoints, inputs), on_calling_thread=True).get(self._session, None)

    def _endpoints(self, inputs: Any, config: tf.ConfigProto) -> Endpoints:
        traces = []

        def whole(*fed: tf.Tensor) -> list[tf.Tensor]:
            traces.append(trace := Trace(config))
            with trace.active():
                outputs = self._build(trace, *packed_like(inputs, fed))
            self._outputs = packed_like(outputs, [0] * len(leaves(outputs)))  # the tensors would keep their graphs
            return [trace.unmet, *leaves(outputs)]

        with tf.name_scope("program"):
            feeds = [tf.placeholder(np.asarray(value).dtype, np.shape(value)) for value in leaves(inputs)]
            traced = tf.function(whole, jit_compile=True, autograph=False).get_concrete_function(*feeds)
            with tf.device(device_for_xla(config, {handle.op.device for handle in traced.captured_inputs} or {""})):
                fetches = traced(*feeds)
            self._requirements, handles = traces[0].requirements, list(traces[0].written.values())
            self._can_be_undone = bool(self._requirements and handles)
            reads = reads_of(handles)
            values = [tf.placeholder(read.dtype, read.shape) for read in reads]
            stores = stores_of(handles, values)
        self._read = Function([], reads, session=self._session)
        self._put_back = Function(values, [], [tf.group(stores)], session=self._session)
        return Endpoints(feeds, fetches, [])

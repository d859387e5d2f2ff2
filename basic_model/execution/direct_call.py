"""Running a plan once, on TensorFlow's ordinary kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy.typing as npt
import tensorflow.compat.v1 as tf
from numpy import ndarray

from basic_model.execution import frames, onednn
from basic_model.execution.call_traits import is_tiny, may_store_input
from basic_model.execution.callables import Callables, Endpoints, Run, Value
from basic_model.execution.feeds import Feeds
from basic_model.execution.fused_dense import fuse, layers_to_fuse
from basic_model.execution.plan import Plan
from basic_model.execution.unused_products import skip, unused_products
from basic_model.graph.devices import gpu_in_use
from basic_model.graph.private_api import bare_callable


class DirectCall:
    def __init__(self, plan: Plan) -> None:
        self._feeds = Feeds(plan.feeds)
        self._copies_inputs = may_store_input(plan.subgraph, plan.feeds)
        self._callables = Callables(partial(_endpoints, plan), on_calling_thread=is_tiny(plan.subgraph))
        self._usual: tuple[tf.Session, Callable[..., list[Any]], Run] | None = None
        self._positions = tuple(range(len(plan.outputs)))

    def run(
        self,
        session: tf.Session,
        values: Sequence[npt.ArrayLike],
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
    ) -> list[Value]:
        """Acting calls this at each step, where a Python call takes as long as two ops. So the usual case is inline."""
        feeds = self._feeds
        for value, dtype, shape in zip(values, feeds.dtypes, feeds.accepted):  # noqa: B905
            if self._copies_inputs or type(value) is not ndarray or value.dtype is not dtype or value.shape != shape:
                values = arrays = feeds.arrays(values, self._copies_inputs)
                feeds.check([array.shape for array in arrays])
                break
        usual = self._usual
        if usual is not None and usual[0] is session and options is None and metadata is None:
            results = usual[1](values, None)
        else:
            call = self._callables.get(session, options)
            results = call(*values, run_metadata=metadata)
            if options is None:
                self._usual = session, bare_callable(call), call
        # A result is a view of TensorFlow's tensor, which may be a variable, a constant, an input or another result.
        for index in self._positions:
            if type(results[index]) is ndarray:
                results[index] = results[index].copy()
        return results


def _endpoints(plan: Plan, config: tf.ConfigProto) -> Endpoints:
    changes = _changes(plan, config) if config.graph_options.rewrite_options.disable_meta_optimizer else []

    def rewrite(definition: tf.GraphDef) -> None:
        for change, ops in changes:
            change(ops, definition)

    with tf.name_scope("function"):
        outputs, updates = plan.outputs, plan.updates
        if plan.edges or changes:  # they go into a copy, so that the user's own ops behave as before
            outputs, updates, _ = plan.build({}, rewrite)
        fed = {tensor.name for tensor in plan.feeds}
        fetches = [tf.identity(output) if output.name in fed else output for output in outputs]
        return Endpoints(plan.feeds, fetches, updates if outputs or updates else [tf.no_op()])


def _changes(plan: Plan, config: tf.ConfigProto) -> list[tuple[Callable[[Any, tf.GraphDef], None], Any]]:
    """In place of Grappler's: each rewrite that has something to do, and its ops."""
    subgraph, unused = plan.subgraph, unused_products(plan.subgraph)
    changes: list[tuple[Any, Any]] = [(skip, unused)]
    if not gpu_in_use(config, {op.device for op in subgraph.ops}):
        changes.append((fuse, layers_to_fuse(subgraph) if is_tiny(subgraph) else []))
        changes.append((frames.cluster, frames.casts_of_transposed_bytes(subgraph, config)))
        moved = onednn.convolutions_to_move(subgraph)
        changes.append((onednn.move, [ops for ops in moved if ops[0] not in unused]))
        changes.append(
            (onednn.keep_shapes, [op for op in onednn.convolutions_left(subgraph, moved) if op not in unused])
        )
    return [(change, ops) for change, ops in changes if ops]

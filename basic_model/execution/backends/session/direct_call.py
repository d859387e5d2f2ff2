"""Running a plan once, on TensorFlow's ordinary kernels."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf
from numpy import ndarray

from basic_model.execution.backends.callables import Callables, Endpoints, adding_ops
from basic_model.execution.backends.interface import Value
from basic_model.execution.backends.session import onednn, rewrites
from basic_model.execution.call_traits import is_tiny, may_store_input
from basic_model.execution.computation import placeholders_for
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Glue, PlainRun, Plan
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.devices import gpu_in_use
from basic_model.graph.private_api import config_of

Change = Callable[[tf.GraphDef], None]

_MOST_FED_ON_CALLING_THREAD = 20_000


class DirectCall:
    """Runs a plan as one call of a session's callable. `shapes` are those of the first call's inputs."""

    def __init__(self, plan: Plan, session: tf.Session, shapes: Sequence[Shape]) -> None:
        self._callables = Callables(session, _endpoints(plan, session), _suits_calling_thread(plan, shapes))
        self._copies_inputs = may_store_input(plan.subgraph, plan.feeds)
        # Glue's results stay within its program, and TensorFlow takes them back without a copy.
        self._copied_results = () if isinstance(plan, Glue) else tuple(range(len(plan.outputs)))

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        if self._copies_inputs:
            values = [value.copy() for value in values]
        results = self._callables.run(session, values, options, metadata)
        for position in self._copied_results:
            if type(results[position]) is ndarray:
                results[position] = results[position].copy()
        return results


def _suits_calling_thread(plan: Plan, shapes: Sequence[Shape]) -> bool:
    """Whether handing the ops to other threads would cost more than it gains."""
    if not isinstance(plan, PlainRun):
        return is_tiny(plan.subgraph)
    # An old program's graph may be large through its inputs alone, and its Python may wait for another op.
    n_fed = sum(map(math.prod, shapes))
    may_block = any("PyFunc" in op.type for op in plan.subgraph.ops)
    return is_tiny(plan.subgraph) and n_fed <= _MOST_FED_ON_CALLING_THREAD and not may_block


def _endpoints(plan: Plan, session: tf.Session) -> Endpoints:
    if isinstance(plan, PlainRun):
        return Endpoints(plan.feeds, plan.outputs, plan.updates)
    feeds, outputs, updates = plan.feeds, plan.outputs, plan.updates
    with adding_ops(session, "function"):
        if isinstance(plan, Glue):
            feeds = placeholders_for(plan.input_specs)
            outputs, updates, _ = plan.build(feeds)
        elif (changes := _changes(plan.subgraph, config_of(session))) or plan.edges:
            # The changes and the edges go into a copy, so that the user's own ops stay as they are.
            outputs, updates, _ = plan.build(feeds, partial(_apply, changes))
        # A callable can't fetch what it feeds, and needs something to run.
        fed = {tensor.name for tensor in feeds}
        fetches = [tf.identity(output) if output.name in fed else output for output in outputs]
        if not outputs and not updates:
            updates = [tf.no_op()]
    return Endpoints(feeds, fetches, updates)


def _changes(subgraph: Subgraph, config: tf.ConfigProto) -> list[Change]:
    """The rewrites that have something to do. They take the place of Grappler, which costs a second to start."""
    if not config.graph_options.rewrite_options.disable_meta_optimizer:
        return []
    changes: list[Change] = []

    def add(rewrite: Callable[[Any, tf.GraphDef], None], ops: Sequence[object]) -> None:
        if ops:
            changes.append(partial(rewrite, ops))

    unused = rewrites.unused_products(subgraph)
    add(rewrites.skip_products, unused)
    if gpu_in_use(config, {op.device for op in subgraph.ops}):
        return changes
    add(rewrites.cluster, rewrites.casts_of_transposed_bytes(subgraph, config))
    moved = onednn.convolutions_to_move(subgraph)
    add(onednn.move, [layer for layer in moved if layer[0] not in unused])
    add(onednn.keep_shapes, [op for op in onednn.convolutions_left(subgraph, moved) if op not in unused])
    return changes


def _apply(changes: Sequence[Change], definition: tf.GraphDef) -> None:
    for change in changes:
        change(definition)

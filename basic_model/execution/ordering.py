"""Puts the reads and writes of each variable in one defined order.

`Session.run` lets them race, and XLA picks an order of its own. Here the outputs come first, then each update in
turn; an op runs at the first of these stages that needs it, and within a stage in the order of making.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Edges, Subgraph, ancestors
from basic_model.graph.private_api import read_only_inputs

_READS = frozenset(["ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp"])
_V1_CONTROL_FLOW = frozenset(["Switch", "Enter"])


def accesses(op: tf.Operation) -> Iterator[tuple[str, bool]]:
    """For each variable that `op` uses: its handle's name, and whether `op` may change it."""
    if op.type == "Identity":
        return
    for position, handle in enumerate(op.inputs):
        if handle.dtype == tf.resource:
            while handle.op.type == "Identity":
                handle = handle.op.inputs[0]
            yield handle.name, op.type not in _READS and position not in read_only_inputs(op)


def ordering_edges(subgraph: Subgraph, outputs: Sequence[tf.Tensor], updates: Sequence[tf.Operation]) -> Edges:
    """The control edges that `subgraph` lacks for that order."""
    stages = _stages(subgraph, outputs, updates)
    # The sort is stable, and no op is in an earlier stage than what it waits for.
    sequence = sorted(subgraph.ops, key=stages.__getitem__)
    order = _Order(sequence, [*(output.op for output in outputs), *updates])
    last_writes: dict[str, list[tf.Operation]] = defaultdict(list)
    reads_since: dict[str, list[tf.Operation]] = defaultdict(list)
    for op in sequence:
        for parent in subgraph.parents(op):
            order.note(parent, op)
        for handle, writes in accesses(op):
            rivals = last_writes[handle]
            if writes:
                rivals = rivals + reads_since[handle]
            for rival in rivals:
                order.enforce(rival, op)
            if not writes:
                reads_since[handle].append(op)
            elif op.type in _V1_CONTROL_FLOW:
                # It may not be taken, so the accesses before it still count.
                last_writes[handle].append(op)
            else:
                last_writes[handle] = [op]
                reads_since[handle] = []
    return order.edges


class _Order:
    """What is known to run before each op of a sequence. A set of ops is an integer with one bit for each."""

    def __init__(self, sequence: Sequence[tf.Operation], results: Sequence[tf.Operation]) -> None:
        self.edges: dict[tf.Operation, list[tf.Operation]] = {}
        self._bit = {op: 1 << index for index, op in enumerate(sequence)}
        self._before: dict[tf.Operation, int] = defaultdict(int)
        self._results = [op for op in results if op in self._bit]

    def note(self, earlier: tf.Operation, later: tf.Operation) -> None:
        """Record that `later` waits for `earlier`."""
        self._before[later] |= self._before[earlier] | self._bit[earlier]

    def enforce(self, earlier: tf.Operation, later: tf.Operation) -> None:
        """Add an edge, unless `later` waits for `earlier` already."""
        if earlier is later:
            return
        sources = [earlier]
        if earlier.type in _V1_CONTROL_FLOW:
            # An edge out of a 1.x cond or loop would carry its dead branches along, so wait for its results.
            sources = [op for op in self._results if self._bit[op] < self._bit[later] and self._waits(op, earlier)]
        for source in sources:
            if not self._waits(later, source):
                self.edges.setdefault(later, []).append(source)
                self.note(source, later)

    def _waits(self, later: tf.Operation, earlier: tf.Operation) -> bool:
        return bool(self._before[later] & self._bit[earlier])


def _stages(
    subgraph: Subgraph, outputs: Sequence[tf.Tensor], updates: Sequence[tf.Operation]
) -> dict[tf.Operation, int]:
    """The stage of each op: 0 if the outputs need it, and n if update n is the first to need it."""
    stages = dict.fromkeys(subgraph.ops, 0)
    for number, update in reversed(list(enumerate(updates, 1))):
        stages.update(dict.fromkeys(ancestors([update], subgraph.parents), number))
    # An update is often a group, which is a NoOp that waits for its members.
    update_parts = ancestors(updates, lambda op: op.control_inputs if op.type == "NoOp" else ())
    output_ops = [output.op for output in outputs if output.op in stages]
    behind_outputs = ancestors(output_ops, lambda op: () if op in update_parts else subgraph.parents(op))
    # The ops behind the outputs run as early as they can: in the stage of the last update that they wait for.
    for op in subgraph.ops:
        if op in behind_outputs and op not in update_parts:
            parents = [parent for parent in subgraph.parents(op) if parent.type != "NextIteration"]
            stages[op] = max((stages[parent] for parent in parents), default=0)
    return stages

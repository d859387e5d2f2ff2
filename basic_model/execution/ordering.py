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
    sequence = sorted(subgraph.ops, key=stages.__getitem__)  # stable, and ops never precede what they wait for
    bit = {op: 1 << index for index, op in enumerate(sequence)}
    results = [op for op in [*(output.op for output in outputs), *updates] if op in bit]
    follows: dict[tf.Operation, int] = defaultdict(int)  # op -> the bits of all that certainly ran before it
    last_write: dict[str, list[tf.Operation]] = defaultdict(list)
    reads_since: dict[str, list[tf.Operation]] = defaultdict(list)
    edges: dict[tf.Operation, list[tf.Operation]] = {}

    def stand_ins(earlier: tf.Operation, op: tf.Operation) -> list[tf.Operation]:
        """An edge out of a 1.x cond or loop would carry its dead branches along, so wait for its results."""
        if earlier.type not in _V1_CONTROL_FLOW:
            return [earlier]
        return [result for result in results if bit[result] < bit[op] and follows[result] & bit[earlier]]

    for op in sequence:
        for parent in subgraph.parents(op):
            follows[op] |= follows[parent] | bit[parent]
        for handle, writes in accesses(op):
            rivals = [*last_write[handle], *(reads_since[handle] if writes else ())]
            for earlier in [other for rival in rivals if rival is not op for other in stand_ins(rival, op)]:
                if not follows[op] & bit[earlier]:
                    edges.setdefault(op, []).append(earlier)
                    follows[op] |= follows[earlier] | bit[earlier]
            if writes and op.type not in _V1_CONTROL_FLOW:
                last_write[handle], reads_since[handle] = [op], []
            else:
                (last_write if writes else reads_since)[handle].append(op)
    return edges


def _stages(
    subgraph: Subgraph, outputs: Sequence[tf.Tensor], updates: Sequence[tf.Operation]
) -> dict[tf.Operation, int]:
    """0 for what the outputs need, and n for what update n is the first to need."""
    stages = dict.fromkeys(subgraph.ops, 0)
    for number, update in reversed(list(enumerate(updates, 1))):
        stages.update(dict.fromkeys(ancestors([update], subgraph.parents), number))
    update_parts = ancestors(updates, lambda op: op.control_inputs if op.type == "NoOp" else ())
    behind_outputs = ancestors(
        (output.op for output in outputs if output.op in stages),
        lambda op: () if op in update_parts else subgraph.parents(op),
    )
    for op in subgraph.ops:
        if op in behind_outputs and op not in update_parts:  # as early as the updates that it waits for allow
            parents = [parent for parent in subgraph.parents(op) if parent.type != "NextIteration"]
            stages[op] = max((stages[parent] for parent in parents), default=0)
    return stages

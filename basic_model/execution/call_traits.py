"""What the ops behind a call say about how it may be run."""

import re
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.ordering import accesses
from basic_model.execution.subgraph import Subgraph, ancestors

CONVOLUTION = re.compile(r"(Depthwise)?Conv\d[Dd]")

_MAX_WEIGHTS_ON_CALLING_THREAD = 100_000
# Convolutions are heavy whatever their size, and the others may wait for an op that needs a second thread.
_NEEDS_THREAD_POOL = re.compile("Conv|Queue|Collective|Barrier|Stage|Mutex|Iterator")
# These may keep a tensor without a resource.
_STORES = re.compile("^Assign$|Enqueue|Insert|Stage|SessionHandle")


def is_tiny(subgraph: Subgraph) -> bool:
    """Whether handing the ops to other threads costs more than it gains. It isn't timed, so that runs repeat."""
    reads = {op.inputs[0].name: op.outputs[0].shape for op in subgraph.ops if op.type == "ReadVariableOp"}
    reads |= {tensor.name: tensor.shape for tensor in subgraph.inputs if tensor.op.type == "VariableV2"}
    weights = sum(shape.num_elements() or 0 for shape in reads.values())
    heavy = any(_NEEDS_THREAD_POOL.search(node.op) for node in subgraph.nodes)
    return weights <= _MAX_WEIGHTS_ON_CALLING_THREAD and not heavy


def may_store_input(subgraph: Subgraph, feeds: Sequence[tf.Tensor]) -> bool:
    """Whether a fed array may end up in a variable, where it would still share the caller's memory."""
    writers = [op for op in subgraph.ops if _STORES.search(op.type) or any(writes for _, writes in accesses(op))]
    behind_writers = {tensor.name for op in ancestors(writers, subgraph.parents) for tensor in op.inputs}
    return any(tensor.name in behind_writers for tensor in feeds)


def has_convolution(subgraph: Subgraph) -> bool:
    return any(CONVOLUTION.match(node.op) for node in subgraph.nodes)


def unsaved_random_advice(name: str) -> str:
    return (
        f"{name!r} is a tf.random op, so this run can't be repeated exactly: checkpoints can't hold its state and XLA "
        "ignores its seed. Draw from the module's `random` instead"
    )

"""`contrib.graph_editor`: walking a graph, and computing a part of it again from other inputs."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import lacking, load, unsupported

__all__ = ["filter_ops", "filter_ops_from_regex", "get_backward_walk_ops", "get_forward_walk_ops", "graph_replace"]

_selector = load("tensorflow.python.ops.op_selector")
get_backward_walk_ops = _selector.get_backward_walk_ops


def filter_ops(ops: Any, positive_filter: Any) -> list[tf.Operation]:
    return [op for op in _selector.make_list_of_op(ops) if positive_filter is True or positive_filter(op)]


def filter_ops_from_regex(ops: Any, regex: str | re.Pattern[str]) -> list[tf.Operation]:
    return filter_ops(ops, lambda op: re.search(regex, op.name))


@lacking("control_outputs")
def get_forward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Callable[[tf.Operation], bool] | None = None,
    stop_at_ts: Iterable[tf.Tensor] = (),
    control_outputs: Any = None,
) -> list[tf.Operation]:
    """The ops that depend on the seeds. A tensor among the seeds stands for the ops that read it."""
    allowed = set(_selector.make_list_of_op(within_ops)) if within_ops else None
    stops = {tensor.ref() for tensor in _selector.make_list_of_t(stop_at_ts)}
    seeds: list[tf.Operation] = []
    for seed in seed_ops if _selector.is_iterable(seed_ops) else [seed_ops]:
        seeds += seed.consumers() if tf.is_tensor(seed) else [seed]
    seeds = [op for op in dict.fromkeys(seeds) if allowed is None or op in allowed]

    walk, seen = list(seeds), set(seeds)
    # The list grows while it is read.
    for op in walk:
        readers = [reader for tensor in op.outputs if tensor.ref() not in stops for reader in tensor.consumers()]
        for reader in readers:
            is_within = (allowed is None or reader in allowed) and (within_ops_fn is None or within_ops_fn(reader))
            if is_within and reader not in seen:
                seen.add(reader)
                walk.append(reader)
    return walk if inclusive else walk[len(seeds) :]


@lacking("src_scope", "reuse_dst_scope")
def graph_replace(
    target_ts: Any,
    replacement_ts: Mapping[tf.Tensor, tf.Tensor],
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:
    """Copies of the targets, computed from the values of `replacement_ts` in place of its keys."""
    new_tensors = {old.ref(): new for old, new in replacement_ts.items()}
    new_ops: dict[tf.Operation, tf.Operation] = {}
    targets = tf.nest.flatten(target_ts)
    graph = targets[0].graph
    needed = set(get_backward_walk_ops(targets, stop_at_ts=list(replacement_ts), control_inputs=True))
    with graph.as_default(), tf.name_scope(dst_scope or None):
        # Outside loops, an op comes after its inputs in this list.
        for op in filter(needed.__contains__, graph.get_operations()):
            reads_a_copy = any(tensor.ref() in new_tensors for tensor in op.inputs)
            if reads_a_copy or new_ops.keys() & op.control_inputs:
                new_ops[op] = _copy(op, new_tensors, new_ops)
                for old, new in zip(op.outputs, new_ops[op].outputs, strict=True):
                    new_tensors.setdefault(old.ref(), new)
    if not new_ops:
        raise ValueError("None of the targets depends on a tensor that is replaced.")
    return tf.nest.map_structure(lambda tensor: new_tensors.get(tensor.ref(), tensor), target_ts)


def _copy(
    op: tf.Operation, new_tensors: Mapping[Any, tf.Tensor], new_ops: Mapping[tf.Operation, tf.Operation]
) -> tf.Operation:
    """Add a copy of `op` to its graph, which reads the copies of its inputs where there are any."""
    if op.type in ("Enter", "RefEnter", "Switch", "RefSwitch"):
        raise NotImplementedError(unsupported(f"graph_replace through a loop or a condition, such as at {op.name},"))
    inputs = [new_tensors.get(tensor.ref(), tensor) for tensor in op.inputs]
    # `_class` and `_output_shapes` describe the old op's place and shapes, which other inputs may change.
    attributes = {key: value for key, value in op.node_def.attr.items() if key not in ("_class", "_output_shapes")}
    with tf.device(op.device), tf.control_dependencies([new_ops.get(other, other) for other in op.control_inputs]):
        return op.graph.create_op(op.type, inputs, [tensor.dtype for tensor in op.outputs], None, op.name, attributes)

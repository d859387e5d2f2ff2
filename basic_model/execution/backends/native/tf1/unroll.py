"""A copy of a 1.x plan for inputs of fixed shapes, with its loops unrolled.

There TensorFlow can work out all that follows from the shapes, such as the steps of an RNN or the size of a draw.
Each op outside the loops keeps its name, which leads back to the original.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.limits import MOST_OPS
from basic_model.execution.backends.native.tf1 import tensor_arrays
from basic_model.execution.feeds import Shape
from basic_model.execution.node_defs import declared_attributes
from basic_model.execution.plan import Plan
from basic_model.execution.subgraph import Edges, Subgraph, ancestors
from basic_model.graph.private_api import constant_value, is_stateful, takes_reference

_ENTRIES = ("Enter", "RefEnter")
# What a step starts from.
_STARTS = (*_ENTRIES, "Merge")
# The stateful ops that a loop may have, besides those of its arrays and stacks.
_READS = ("ReadVariableOp", "ResourceGather", "VariableShape")

# The ops of one loop, from its entries to its exits. Each comes after those that it takes from in the same step.
Loop = tuple[tf.Operation, ...]


def unrolled(plan: Plan, shapes: Sequence[Shape]) -> Plan:
    """A copy of `plan` for inputs of these shapes, without loops.

    Raises:
        DeclinedError: A loop has effects, or its steps don't follow from the shapes.
    """
    subgraph = plan.subgraph
    library = subgraph.definition()
    del library.node[:]
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(library, name="")
            copy = _UnrolledCopy(plan.feeds, shapes)
            for op in dict.fromkeys(handle.op for handle in plan.variables):
                copy.add(op)
            for part in _parts_in_order(subgraph):
                if isinstance(part, tuple):
                    copy.add_loop(part, subgraph)
                else:
                    copy.add(part)
            return copy.finished(plan)
    except (ValueError, KeyError) as error:
        raise DeclinedError(f"its ops don't fit inputs of these shapes: {error!s:.200}") from None


def _parts_in_order(subgraph: Subgraph) -> Iterator[tf.Operation | Loop]:
    """The loops, and the ops outside them. They keep the order of their making, which `ordering.py` goes by."""
    earlier = {op: [other for other in subgraph.parents(op) if other.type != "NextIteration"] for op in subgraph.ops}
    parts: list[tf.Operation | Loop] = list(subgraph.ops)
    # For each op, the position of its part. A loop takes that of its first op.
    positions = {op: position for position, op in enumerate(subgraph.ops)}
    for loop in _loops(earlier):
        position = min(positions[op] for op in loop)
        parts[position] = loop
        positions.update(dict.fromkeys(loop, position))

    sorter: TopologicalSorter[int] = TopologicalSorter()
    for op, others in earlier.items():
        sorter.add(positions[op], *{positions[other] for other in others} - {positions[op]})
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        position = heapq.heappop(ready)
        yield parts[position]
        sorter.done(position)


def _loops(earlier: Edges) -> list[Loop]:
    """The ops of each loop. An op is in the loop of any op that it waits for, unless that is an exit."""
    frames: dict[tf.Operation, bytes] = {}
    members = defaultdict(list)
    for op in TopologicalSorter(earlier).static_order():
        frame = next((frames[other] for other in earlier[op] if other in frames and other.type != "Exit"), None)
        if op.type in _ENTRIES:
            if frame is not None:
                raise DeclinedError(f"it has a 1.x loop inside another, at {op.name!r}")
            frame = op.get_attr("frame_name")
        if frame is not None:
            _check_in_loop(op)
            frames[op] = frame
            members[frame].append(op)
    return list(map(tuple, members.values()))


def _check_in_loop(op: tf.Operation) -> None:
    if op.type in _ENTRIES or op.type in _READS or tensor_arrays.is_array_op(op):
        return
    is_cond = op.type == "Switch" and op.inputs[1].op.type != "LoopCond"
    if is_cond or is_stateful(op) or any(takes_reference(op, position) for position in range(len(op.inputs))):
        raise DeclinedError(f"native code has no {op.type} op inside a 1.x loop, as at {op.name!r}")


class _UnrolledCopy:
    """Builds ops again in the default graph."""

    def __init__(self, feeds: Sequence[tf.Tensor], shapes: Sequence[Shape]) -> None:
        self._graph = tf.get_default_graph()
        self._fed = {
            feed.name: tf.placeholder(feed.dtype.base_dtype, shape, "unrolled/input")
            for feed, shape in zip(feeds, shapes, strict=True)
        }
        # By the original's names: a tensor, an array or a stack. Within a loop, those of the latest step.
        self._values: dict[str, Any] = {}
        self._ops: dict[tf.Operation, tf.Operation] = {}

    def add(self, op: tf.Operation) -> None:
        """Copy an op that lies outside the loops, or that is the entry of one."""
        waits = [self._ops[other] for other in op.control_inputs if other in self._ops]
        if op.type in _ENTRIES:
            self._give(op, self._inputs(op), waits)
        elif tensor_arrays.is_array_op(op):
            inputs = self._inputs(op)
            # Its results are dead if an input is. A control edge only tells that if it comes from an Identity.
            waits += [tf.identity(item, "unrolled/wait").op for item in inputs if isinstance(item, tf.Tensor)]
            with tf.name_scope("unrolled/"):
                outputs = tensor_arrays.outputs_of(op, inputs)
            self._give(op, outputs, waits)
        else:
            with tf.control_dependencies(waits):
                # A name that ends in a slash is taken as it is.
                self._ops[op] = self._build(op, f"{op.name}/")

    def add_loop(self, loop: Loop, subgraph: Subgraph) -> None:
        ops_of_type = defaultdict(list)
        for op in loop:
            ops_of_type[op.type].append(op)
        entries = [op for op in loop if op.type in _ENTRIES]
        merges, exits = ops_of_type["Merge"], ops_of_type["Exit"]
        (condition,) = ops_of_type["LoopCond"]
        each_step = [op for op in loop if op.type not in (*_STARTS, "Exit")]
        behind_condition = ancestors([condition], lambda op: () if op.type in _STARTS else subgraph.parents(op))
        for_condition = [op for op in each_step if op in behind_condition]
        for_body = [op for op in each_step if op not in behind_condition]

        for op in entries:
            self.add(op)
        self._carry(merges, position=0)
        with tf.name_scope("unrolled/"):
            with tf.control_dependencies([self._ops[op] for op in entries]):
                start = tf.no_op()
            n_ops_before = len(self._graph.get_operations())
            with tf.control_dependencies([start]):
                while self._goes_on(condition, for_condition):
                    self._step(for_body)
                    self._carry(merges, position=1)
            # All its ops run, as any of them may raise an error.
            with tf.control_dependencies([start, *self._graph.get_operations()[n_ops_before:]]):
                end = tf.no_op()
        self._step(ops_of_type["Switch"])
        for op in exits:
            self._give(op, self._inputs(op), [end])

    def finished(self, plan: Plan) -> Plan:
        outputs = list(map(self._value, plan.outputs))
        if not all(isinstance(output, tf.Tensor) for output in outputs):
            raise DeclinedError("it fetches the handle of a TensorArray")
        updates = [self._ops[op] for op in plan.updates if op in self._ops]
        return type(plan)(list(self._fed.values()), outputs, updates)

    def _goes_on(self, condition: tf.Operation, ops: Sequence[tf.Operation]) -> bool:
        if self._graph.version > MOST_OPS:
            message = f"unrolled, it has over {MOST_OPS} ops, which would take long to compile"
            raise DeclinedError(message, is_slower=True)
        self._step(ops)
        return bool(tensor_arrays.known(self._value(condition.outputs[0]), condition))

    def _step(self, ops: Iterable[tf.Operation]) -> None:
        """Copy ops of a loop for one step. None of them has an effect, so their control edges are dropped."""
        for op in ops:
            inputs = self._inputs(op)
            if op.type in ("Switch", "LoopCond", "NextIteration", "Identity"):
                self._note(op, [inputs[0]] * len(op.outputs))
            elif tensor_arrays.is_array_op(op):
                self._note(op, tensor_arrays.outputs_of(op, inputs))
            elif op.outputs:
                self._build(op, op.type)

    def _carry(self, merges: Sequence[tf.Operation], position: int) -> None:
        """Give each merge its input at `position`: 0 for the initial value, and 1 for that of the step before."""
        values = [self._value(merge.inputs[position]) for merge in merges]
        for merge, value in zip(merges, values, strict=True):
            # Otherwise each step would work out a counter from its start.
            count = constant_value(value) if isinstance(value, tf.Tensor) and value.dtype == tf.int32 else None
            self._values[merge.outputs[0].name] = value if count is None else tf.constant(count, name="unrolled/count")

    def _build(self, op: tf.Operation, name: str) -> tf.Operation:
        inputs = self._inputs(op)
        if not all(isinstance(item, tf.Tensor) for item in inputs):
            raise DeclinedError(f"its {op.type} op {op.name!r} takes a TensorArray")
        copy = self._graph.create_op(op.type, inputs, name=name, attrs=declared_attributes(op.node_def))
        self._note(op, copy.outputs)
        return copy

    def _give(self, op: tf.Operation, outputs: Sequence[Any], waits: Sequence[tf.Operation]) -> None:
        """Set the outputs of an op that has no copy. At most one of them may be a tensor."""
        with tf.control_dependencies(waits):
            outputs = [tf.identity(item, f"{op.name}/") if isinstance(item, tf.Tensor) else item for item in outputs]
            tensors = [item for item in outputs if isinstance(item, tf.Tensor)]
            self._ops[op] = tensors[0].op if tensors else tf.no_op(f"{op.name}/")
        self._note(op, outputs)

    def _note(self, op: tf.Operation, outputs: Sequence[Any]) -> None:
        self._values.update(zip([tensor.name for tensor in op.outputs], outputs, strict=True))

    def _inputs(self, op: tf.Operation) -> list[Any]:
        return list(map(self._value, op.inputs))

    def _value(self, tensor: tf.Tensor) -> Any:
        return self._fed[tensor.name] if tensor.name in self._fed else self._values[tensor.name]

"""A plan's loops and conds for inputs of known shapes, with plain tensors in place of their arrays and stacks.

A loop keeps values of each turn for its gradient, on stacks that have no bound. Some of them are shapes, which the
bridge needs as constants, and it has no form at all for what a cond keeps. So the plan is built again, with all
that follows from the shapes worked out. Loops stay loops, so compiling takes as long for any length.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.static.assembly import Assembly
from basic_model.execution.backends.bridge.static.draft import Draft
from basic_model.execution.backends.bridge.static.interpreter import Interpreter, is_list_op
from basic_model.execution.backends.bridge.static.routines import Routine, in_order
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.plan import Glue, Plan
from basic_model.execution.variables import spec_of


class Static(NamedTuple):
    """The shapes of the outputs, and the ops from which the new nodes come."""

    shapes: list[tf.TensorShape]
    ops: list[tf.Operation]


def needs_static_shapes(plan: Plan) -> bool:
    """Whether the plan has TensorArrays or stacks. Glue doesn't count, as it is traced with static shapes."""
    return not isinstance(plan, Glue) and any(map(is_list_op, plan.subgraph.nodes))


def make_static(plan: Plan, shapes: Sequence[tf.TensorShape], definition: tf.GraphDef) -> Static:
    """Rewrites the definition of a copy of `plan` for feeds of these shapes."""
    inputs = [*plan.feeds, *plan.variables]
    nodes = in_order(definition.node, [node.name for node in definition.node])
    routine = Routine([tensor.name for tensor in inputs], nodes, [tensor.name for tensor in plan.outputs])
    with tf.Graph().as_default(), tf.name_scope("static"):
        draft = Draft()
        arguments = [draft.placeholder(feed.dtype, shape) for feed, shape in zip(plan.feeds, shapes, strict=True)]
        for spec in map(spec_of, plan.variables):
            arguments.append(tf.raw_ops.VarHandleOp(dtype=spec.dtype, shape=spec.shape))
            draft.regions[arguments[-1].op] = draft.root
        outputs = Interpreter(draft, definition.library.function).run(routine, arguments)
        results = [output for output in outputs if isinstance(output, tf.Tensor)]
        if len(results) < len(outputs):
            raise DeclinedError("it fetches a TensorArray itself")
        assembly = Assembly(draft, {new.name: old.name for new, old in zip(arguments, inputs, strict=True)}, results)

    ends = _ends(plan, list(map(assembly.name_of, results)), assembly.waits)
    used = {name for node in nodes for name in node.input}
    # An import refuses to map an input that nothing takes.
    kept = _identities("static_inputs", [(item.name, item.dtype) for item in inputs if item.name in used], [])
    del definition.node[:], definition.library.function[:]
    definition.node.extend([kept, *assembly.nodes, *ends])
    definition.library.function.extend(assembly.functions)
    return Static([result.shape for result in results], [op for op in draft.regions if op not in draft.controls])


def _ends(plan: Plan, sources: Sequence[str], waits: Sequence[str]) -> list[tf.NodeDef]:
    """Nodes with the names of the plan's outputs and updates."""
    inside = set(plan.subgraph.ops)
    given: dict[str, dict[int, tuple[str, tf.DType]]] = defaultdict(dict)
    for output, source in zip(plan.outputs, sources, strict=True):
        if output.op in inside:
            given[output.op.name][output.value_index] = source, output.dtype
    ends = [
        # Any tensor will do for an op's outputs that aren't wanted.
        _identities(name, [found.get(index, found[max(found)]) for index in range(max(found) + 1)], waits)
        for name, found in given.items()
    ]
    updates = dict.fromkeys(op.name for op in plan.updates if op in inside and op.name not in given)
    return ends + [_identities(name, [], waits) for name in updates]


def _identities(name: str, inputs: Sequence[tuple[str, tf.DType]], waits: Sequence[str]) -> tf.NodeDef:
    node = tf.NodeDef(name=name, op="NoOp", input=[*(source for source, _ in inputs), *waits])
    if inputs:
        node.op = "IdentityN"
        node.attr["T"].list.type.extend(dtype.as_datatype_enum for _, dtype in inputs)
    return node

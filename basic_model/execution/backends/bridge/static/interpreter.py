"""Goes through the nodes of a plan, and builds each in a draft."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from basic_model.execution.backends.bridge.static import control
from basic_model.execution.backends.bridge.static.control import Values
from basic_model.execution.backends.bridge.static.draft import Draft
from basic_model.execution.backends.bridge.static.lists import ListOp
from basic_model.execution.backends.bridge.static.routines import Routine
from basic_model.execution.backends.bridge.static.values import Value
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.node_defs import data_inputs, declared_attributes, output_types
from basic_model.execution.subgraph import function_references
from basic_model.execution.variables import spec_of
from basic_model.graph.private_api import op_definition

_PASSING = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "PlaceholderWithDefault", "NoOp")
# The session raises for their indices even if nothing uses the result.
_INDEXING = ("GatherV2", "GatherNd", "StridedSlice", "SparseSoftmaxCrossEntropyWithLogits")


class Interpreter:
    """Builds the nodes of routines in a draft. It drops control edges, and keeps ops with effects in order."""

    def __init__(self, draft: Draft, functions: Iterable[FunctionDef]) -> None:
        self._draft = draft
        self._routines = {function.signature.name: Routine.of_function(function) for function in functions}
        self._makers: dict[bytes, Any] = {}
        # For each variable's handle, how many ops have changed it so far.
        self._versions: Counter[str] = Counter()

    def run(self, routine: Routine, arguments: Sequence[Value]) -> Values:
        given = dict(zip(routine.arguments, arguments, strict=True))
        values = dict(given)
        for node in routine.nodes:
            outputs = self._outputs(node, [values[name] for name in data_inputs(node)])
            named = {f"{node.name}:{index}": output for index, output in enumerate(outputs)}
            # One output of an op may be fed.
            values.update({name: output for name, output in named.items() if name not in given})
        return tuple(values[name] for name in routine.results)

    def _outputs(self, node: tf.NodeDef, inputs: list[Any]) -> Sequence[Value]:
        draft = self._draft
        if node.op in _PASSING:
            return inputs
        if node.op in ("While", "StatelessWhile"):
            return self._loop(node, tuple(inputs))
        if node.op in ("If", "StatelessIf", "Case", "StatelessCase"):
            return self._cond(node, inputs[0], inputs[1:])
        if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            return self.run(self._routines[node.attr["f"].func.name], inputs)
        if is_list_op(node) or not all(isinstance(item, tf.Tensor) for item in inputs):
            return ListOp(draft, node).outputs(inputs)
        if (sizes := _sizes(node, inputs)) is not None:
            return list(map(draft.constant, sizes, output_types(node)))
        if node.op == "ReadVariableOp":
            return [self._read(inputs[0])]
        if op_definition(node.op).is_stateful:
            return self._effect(node, inputs)
        if node.op in _INDEXING and any(draft.known(item) is None for item in inputs[1:]):
            return self._effect(node, inputs)
        # Nodes that differ only by name share a maker, by which the draft knows them for equal.
        key = tf.NodeDef(op=node.op, attr=declared_attributes(node)).SerializeToString(deterministic=True)
        return draft.build(self._makers.setdefault(key, partial(_copied_outputs, node)), *inputs)

    def _read(self, handle: tf.Tensor) -> tf.Tensor:
        """Read a variable, outside each loop that doesn't change it. The gradient then keeps no copy for each turn."""
        lineage = self._draft.region.lineage()
        floor = next(region for region in lineage if not region.is_loop or handle.name in region.written)
        return self._draft.build_in(floor, _value_of, handle, self._versions[handle.name])

    def _effect(self, node: tf.NodeDef, inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
        op = _copied(node, inputs)
        self._draft.add_effect(op)
        if node.op != "ResourceGather":
            changed = [item.name for item in inputs if item.dtype == tf.resource]
            self._versions.update(changed)
            for region in self._draft.region.lineage():
                region.written.update(changed)
        return op.outputs

    def _cond(self, node: tf.NodeDef, selector: tf.Tensor, arguments: list[Value]) -> Values:
        names = [reference.name for reference in function_references(node)]
        if node.op.endswith("If"):
            names = [node.attr[side].func.name for side in ("then_branch", "else_branch")]
            selector = self._truth(node, selector)
        branches = [partial(self.run, self._routines[name], arguments) for name in names]
        return control.cond(self._draft, node.name, selector, branches)

    def _loop(self, node: tf.NodeDef, firsts: tuple[Any, ...]) -> Values:
        condition, body = (self._routines[node.attr[part].func.name] for part in ("cond", "body"))
        unchanged = set(filter(body.passes_on, range(len(firsts))))
        constants = {body.arguments[position]: firsts[position] for position in unchanged}
        steps = {}
        for position, first in enumerate(firsts):
            is_integer = isinstance(first, tf.Tensor) and first.dtype.is_integer and first.shape.rank == 0
            if is_integer and (step := body.step(position)):
                sign, name = step
                constant = body.constant(name)
                size = self._outputs(constant, [])[0] if constant else constants.get(name)
                if size is not None and (known := self._draft.known(size)) is not None:
                    steps[position] = sign * int(known)

        def goes_on(values: Values) -> tf.Tensor:
            return self._truth(node, self.run(condition, values)[0])

        loop = control.Loop(node.name, goes_on, partial(self.run, body), steps, unchanged)
        return control.loop(self._draft, loop, firsts)

    def _truth(self, node: tf.NodeDef, condition: Any) -> tf.Tensor:
        if condition.shape.rank != 0 or condition.dtype != tf.bool:
            raise DeclinedError(f"the condition of {node.name!r} isn't a boolean scalar")
        return condition


def is_list_op(node: tf.NodeDef) -> bool:
    return "TensorList" in node.op or node.op.startswith("Optional")


def _sizes(node: tf.NodeDef, inputs: Sequence[tf.Tensor]) -> list[Any] | None:
    """The outputs of an op that only asks for shapes, if those are static."""
    if node.op == "VariableShape":
        shapes = [spec_of(inputs[0]).shape]
    elif node.op in ("Shape", "ShapeN", "Size", "Rank"):
        shapes = [item.shape for item in inputs]
    else:
        return None
    if not all(shape.is_fully_defined() for shape in shapes):
        return None
    if node.op in ("Size", "Rank"):
        return [shapes[0].num_elements() if node.op == "Size" else shapes[0].rank]
    return [shape.as_list() for shape in shapes]


def _copied(node: tf.NodeDef, inputs: Sequence[tf.Tensor]) -> tf.Operation:
    return tf.get_default_graph().create_op(node.op, list(inputs), name=node.name, attrs=declared_attributes(node))


def _copied_outputs(node: tf.NodeDef, *inputs: tf.Tensor) -> list[tf.Tensor]:
    return list(_copied(node, inputs).outputs)


def _value_of(handle: tf.Tensor, _version: int) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=spec_of(handle).dtype)

"""A draft as a definition, with a function for each region, and without the ops that nothing needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from basic_model.execution.backends.bridge.static.draft import Control, Draft, Region
from basic_model.execution.node_defs import names_in_function
from basic_model.execution.subgraph import ancestors
from basic_model.graph.private_api import is_stateful


class Assembly:
    """Turns a draft into the nodes and functions of a definition.

    `inputs` maps the name of each of the draft's placeholders and variables to its name in the definition.

    Attributes:
        nodes: The nodes outside all loops and conds.
        functions: The functions that the loops and conds run.
        waits: The control inputs for a node that comes after all effects.
    """

    def __init__(self, draft: Draft, inputs: Mapping[str, str], results: Sequence[tf.Tensor]) -> None:
        self._draft = draft
        self._names = dict(inputs)
        self._needed = _needed(draft, results)
        self._ops: dict[Region, list[tf.Operation]] = defaultdict(list)
        for op in tf.get_default_graph().get_operations():
            if op in self._needed and op.type not in ("Placeholder", "VarHandleOp"):
                self._ops[draft.regions[op]].append(op)
        self.functions: list[FunctionDef] = []
        self.nodes, _, self.waits = self._nodes(draft.root)

    def name_of(self, tensor: tf.Tensor) -> str:
        return self._names.get(tensor.name, tensor.name)

    def _nodes(self, region: Region) -> tuple[list[tf.NodeDef], list[tf.Tensor], list[str]]:
        """A region's nodes, the tensors that they take, and the control input from its last stateful node."""
        nodes, used = [], []
        waits: list[str] = []
        for op in self._ops[region]:
            node, inputs = tf.NodeDef(), list(op.inputs)
            node.CopyFrom(op.node_def)
            if op in self._draft.controls:
                inputs = self._make_control(node, self._draft.controls[op])
            node.input[:] = map(self.name_of, inputs)
            if is_stateful(op) or op in self._draft.controls:
                node.input.extend(waits)
                waits = [f"^{node.name}"]
            nodes.append(node)
            used += inputs
        return nodes, used, waits

    def _make_control(self, node: tf.NodeDef, control: Control) -> list[tf.Tensor]:
        """Turns the marker into the loop or cond, and gives its inputs."""
        if control.selector is None:
            kept = [position for position, tensor in enumerate(control.carried) if tensor.op in self._needed]
        else:
            kept = [position for position, tensor in enumerate(control.results) if tensor.op in self._needed]
        self._names.update({control.results[at].name: f"{node.name}:{index}" for index, at in enumerate(kept)})
        bodies = list(map(self._nodes, control.regions))
        outputs = [[control.outputs[at][side] for at in kept] for side in range(len(bodies))]
        used = [tensor for (_, taken, _), given in zip(bodies, outputs, strict=True) for tensor in [*taken, *given]]
        outer = {tensor.name: tensor for tensor in used if self._draft.regions[tensor.op] not in control.regions}
        # Each function has its own copy of a constant, so that the bridge knows its value there.
        constants = [tensor.op.node_def for tensor in outer.values() if tensor.op.type == "Const"]
        captured = [tensor for tensor in outer.values() if tensor.op.type != "Const"]

        if control.selector is None:
            (nodes, _, waits), arguments = bodies[0], [*(control.carried[at] for at in kept), *captured]
            node.op = "While"
            node.attr["body"].func.name = self._function(arguments, constants + nodes, outputs[0] + captured, waits)
            node.attr["cond"].func.name = self._function(arguments, [], arguments[:1], [])
            _set_types(node, "T", arguments)
            return [*(control.firsts[at] for at in kept), *captured]

        names = [
            self._function(captured, constants + nodes, given, waits)
            for (nodes, _, waits), given in zip(bodies, outputs, strict=True)
        ]
        if control.selector.dtype == tf.bool:
            node.op = "If"
            node.attr["Tcond"].type = tf.bool.as_datatype_enum
            node.attr["then_branch"].func.name, node.attr["else_branch"].func.name = names
        else:
            node.op = "Case"
            node.attr["branches"].list.func.extend(tf.NameAttrList(name=name) for name in names)
        _set_types(node, "Tin", captured)
        _set_types(node, "Tout", outputs[0])
        return [control.selector, *captured]

    def _function(
        self, arguments: list[tf.Tensor], nodes: list[tf.NodeDef], results: list[tf.Tensor], waits: list[str]
    ) -> str:
        function = FunctionDef(node_def=nodes)
        signature = function.signature
        signature.name, signature.is_stateful = f"static_{len(self.functions)}", bool(waits)
        names = {in_graph: own for node in nodes for in_graph, own in names_in_function(node).items()}
        for number, tensor in enumerate(arguments):
            names[self.name_of(tensor)] = f"static_input_{number}"
            signature.input_arg.add(name=f"static_input_{number}", type=tensor.dtype.as_datatype_enum)
        for number, tensor in enumerate(results):
            function.ret[f"static_output_{number}"] = names[self.name_of(tensor)]
            signature.output_arg.add(name=f"static_output_{number}", type=tensor.dtype.as_datatype_enum)
        for node in function.node_def:
            node.input[:] = [names.get(name, name) for name in node.input]
        for wait in waits:
            function.control_ret["last_effect"] = wait.lstrip("^")
            signature.control_output.append("last_effect")
        self.functions.append(function)
        return signature.name


def _needed(draft: Draft, results: Sequence[tf.Tensor]) -> set[tf.Operation]:
    """The ops that results and effects need. Each output of a loop or cond counts by itself, so unused stacks go."""
    sources: dict[tf.Operation, list[tf.Operation]] = {}
    for marker, control in draft.controls.items():
        decider = control.carried[0] if control.selector is None else control.selector
        sources[marker] = [decider.op, *(op for region in control.regions for op in region.effects)]
        for position, result in enumerate(control.results):
            behind = [tensor.op for tensor in control.outputs[position]]
            if control.selector is None:
                carried = control.carried[position].op
                sources[carried] = [control.firsts[position].op, *behind]
                behind = [carried]
            sources[result.op] = [marker, *behind]
    roots = [*(tensor.op for tensor in results), *draft.root.effects]
    return ancestors(roots, lambda op: sources.get(op) or [tensor.op for tensor in op.inputs])


def _set_types(node: tf.NodeDef, name: str, tensors: Sequence[tf.Tensor]) -> None:
    node.attr[name].list.SetInParent()
    node.attr[name].list.type.extend(tensor.dtype.as_datatype_enum for tensor in tensors)

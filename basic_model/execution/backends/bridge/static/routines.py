"""A graph or a function as nodes in an order in which they can run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from basic_model.execution.backends.bridge.rewrites.editor import with_graph_names
from basic_model.execution.node_defs import data_inputs, node_name
from basic_model.graph.private_api import op_definition


@dataclass
class Routine:
    """A graph or a function, whose nodes can run in their order here. Its tensors are named as in a graph."""

    arguments: list[str]
    nodes: list[tf.NodeDef]
    results: list[str]

    @classmethod
    def of_function(cls, original: FunctionDef) -> "Routine":
        """The routine for a function. Like the session, it leaves out the stateless nodes that no result needs."""
        function = with_graph_names(original)
        results = [function.ret[item.name] for item in function.signature.output_arg]
        stateful = [node.name for node in function.node_def if op_definition(node.op).is_stateful]
        nodes = in_order(function.node_def, [*stateful, *results, *sorted(function.control_ret.values())])
        return cls([item.name for item in function.signature.input_arg], nodes, results)

    def passes_on(self, position: int) -> bool:
        """Whether the body of a loop leaves this variable as it is."""
        return self._origin(self.results[position]) == self.arguments[position]

    def step(self, position: int) -> tuple[int, str] | None:
        """If the body of a loop adds something to this variable: the sign, and the name of what it adds."""
        node = self._by_name.get(node_name(self._origin(self.results[position])))
        if node is None or node.op not in ("Add", "AddV2", "Sub"):
            return None
        terms = list(map(self._origin, data_inputs(node)))
        if node.op != "Sub" and terms[1] == self.arguments[position]:
            terms.reverse()
        if terms[0] != self.arguments[position]:
            return None
        return -1 if node.op == "Sub" else 1, terms[1]

    def constant(self, name: str) -> tf.NodeDef | None:
        node = self._by_name.get(node_name(name))
        return node if node is not None and node.op == "Const" else None

    @cached_property
    def _by_name(self) -> dict[str, tf.NodeDef]:
        return {node.name: node for node in self.nodes}

    def _origin(self, name: str) -> str:
        while name not in self.arguments and self._by_name[node_name(name)].op == "Identity":
            name = self._by_name[node_name(name)].input[0]
        return name


def in_order(nodes: Iterable[tf.NodeDef], wanted: Sequence[str]) -> list[tf.NodeDef]:
    """The nodes that `wanted` names, in that order, each preceded by the nodes that it waits for."""
    unseen = {node.name: node for node in nodes}
    ordered = []
    waiting: list[str | tf.NodeDef] = list(reversed(wanted))
    while waiting:
        item = waiting.pop()
        if not isinstance(item, str):
            ordered.append(item)
        elif node := unseen.pop(node_name(item), None):
            waiting += [node, *reversed(node.input)]
    return ordered

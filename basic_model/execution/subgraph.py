"""Cutting out the ops behind some results, and building them again somewhere else."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from basic_model.graph.private_api import COLOCATION_ATTRIBUTE, is_stateful

# For each op, those that it must wait for.
Edges = Mapping[tf.Operation, Sequence[tf.Operation]]
# It changes a definition in place, and may name tensors of its own for the caller to get.
Rewrite = Callable[[tf.GraphDef], Sequence[str] | None]

# A graph takes new ops from one thread at a time, whichever of its functions they are for.
GRAPH_LOCK = threading.RLock()

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


def ancestors(
    roots: Iterable[tf.Operation], parents: Callable[[tf.Operation], Iterable[tf.Operation]]
) -> set[tf.Operation]:
    """`roots` and every op that can be reached from them through `parents`."""
    found = set()
    waiting = list(roots)
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            waiting.extend(parents(op))
    return found


def is_unsaved_random(node: tf.NodeDef) -> bool:
    """Whether this is one of `tf.random.*`, whose state is hidden in its kernel."""
    return "seed2" in node.attr


def _is_source(op: tf.Operation) -> bool:
    """Whether the op is a placeholder, variable, table or queue. Those are shared, and never copied.

    Any other op without inputs, such as a `py_func`, has to run again in each step of a loop.
    """
    if op.inputs or not is_stateful(op):
        return op.type in _PLACEHOLDERS
    return any(tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype for tensor in op.outputs)


class Subgraph:
    """The ops that `results` need, back to sources, the tensors in `cut_at` and the ops in `ends_at`.

    `ops` is in the order of their making. `inputs` are the tensors that they take from outside.
    """

    def __init__(
        self,
        results: Sequence[tf.Tensor | tf.Operation],
        cut_at: Iterable[tf.Tensor] = (),
        ends_at: Iterable[tf.Operation] = (),
    ) -> None:
        self.results = list(results)
        self._cut = {tensor.name for tensor in cut_at}
        self._ends = set(ends_at)
        self._graph = self.results[0].graph if self.results else tf.get_default_graph()
        inside = ancestors(self._ops_behind(self.results), self.parents)
        self.ops = [op for op in self._graph.get_operations() if op in inside]
        used = [*(tensor for op in self.ops for tensor in op.inputs), *self.results]
        self.inputs = list({item.name: item for item in used if self._is_input(item)}.values())

    def parents(self, op: tf.Operation) -> list[tf.Operation]:
        """The ops in here that `op` directly waits for."""
        return self._ops_behind([*op.inputs, *op.control_inputs])

    @property
    def placeholders(self) -> list[tf.Tensor]:
        """The inputs that must be fed, besides those in `cut_at`."""
        return [tensor for tensor in self.inputs if tensor.op.type in _PLACEHOLDERS and tensor.name not in self._cut]

    @cached_property
    def nodes(self) -> list[tf.NodeDef]:
        """The definition of every op, those inside conds, loops and function calls included."""
        return [*self._node_defs, *(node for function in self._functions for node in function.node_def)]

    def copy(
        self,
        inputs: Mapping[str, tf.Tensor],
        edges: Edges | None = None,
        rewrite: Rewrite | None = None,
    ) -> list[tf.Tensor | tf.Operation]:
        """Build the ops again in the current graph, and return the new `results`, then what `rewrite` names.

        `inputs` replaces inputs by name, and `edges` adds control edges. `rewrite` may change the definition, whose
        first nodes are those of `ops`.
        """
        if not self.results:
            return []
        definition = self._definition(edges or {})
        added = []
        if rewrite is not None:
            added = list(rewrite(definition) or ())
        replacements = {tensor.name: _local(inputs.get(tensor.name, tensor)) for tensor in self.inputs}
        consumed = {tensor.name for op in self.ops for tensor in op.inputs}
        input_map = {name: tensor for name, tensor in replacements.items() if name in consumed}
        inside = {op.name for op in self.ops}
        wanted = [result.name for result in self.results if result.name.split(":")[0] in inside] + added
        built = tf.import_graph_def(definition, input_map, wanted, name="copy") or []
        found = dict(zip(wanted, built, strict=True)) | replacements
        names = [result.name for result in self.results] + added
        # An op among the results may be a source, for which there is nothing to run.
        return [found[name] if name in found else tf.no_op() for name in names]

    def definition(self) -> tf.GraphDef:
        """The ops as they are, with the functions that they call."""
        definition = tf.GraphDef(versions=self._graph.graph_def_versions, node=self._node_defs)
        definition.library.function.extend(self._functions)
        return definition

    def _definition(self, edges: Edges) -> tf.GraphDef:
        """The ops as a graph of their own, with these control edges added."""
        definition = self.definition()
        nodes = list(definition.node)
        awaited = dict.fromkeys(op for ops in edges.values() for op in ops)
        ends = {op: _end_of(op, definition) for op in awaited}
        inside = set(self.ops)
        salt = tf.get_default_graph().version
        for op, node in zip(self.ops, nodes, strict=True):
            waits = [other.name for other in op.control_inputs if other in inside]
            waits += [ends[other] for other in edges.get(op, ())]
            node.input[:] = [tensor.name for tensor in op.inputs] + [f"^{name}" for name in waits]
            node.attr.pop(COLOCATION_ATTRIBUTE, None)
            # With the same seeds, the copy would draw the original's numbers again.
            if is_unsaved_random(node) and (node.attr["seed"].i or node.attr["seed2"].i):
                node.attr["seed2"].i += salt
        return definition

    def _is_input(self, item: tf.Tensor | tf.Operation) -> bool:
        return isinstance(item, tf.Tensor) and (item.name in self._cut or self._is_outside(item.op))

    def _ops_behind(self, items: Iterable[tf.Tensor | tf.Operation]) -> list[tf.Operation]:
        ops = [getattr(item, "op", item) for item in items if not self._is_input(item)]
        return [op for op in ops if not self._is_outside(op)]

    def _is_outside(self, op: tf.Operation) -> bool:
        return op in self._ends or _is_source(op)

    @cached_property
    def _node_defs(self) -> list[tf.NodeDef]:
        return [op.node_def for op in self.ops]

    @cached_property
    def _functions(self) -> list[FunctionDef]:
        waiting = [reference.name for node in self._node_defs for reference in function_references(node)]
        if not waiting:
            return []
        library = {function.signature.name: function for function in self._graph.as_graph_def().library.function}
        found = {}
        while waiting:
            name = waiting.pop()
            if name not in found:
                found[name] = library[name]
                waiting += [reference.name for node in found[name].node_def for reference in function_references(node)]
        return list(found.values())


def _end_of(op: tf.Operation, definition: tf.GraphDef) -> str:
    """The name of a node that runs only when `op` has finished.

    A control edge out of a cond, loop or call only waits for it to start, once Grappler has been over it.
    """
    if not op.outputs or not any(function_references(op.node_def)):
        return op.name
    end = definition.node.add(name=f"{op.name}/finished", op="IdentityN", input=[tensor.name for tensor in op.outputs])
    end.attr["T"].list.type.extend(tensor.dtype.as_datatype_enum for tensor in op.outputs)
    return end.name


def _local(tensor: tf.Tensor) -> tf.Tensor:
    """`tensor` as the current graph sees it. The body of a cond or loop has to capture it."""
    return tensor if tensor.graph is tf.get_default_graph() else tf.identity(tensor)


def function_references(node: tf.NodeDef) -> Iterator[tf.NameAttrList]:
    """The functions that a cond, loop or call runs. They are sorted, as a protocol buffer's map has no fixed order."""
    for _, attribute in sorted(node.attr.items()):
        if attribute.HasField("func"):
            yield attribute.func
        elif attribute.HasField("list"):
            yield from attribute.list.func

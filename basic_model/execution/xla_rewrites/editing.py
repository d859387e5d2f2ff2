"""What a rewrite works with: one node at a time, for which it writes ordinary TensorFlow code."""

import hashlib
from collections.abc import Callable, MutableSequence, Sequence

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from basic_model.execution.node_defs import attribute, data_inputs, input_types, names_in_function
from basic_model.execution.subgraph import function_references

Builder = Callable[..., tf.Tensor | None]  # takes a tensor for each of a node's inputs


class Node:
    """`original` is the op that it copies, and has the static shapes. In a function's body there is none."""

    def __init__(
        self,
        definition: tf.NodeDef,
        body: MutableSequence[tf.NodeDef],
        original: tf.Operation | None,
        has_threads: bool,
    ) -> None:
        self.definition, self.original, self.has_threads = definition, original, has_threads
        self._body = body

    @property
    def type(self) -> str:
        return self.definition.op

    def attribute(self, name: str) -> tf.AttrValue:
        return attribute(self.definition, name)

    def replace(self, build: Builder) -> None:
        """Give what `build(*inputs)` gives in place of the node's one output, unless that is None."""
        if (result := self._add(build)) is not None:
            waits = [name for name in self.definition.input if name.startswith("^")]
            _make_identity(self.definition, [result.name, *waits], result.dtype)

    def _add(self, build: Builder) -> tf.Tensor | None:
        """The new ops are built in a graph of their own, whose placeholders then become the node's inputs."""
        sources, dtypes = data_inputs(self.definition), input_types(self.definition)
        shapes = [None] * len(dtypes) if self.original is None else [item.shape for item in self.original.inputs]
        with tf.Graph().as_default() as scratch, tf.name_scope(f"{self.definition.name}/for_xla_{len(self._body)}/"):
            result = build(*map(tf.placeholder, dtypes, shapes))
        if result is not None:
            added = list(scratch.as_graph_def().node)
            for node in added:
                node.input[:] = [name if ":" in name or name[0] == "^" else f"{name}:0" for name in node.input]
            for placeholder, source, dtype in zip(added, sources, dtypes, strict=False):
                _make_identity(placeholder, [source], dtype)
            self._body.extend(added)
        return result


def edit(
    definition: tf.GraphDef,
    rewrites: Sequence[Callable[[Node], None]],
    originals: Sequence[tf.Operation],
    has_threads: bool,
) -> None:
    """Apply `rewrites` to every node of `definition`, and of the functions that it calls."""
    library = {function.signature.name: function for function in definition.library.function}
    edited: dict[str, FunctionDef] = {}

    def edit_body(body: MutableSequence[tf.NodeDef], ops: dict[str, tf.Operation]) -> None:
        for node_def in list(body):
            for reference in function_references(node_def):
                function = FunctionDef()
                function.CopyFrom(library[reference.name])
                _rename_tensors(function, to_graph=True)
                edit_body(function.node_def, {})
                _rename_tensors(function, to_graph=False)
                # The graph still has the old function under the old name, and perhaps other edits of it.
                digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
                reference.name = function.signature.name = f"{reference.name}_for_xla_{digest[:12]}"
                edited[reference.name] = function
            node = Node(node_def, body, ops.get(node_def.name), has_threads)
            for rewrite in rewrites:
                rewrite(node)

    edit_body(definition.node, {op.name: op for op in originals})
    del definition.library.function[:]
    definition.library.function.extend(edited.values())


def _rename_tensors(function: FunctionDef, to_graph: bool) -> None:
    """A function names a tensor after its op's signature, which a rewrite may change. A graph only numbers it."""
    pairs = [pair for node in function.node_def for pair in names_in_function(node).items()]
    names = {long: short for short, long in pairs} if to_graph else dict(pairs)
    for node in function.node_def:
        node.input[:] = [names.get(name, name) for name in node.input]
    function.ret.update({key: names.get(name, name) for key, name in function.ret.items()})


def _make_identity(node: tf.NodeDef, inputs: list[str], dtype: tf.DType) -> None:
    node.op, node.input[:] = "Identity", inputs
    node.ClearField("attr")
    node.attr["T"].type = dtype.as_datatype_enum

"""What a rewrite works with: one node at a time, for which it writes ordinary TensorFlow code."""

from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf

from basic_model.execution.node_defs import attribute, data_inputs, input_types, node_name, output_types
from basic_model.execution.subgraph import ancestors

# Takes a tensor for each of a node's inputs.
Builder = Callable[..., tf.Tensor | None]

# XLA compiles for fixed shapes, so it knows what these give.
SHAPE_OPS = frozenset(
    ["Shape", "ShapeN", "Size", "Rank", "VariableShape", "TensorListLength", "TensorListElementShape"]
)


@dataclass
class Body:
    """The nodes of a graph or of a function, with tensors named as in a graph."""

    nodes: MutableSequence[tf.NodeDef]
    results: Sequence[str]
    # The tensors that depend on nothing but constants and shapes.
    fixed: set[str]
    # The message for each requirement of the whole computation. They are numbered from 1.
    requirements: list[str]
    # What messages call the plan, if it has a name.
    owner: str = ""
    # Tensors that hold such a number, or 0.
    unmet: list[str] = field(default_factory=list)

    def add(
        self, scope: str, build: Builder, inputs: Sequence[tuple[str, tf.DType, tf.TensorShape | None]]
    ) -> tf.Tensor | None:
        """Add the ops that `build` makes. It works in a graph of its own, whose placeholders become `inputs`."""
        with tf.Graph().as_default() as scratch, tf.name_scope(f"{scope}/for_xla_{len(self.nodes)}/"):
            result = build(*(tf.placeholder(dtype, shape) for _, dtype, shape in inputs))
        if result is not None:
            added = list(scratch.as_graph_def().node)
            for node in added:
                node.input[:] = [name if ":" in name or name[0] == "^" else f"{name}:0" for name in node.input]
            for placeholder, (source, dtype, _) in zip(added, inputs, strict=False):
                _make_identity(placeholder, [source], dtype)
            self.nodes.extend(added)
        return result


class Node:
    """One node of a copy. `original` is the op that it copies, with the static shapes; a function's body has none."""

    def __init__(self, definition: tf.NodeDef, body: Body, original: tf.Operation | None) -> None:
        self.definition = definition
        self.body = body
        self.original = original
        # For each input, whether it is known while compiling.
        self.is_fixed = [name in body.fixed for name in data_inputs(definition)]

    @property
    def type(self) -> str:
        return self.definition.op

    @property
    def dtype(self) -> tf.DType:
        """The type of its first input."""
        return input_types(self.definition)[0]

    def __str__(self) -> str:
        return f"{self.type} op {self.definition.name!r}"

    def attribute(self, name: str) -> tf.AttrValue:
        return attribute(self.definition, name)

    def replace(self, build: Builder) -> None:
        """Give what `build(*inputs)` gives in place of the node's one output, unless that is None."""
        if (result := self.body.add(self.definition.name, build, self._inputs())) is not None:
            waits = [name for name in self.definition.input if name.startswith("^")]
            _make_identity(self.definition, [result.name, *waits], result.dtype)

    def remove(self) -> None:
        """Turn a node without outputs into a NoOp. Whatever waits for it still waits for its inputs."""
        sources = set(map(node_name, self.definition.input))
        self.definition.op = "NoOp"
        self.definition.input[:] = [f"^{node.name}" for node in self.body.nodes if node.name in sources]
        self.definition.ClearField("attr")

    def require(self, condition: Builder, fault: str, with_outputs: bool = False) -> None:
        """Have XLA decline the call, unless all of `condition(*inputs)` is true. `fault` says what it met.

        A condition on shapes and constants is tested while compiling, and costs nothing afterwards. Any other makes
        the loop keep a copy of the variables, to put them back. `with_outputs` passes it the outputs too.
        """
        inputs = self._inputs()
        if with_outputs:
            dtypes = output_types(self.definition)
            inputs += [(f"{self.definition.name}:{index}", dtype, None) for index, dtype in enumerate(dtypes)]
        # The input that is led through a test made while compiling.
        carrier: int | None = None

        def build(*tensors: tf.Tensor) -> tf.Tensor | None:
            nonlocal carrier
            if (holds := condition(*tensors)) is None:
                return None
            holds = tf.reduce_all(holds)
            behind = ancestors([holds.op], lambda op: () if op.type in SHAPE_OPS else [item.op for item in op.inputs])
            if not with_outputs and all(self.is_fixed[index] for index, x in enumerate(tensors) if x.op in behind):
                arrays = [index for index, item in enumerate(tensors) if item.dtype not in (tf.resource, tf.variant)]
                carrier = max(arrays, key=lambda index: bool(tensors[index].consumers()))
                return _compiling_only_if(holds, tensors[carrier])
            place = f"In {self.body.owner}, " if self.body.owner else ""
            self.body.requirements.append(f"{place}its {self} met {fault}, for which XLA would give something else")
            return tf.where_v2(holds, 0, len(self.body.requirements))

        if (result := self.body.add(self.definition.name, build, inputs)) is None:
            return
        if carrier is not None:
            self.definition.input[carrier] = result.name
        else:
            self.body.unmet.append(result.name)

    def _inputs(self) -> list[tuple[str, tf.DType, tf.TensorShape | None]]:
        names, dtypes = data_inputs(self.definition), input_types(self.definition)
        shapes = [None] * len(names) if self.original is None else [item.shape for item in self.original.inputs]
        return list(zip(names, dtypes, shapes, strict=False))


def shape_of(tensor: tf.Tensor) -> tf.Tensor:
    """The shape of a tensor, or of the variable behind a handle."""
    return tf.raw_ops.VariableShape(input=tensor) if tensor.dtype == tf.resource else tf.shape(tensor)


def _compiling_only_if(holds: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, passed through a reshape that fails to compile unless `holds` is true."""
    shape = tf.concat([[tf.where_v2(holds, 1, -2)], tf.shape(tensor)], 0)
    return tf.squeeze(tf.reshape(tensor, shape, name="unmet_requirement"), [0])


def _make_identity(node: tf.NodeDef, inputs: list[str], dtype: tf.DType) -> None:
    node.op, node.input[:] = "Identity", inputs
    node.ClearField("attr")
    node.attr["T"].type = dtype.as_datatype_enum

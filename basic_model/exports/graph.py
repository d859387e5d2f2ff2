"""What is exported: a graph of its own, with named inputs and outputs."""

import re
from collections.abc import Container
from contextlib import AbstractContextManager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.exports.loops import drop_unread_stacks
from basic_model.exports.splicing import bodies_of, nodes_of
from basic_model.graph.sessions import export_session

# Inputs or outputs, by their names in the export.
Arrays = dict[str, np.ndarray]
Tensors = dict[str, tf.Tensor]


@dataclass(frozen=True)
class ExportedGraph:
    """A graph that holds only what is exported, with the `session` that has its variables' values.

    `examples` has a value for each of the `inputs`, on which a converted file is checked. `subject` is what messages
    call it. With `has_batches`, the first axis of every input and output is the batch.
    """

    session: tf.Session
    inputs: Tensors
    outputs: Tensors
    examples: Arrays
    subject: str = "policy"
    has_batches: bool = True

    def frozen(self) -> tf.GraphDef:
        """Its definition, with constants in place of the variables. An input that nothing uses stays."""
        definition = self.pruned(self.session.graph_def)
        drop_unread_stacks(definition)
        for body in bodies_of(definition):
            for node in nodes_of(body):
                # A constant can't be assigned to. Spectral normalisation, for one, refines a variable in each call.
                if re.fullmatch(r"Assign\w*VariableOp", node.op):
                    node.CopyFrom(tf.NodeDef(name=node.name, op="NoOp"))
                # A placeholder that is no input, such as an LSTM's first state, always has its default.
                elif node.op == "PlaceholderWithDefault" and node.name not in self._ends:
                    types = {"T": node.attr["dtype"]}
                    node.CopyFrom(tf.NodeDef(name=node.name, op="Identity", input=node.input, attr=types))
        with _without_deprecation_notes():
            return tf.graph_util.convert_variables_to_constants(self.session, definition, self._ends)

    def pruned(self, frozen: tf.GraphDef) -> tf.GraphDef:
        """A frozen definition without the ops that nothing needs."""
        with _without_deprecation_notes():
            return tf.graph_util.extract_sub_graph(frozen, self._ends)

    def run(self, inputs: Arrays) -> Arrays:
        outputs = self.session.run(self.outputs, {self.inputs[name]: values for name, values in inputs.items()})
        return {name: np.asarray(values) for name, values in outputs.items()}

    def run_frozen(self, frozen: tf.GraphDef) -> Arrays:
        """The outputs of a frozen definition for the examples."""
        with tf.Graph().as_default(), export_session() as session:
            tf.import_graph_def(frozen, name="")
            outputs = {name: tensor.name for name, tensor in self.outputs.items()}
            return session.run(outputs, {self.inputs[name].name: values for name, values in self.examples.items()})

    @property
    def _ends(self) -> list[str]:
        return [tensor.op.name for tensor in [*self.outputs.values(), *self.inputs.values()]]


def free_name(wanted: str, taken: Container[str]) -> str:
    """A name for an input or an output, of letters, digits and underscores, that isn't `taken`."""
    name = re.sub(r"\W", "_", wanted)
    while name in taken:
        name += "_"
    return name


def op_name(name: str) -> str:
    """The name for the op of an input or an output, and so for LiteRT's tensor: ASCII, with no underscore first."""
    return re.sub(r"^(?=_)|[^A-Za-z0-9_]", "x", name)


def _without_deprecation_notes() -> AbstractContextManager[object]:
    """TensorFlow's functions for frozen graphs are deprecated, but have no successors."""
    return mock.patch.object(tf.get_logger(), "disabled", True)

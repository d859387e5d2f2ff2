"""Which variables some ops use, and the ops that read and set one. They may be resource or reference variables."""

from collections.abc import Collection, Set
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.ordering import accesses
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.private_api import takes_reference

# The shape and the type of a variable's value.
Kind = tuple[tuple[int, ...], np.dtype]

_RESOURCE = "VarHandleOp"
_REFERENCES = ("VariableV2", "Variable")


class Use(NamedTuple):
    """The variables that a call uses, and those that it may change, each by its `identity_of`.

    If it `is_unknown`, the call may use and change any variable.
    """

    used: frozenset[str]
    changed: frozenset[str]
    is_unknown: bool = False

    @classmethod
    def of_anything(cls) -> "Use":
        return cls(frozenset(), frozenset(), is_unknown=True)

    def used_among(self, names: Set[str]) -> set[str]:
        return set(names if self.is_unknown else names & self.used)

    def changed_among(self, names: Set[str]) -> set[str]:
        return set(names if self.is_unknown else names & self.changed)

    def may_change(self, names: Set[str]) -> bool:
        return bool(self.changed_among(names))


def is_variable_handle(tensor: tf.Tensor) -> bool:
    return tensor.op.type == _RESOURCE or is_reference_variable(tensor)


def is_reference_variable(tensor: tf.Tensor) -> bool:
    return tensor.op.type in _REFERENCES


def identity_of(handle: tf.Tensor) -> str:
    """The name under which a session keeps the variable. Two handles with one identity are one variable."""
    op = handle.op
    return f"{op.get_attr('container').decode()}/{op.get_attr('shared_name').decode() or op.name}"


def spec_of(handle: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(handle.op.get_attr("shape"), handle.op.get_attr("dtype"))


def kind_of(handle: tf.Tensor) -> Kind:
    spec = spec_of(handle)
    return tuple(spec.shape), np.dtype(spec.dtype.as_numpy_dtype)


def use_of(subgraph: Subgraph) -> Use:
    """Which variables these ops use, and which they may change."""
    handles = {tensor.name: tensor for tensor in subgraph.inputs if is_variable_handle(tensor)}
    changed: set[str] = set()
    for op in subgraph.ops:
        # A dataset's functions use variables to which no edge of the graph leads, and a handle may be kept anywhere.
        if "Iterator" in op.type and op.type != "IteratorToStringHandle" and _has_datasets_with_variables(op.graph):
            return Use.of_anything()
        changed.update(name for name, writes in accesses(op) if writes)
        changed.update(tensor.name for position, tensor in enumerate(op.inputs) if takes_reference(op, position))
    identities = {name: identity_of(handle) for name, handle in handles.items()}
    return Use(frozenset(identities.values()), frozenset(identities[name] for name in changed & identities.keys()))


def _has_datasets_with_variables(graph: tf.Graph) -> bool:
    datasets = (op for op in graph.get_operations() if "Dataset" in op.type)
    return any(tensor.dtype == tf.resource for op in datasets for tensor in op.inputs)


def reader_of(handle: tf.Tensor) -> tf.Tensor | None:
    """A tensor of the graph that is the variable's value, and needs nothing else."""
    if is_reference_variable(handle):
        return handle
    read = _first_consumer(handle, ["ReadVariableOp"])
    return read and read.outputs[0]


def writer_of(handle: tf.Tensor) -> tf.Operation | None:
    """An op of the graph that only sets the variable to its second input, as the initializer does."""
    return _first_consumer(handle, ["AssignVariableOp", "Assign"])


def _first_consumer(handle: tf.Tensor, types: Collection[str]) -> tf.Operation | None:
    fitting = [op for op in handle.consumers() if op.type in types and op.inputs[0] is handle and not op.control_inputs]
    # Within a 1.x cond an op gets its variable from a switch, so these are all outside.
    return min(fitting, key=lambda op: (op.name != f"{handle.op.name}/Assign", len(op.name), op.name), default=None)

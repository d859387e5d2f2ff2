"""Exporting one function of a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Definition, Function, definition_of
from basic_model.execution.plan import Plan
from basic_model.execution.subgraph import Subgraph
from basic_model.execution.variable_copies import VariableCopies
from basic_model.execution.variables import is_variable_handle, use_of
from basic_model.exports import writing
from basic_model.exports.examples import find_examples
from basic_model.exports.graph import ExportedGraph, Tensors, free_name, op_name
from basic_model.exports.paths import checked_path, is_converted
from basic_model.graph.sessions import export_session
from basic_model.support.errors import InputError, suggest
from basic_model.support.files import StrPath

_SUBJECT = "function"


def export(session: tf.Session, out: StrPath, function: Function, examples: Mapping[str, Any]) -> Path:
    """Copy the function and its variables into a graph of their own, and write that. `session` is only read."""
    path = checked_path(out, _SUBJECT)
    definition = _checked_definition(session, function)
    outputs = _named_outputs(definition.outputs)
    updates = definition.updates
    if is_converted(path):
        _refuse_lasting_updates(definition, list(outputs.values()))
        updates = []
    inputs = _named_inputs(definition, [*outputs.values(), *updates])
    if unknown := [name for name in examples if name not in inputs]:
        raise InputError(f"The export has no input {unknown[0]!r} for that example. {suggest(unknown[0], inputs)}")
    constants = {tensor: value for tensor, value in definition.givens.items() if not _is_among(tensor, inputs)}
    plan = Plan([*inputs.values(), *constants], list(outputs.values()), updates)
    _refuse_unexportable(plan)
    defaults = {name: definition.givens[tensor] for name, tensor in inputs.items() if tensor in definition.givens}
    examples = {**defaults, **examples}

    with tf.Graph().as_default(), export_session() as own_session:
        placeholders = {
            name: tf.placeholder(tensor.dtype, _shape_of(name, tensor, examples, path), op_name(name))
            for name, tensor in inputs.items()
        }
        variables = VariableCopies(session, plan.variables)
        replacements = {tensor.name: placeholders[name] for name, tensor in inputs.items()}
        for tensor, value in constants.items():
            replacements[tensor.name] = tf.constant(np.asarray(value, tensor.dtype.as_numpy_dtype))
        copies = plan.subgraph.copy(replacements | variables.replacements, plan.edges, _on_any_device)
        with tf.control_dependencies(copies[len(outputs) :]):
            results = {name: tf.identity(copy, op_name(name)) for name, copy in zip(outputs, copies, strict=False)}

        graph = ExportedGraph(own_session, placeholders, results, {}, _SUBJECT, has_batches=False)
        variables.load(own_session)
        if is_converted(path):
            graph.examples.update(find_examples(graph, examples))
            # Trying the examples may have changed some variables.
            variables.load(own_session)
        writing.write(graph, path)
    return path


def _checked_definition(session: tf.Session, function: object) -> Definition:
    if not isinstance(function, Function):
        raise InputError(f"export takes what model.function(inputs, outputs) has made, not {function!r:.80}.")
    definition = definition_of(function)
    tensors = [item for item in tf.nest.flatten(definition.outputs) if item is not None]
    if not tensors:
        raise InputError("This function has no outputs, so there is nothing to export. Export one that has some.")
    if any(tensor.graph is not session.graph for tensor in tensors):
        raise InputError("This function is another model's. Call that model's export.")
    return definition


def _named_outputs(nest: Any) -> Tensors:
    named: Tensors = {}
    for keys, tensor in _leaves(nest):
        if not keys or isinstance(keys[0], int):
            keys = ("output", *keys)
        named[free_name("_".join(map(str, keys)), named)] = tensor
    return named


def _leaves(nest: Any, keys: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], tf.Tensor]]:
    """Each tensor with the keys that lead to it."""
    if hasattr(nest, "_asdict"):
        nest = nest._asdict()
    if isinstance(nest, tf.Tensor):
        yield keys, nest
    elif isinstance(nest, Mapping):
        for key, part in nest.items():
            yield from _leaves(part, (*keys, key))
    elif nest is not None:
        parts = nest if isinstance(nest, list | tuple) else tf.nest.flatten(nest)
        for position, part in enumerate(parts):
            yield from _leaves(part, (*keys, position))


def _named_inputs(definition: Definition, results: Sequence[tf.Tensor | tf.Operation]) -> Tensors:
    """The function's inputs, by their names without the scopes. Those that would share a name keep their scopes."""
    tensors = [item for item in definition.inputs if isinstance(item, tf.Tensor)]
    if len(tensors) < len(definition.inputs):
        # An object with `make_feed_dict` stands for the other placeholders that are needed.
        needed = Subgraph(results, [*tensors, *definition.givens]).placeholders
        tensors += sorted(needed, key=lambda tensor: tensor.name)
    short_names = [tensor.op.name.rpartition("/")[2] for tensor in tensors]
    counts = Counter(short_names)
    named: Tensors = {}
    for tensor, short_name in zip(tensors, short_names, strict=True):
        named[free_name(short_name if counts[short_name] == 1 else tensor.op.name, named)] = tensor
    return named


def _is_among(tensor: tf.Tensor, named: Tensors) -> bool:
    return any(tensor is other for other in named.values())


def _shape_of(name: str, tensor: tf.Tensor, examples: Mapping[str, Any], path: Path) -> tf.TensorShape:
    if not is_converted(path):
        return tensor.shape
    if tensor.dtype == tf.string:
        raise InputError(f"The input {name!r} is text, which only a SavedModel takes. Give a folder as the path.")
    if tensor.shape.rank is not None:
        return tensor.shape
    if name not in examples:
        raise InputError(
            f"A {path.suffix} file must know how many axes the input {name!r} has. Give its placeholder a shape, such "
            f"as [None, 3], or pass examples={{{name!r}: array}}."
        )
    return tf.TensorShape([None] * np.ndim(examples[name]))


def _refuse_lasting_updates(definition: Definition, outputs: Sequence[tf.Tensor]) -> None:
    """Refuse updates that would change later outputs, as a converted file leaves all updates out."""
    fed = [*(item for item in definition.inputs if isinstance(item, tf.Tensor)), *definition.givens]
    of_outputs = use_of(Subgraph(outputs, fed))
    changed = use_of(Subgraph(definition.updates, fed)).changed - of_outputs.changed
    if lasting := sorted(changed & of_outputs.used):
        raise InputError(
            f"This function's updates change {lasting[0].lstrip('/')}, on which its outputs depend, and an ONNX or "
            "LiteRT file has no variables. Export a function without those updates, or give a folder for a SavedModel."
        )


def _refuse_unexportable(plan: Plan) -> None:
    for node in plan.subgraph.nodes:
        if "PyFunc" in node.op:
            raise InputError(
                f"The function calls Python at {node.name}, which can't be exported. Use TensorFlow's ops."
            )
    for handle in plan.variables:
        if not is_variable_handle(handle):
            raise InputError(
                f"The function reads {handle.op.name}, a table, queue or dataset that can't be exported. Export a "
                "function that takes what that gives as an input."
            )


def _on_any_device(definition: tf.GraphDef) -> None:
    for node in definition.node:
        node.device = ""

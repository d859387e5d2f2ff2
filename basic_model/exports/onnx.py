"""Converting to ONNX, and running the result."""

import logging
from collections.abc import Callable
from typing import Any
from unittest import mock

import tensorflow.compat.v1 as tf

from basic_model.exports.graph import Arrays, ExportedGraph, free_name
from basic_model.exports.splicing import find, with_op_replaced
from basic_model.graph.private_api import LOWERING_ATTRIBUTE
from basic_model.support.extras import import_extra

NAME = "ONNX"
RUNTIME = "onnxruntime"
EXTRA = "onnx"

_OPSET = 17


def convert(graph: ExportedGraph, frozen: tf.GraphDef) -> bytes:
    """The content of a file for a frozen definition of `graph`."""
    tf2onnx: Any = import_extra("tf2onnx", EXTRA)
    names = {tensor.name: name for name, tensor in graph.outputs.items()}
    # ONNX has one set of names for inputs and outputs, and an observation may hold the last `action`.
    for name, tensor in graph.inputs.items():
        others = [*names.values(), *(graph.inputs.keys() - {name})]
        names[tensor.name] = free_name(name, others)
    # GELU uses the complementary error function, which ONNX lacks.
    frozen = with_op_replaced(frozen, "Erfc", lambda x: 1 - tf.math.erf(x))
    # The converter would merge draws that are alike in all else.
    for number, (_, node) in enumerate(find(frozen, "RandomUniform")):
        node.attr["seed2"].i = number + 1
    # The converter would turn a loop into the control flow of 1.x, in which it can't convert a TensorArray.
    for _, node in find(frozen, "While", "StatelessWhile"):
        node.attr.pop(LOWERING_ATTRIBUTE, None)
    # The converter logs each op that it lacks, which running the result reports anyway.
    with mock.patch.object(logging.getLogger("tf2onnx"), "level", logging.CRITICAL):
        model, _ = tf2onnx.convert.from_graph_def(
            frozen,
            name=graph.subject,
            input_names=[tensor.name for tensor in graph.inputs.values()],
            output_names=[tensor.name for tensor in graph.outputs.values()],
            opset=_OPSET,
            tensors_to_rename=names,
        )
    for value in *model.graph.input, *model.graph.output:
        # An output whose rank is unknown has no dimensions.
        if graph.has_batches and (dimensions := value.type.tensor_type.shape.dim):
            dimensions[0].dim_param = "batch"
    _remove_seeds(model.graph)
    _separate_draws(model.graph, taken=set())
    return model.SerializeToString()


def _remove_seeds(graph: Any) -> None:
    """Remove the seeds that the converter gives every draw, with which each start would draw the same numbers."""
    for node in graph.node:
        for attribute in list(node.attribute):
            if attribute.HasField("g"):
                _remove_seeds(attribute.g)
            elif attribute.name == "seed" and node.op_type.startswith("Random"):
                node.attribute.remove(attribute)


def _separate_draws(graph: Any, taken: set[int]) -> None:
    """Give each draw a position in its graph that no other draw has, by putting unused nodes before it.

    ONNX Runtime seeds a draw by that position, so two branches or loops that are alike would draw the same numbers.
    """
    helper: Any = import_extra("onnx.helper", EXTRA)
    index = position = 0
    while index < len(graph.node):
        is_draw = graph.node[index].op_type.startswith("Random")
        if is_draw and position in taken:
            name = f"unused_{len(taken)}_{position}"
            graph.initializer.append(helper.make_tensor(f"{name}_value", helper.TensorProto.FLOAT, [], [0.0]))
            graph.node.insert(index, helper.make_node("Identity", [f"{name}_value"], [name], name))
        elif is_draw:
            taken.add(position)
        # The runtime doesn't count constants among its nodes.
        position += graph.node[index].op_type != "Constant"
        index += 1
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _separate_draws(attribute.g, taken)


def load(model: bytes) -> Callable[[Arrays], Arrays]:
    """A function that runs the file. It takes the inputs in the order of `ExportedGraph.inputs`."""
    runtime: Any = import_extra(RUNTIME, EXTRA)
    session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    input_names = [item.name for item in session.get_inputs()]
    output_names = [item.name for item in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        outputs = session.run(output_names, dict(zip(input_names, inputs.values(), strict=True)))
        return dict(zip(output_names, outputs, strict=True))

    return run

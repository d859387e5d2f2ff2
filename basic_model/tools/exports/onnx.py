"""Converting to ONNX, and running the result."""

import logging
from collections.abc import Mapping
from typing import Any
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.support.extras import import_extra
from basic_model.tools.exports.acting import Acting

_OPSET = 17


def convert(acting: Acting) -> bytes:
    tf2onnx: Any = import_extra("tf2onnx", "onnx")
    with mock.patch.object(logging.getLogger("tf2onnx"), "level", logging.CRITICAL):  # running it will tell the same
        model, _ = tf2onnx.convert.from_graph_def(
            _without_erfc(acting.frozen()),
            name="policy",
            input_names=[tensor.name for tensor in acting.inputs.values()],
            output_names=[tensor.name for tensor in acting.outputs.values()],
            opset=_OPSET,
            tensors_to_rename={item.name: name for name, item in [*acting.inputs.items(), *acting.outputs.items()]},
        )
    for value in *model.graph.input, *model.graph.output:
        for first in value.type.tensor_type.shape.dim[:1]:  # an output's rank may be unknown
            first.dim_param = "batch"
    return model.SerializeToString()


def run(model: bytes, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    runtime: Any = import_extra("onnxruntime", "onnx")
    session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _without_erfc(definition: tf.GraphDef) -> tf.GraphDef:
    """GELU uses it, and ONNX has only the error function itself."""
    for node in [node for node in definition.node if node.op == "Erfc"]:
        dtype = {"T": tf.AttrValue(type=node.attr["T"].type)}
        erf = definition.node.add(name=f"{node.name}/erf", op="Erf", input=node.input, attr=dtype)
        value = tf.AttrValue(tensor=tf.make_tensor_proto(1, tf.as_dtype(dtype["T"].type)))
        one = definition.node.add(name=f"{node.name}/one", op="Const", attr={"dtype": dtype["T"], "value": value})
        node.op, node.input[:] = "Sub", [one.name, erf.name]
    return definition

"""Converting to ONNX, and running the result."""

import logging
from collections.abc import Mapping
from typing import Any
from unittest import mock

import numpy as np

from basic_model.support.extras import import_extra
from basic_model.tools.exports.acting import Acting

_OPSET = 17


def convert(acting: Acting) -> bytes:
    tf2onnx: Any = import_extra("tf2onnx", "onnx")
    with mock.patch.object(logging.getLogger("tf2onnx"), "level", logging.CRITICAL):  # running it will tell the same
        model, _ = tf2onnx.convert.from_graph_def(
            acting.frozen(),
            name="policy",
            input_names=[tensor.name for tensor in acting.inputs.values()],
            output_names=[tensor.name for tensor in acting.outputs.values()],
            opset=_OPSET,
            tensors_to_rename={item.name: name for name, item in [*acting.inputs.items(), *acting.outputs.items()]},
        )
    for value in *model.graph.input, *model.graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model.SerializeToString()


def run(model: bytes, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    runtime: Any = import_extra("onnxruntime", "onnx")
    session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))

"""Converting to LiteRT, and running the result."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow import lite

from basic_model.exports import saved_model
from basic_model.exports.float_types import in_float32
from basic_model.exports.graph import Arrays, ExportedGraph
from basic_model.graph.private_api import eager_mode
from basic_model.graph.sessions import export_session
from basic_model.support.extras import import_extra

NAME = "LiteRT"
RUNTIME = "ai_edge_litert"
EXTRA = "litert"

_FLOAT = tf.float32.as_datatype_enum
_BOOL = tf.bool.as_datatype_enum


def convert(graph: ExportedGraph, frozen: tf.GraphDef) -> bytes:
    """The content of a file for a frozen definition of `graph`. It is made from a SavedModel, to keep the names."""
    # LiteRT has no arithmetic in float64, which the normaliser and the scaling of actions use.
    definition = _without_split_flags(in_float32(frozen, tf.float64))
    with tempfile.TemporaryDirectory() as scratch:
        with tf.Graph().as_default() as imported, export_session() as session:
            tf.import_graph_def(definition, name="")
            inputs, outputs = (
                {name: imported.get_tensor_by_name(tensor.name) for name, tensor in named.items()}
                for named in (graph.inputs, graph.outputs)
            )
            saved_model.save(session, inputs, outputs, Path(scratch, "model"))
        # In graph mode, TensorFlow takes another converter, which leaves out the signature.
        with eager_mode():
            return lite.TFLiteConverter.from_saved_model(str(Path(scratch, "model"))).convert()


def load(model: bytes) -> Callable[[Arrays], Arrays]:
    """A function that runs the file."""
    runtime: Any = import_extra(f"{RUNTIME}.interpreter", EXTRA)
    signature = runtime.Interpreter(model_content=model).get_signature_runner()

    def run(inputs: Arrays) -> Arrays:
        narrowed = {name: item.astype(np.float32) if item.dtype == float else item for name, item in inputs.items()}
        return signature(**narrowed)

    return run


def _without_split_flags(definition: tf.GraphDef) -> tf.GraphDef:
    """Split bools as floats, since LiteRT can't split them. The mask of several choices is split in that way."""

    def cast(name: str, source: str, types: tuple[int, int]) -> str:
        attributes = {key: tf.AttrValue(type=dtype) for key, dtype in zip(("SrcT", "DstT"), types, strict=True)}
        return definition.node.add(name=name, op="Cast", input=[source], attr=attributes).name

    for node in [node for node in definition.node if node.op == "SplitV" and node.attr["T"].type == _BOOL]:
        count = node.attr["num_split"].i
        split = definition.node.add()
        split.CopyFrom(node)
        split.name = f"{node.name}/floats"
        split.attr["T"].type = _FLOAT
        split.input[0] = cast(f"{node.name}/as_floats", node.input[0], (_BOOL, _FLOAT))
        parts = [cast(f"{node.name}/part_{index}", f"{split.name}:{index}", (_FLOAT, _BOOL)) for index in range(count)]
        node.CopyFrom(tf.NodeDef(name=node.name, op="IdentityN", input=parts))
        node.attr["T"].list.type.extend([_BOOL] * count)
    return definition

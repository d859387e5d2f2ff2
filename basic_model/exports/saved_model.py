"""A graph as a SavedModel."""

import tempfile
from pathlib import Path

import tensorflow.compat.v1 as tf

from basic_model.exports.graph import ExportedGraph, Tensors
from basic_model.storage.checkpoint_folder import last_cause
from basic_model.storage.paths import plain_folder
from basic_model.support.errors import SaveError
from basic_model.support.files import move, writing


def write(graph: ExportedGraph, path: Path) -> None:
    """Write the graph to a new or an empty folder. It is made beside that first, so that it is whole or absent."""
    target = path.resolve()
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch, plain_folder(Path(scratch)) as plain:
                save(graph.session, graph.inputs, graph.outputs, plain / "model")
                _move(Path(scratch, "model"), target)
    except tf.errors.OpError as error:
        raise SaveError(f"{path} can't be written: {last_cause(error)}. Make room, or mend the disk.") from error


def save(session: tf.Session, inputs: Tensors, outputs: Tensors, path: Path) -> None:
    """Save the session's graph and variables, with the signature `serving_default`."""
    method = tf.saved_model.PREDICT_METHOD_NAME
    signature = tf.saved_model.build_signature_def(_described(inputs), _described(outputs), method)
    builder = tf.saved_model.Builder(str(path))
    builder.add_meta_graph_and_variables(
        session, [tf.saved_model.SERVING], {"serving_default": signature}, clear_devices=True
    )
    builder.save()


def _described(tensors: Tensors) -> dict[str, tf.TensorInfo]:
    return {
        name: tf.TensorInfo(name=tensor.name, dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto())
        for name, tensor in tensors.items()
    }


def _move(model: Path, target: Path) -> None:
    if not target.exists():
        move(model, target)
        return
    # An empty folder is kept, as it may be a shell's working directory. `saved_model.pb` goes last, and completes it.
    for file in sorted(model.iterdir(), key=lambda file: file.stem == "saved_model"):
        move(file, target / file.name)

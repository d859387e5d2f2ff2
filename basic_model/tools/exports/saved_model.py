"""A policy as a SavedModel."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import tensorflow.compat.v1 as tf

from basic_model.rl.learner import Learner
from basic_model.storage.checkpoint_folder import last_cause
from basic_model.storage.paths import plain_folder
from basic_model.support.errors import SaveError
from basic_model.support.files import writing
from basic_model.tools.exports.acting import acting_graph


def write(learner: Learner, path: Path) -> None:
    with acting_graph(learner) as acting:
        try:
            with writing(path):
                (target := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
                # In a folder beside it, so that it is whole or absent.
                with (
                    tempfile.TemporaryDirectory(dir=target.parent) as scratch,
                    plain_folder(Path(scratch)) as plain,
                ):
                    save(acting.session, acting.inputs, acting.outputs, plain / "model")
                    if not target.exists():
                        Path(scratch, "model").replace(target)
                        return
                    # An empty folder stays, as a shell may stand in it. The file that makes it a model comes last.
                    for item in sorted(Path(scratch, "model").iterdir(), key=lambda item: item.stem == "saved_model"):
                        item.replace(target / item.name)
        except tf.errors.OpError as error:
            raise SaveError(f"{path} can't be written: {last_cause(error)}. Make room, or mend the disk.") from error


def save(session: tf.Session, inputs: Mapping[str, tf.Tensor], outputs: Mapping[str, tf.Tensor], path: Path) -> None:
    def described(tensors: Mapping[str, tf.Tensor]) -> dict[str, tf.TensorInfo]:
        return {
            name: tf.TensorInfo(name=item.name, dtype=item.dtype.as_datatype_enum, tensor_shape=item.shape.as_proto())
            for name, item in tensors.items()
        }

    signature = tf.saved_model.build_signature_def(
        described(inputs), described(outputs), tf.saved_model.PREDICT_METHOD_NAME
    )
    builder = tf.saved_model.Builder(str(path))
    builder.add_meta_graph_and_variables(
        session, [tf.saved_model.SERVING], {"serving_default": signature}, clear_devices=True
    )
    builder.save()

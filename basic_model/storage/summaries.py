"""Writing TensorBoard event files."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf


def open_writer(folder: Path, graph: tf.Graph) -> tf.summary.FileWriter:
    """A writer on a new event file, which starts with the graph."""
    with graph.as_default():  # FileWriter refuses to be made in eager code
        # TensorFlow names the file by the second, and would overwrite one opened in the same second.
        writer = tf.summary.FileWriter(str(folder), flush_secs=10, filename_suffix=f".{time.time_ns()}")
    writer.add_event(tf.Event(wall_time=time.time(), graph_def=graph.as_graph_def(add_shapes=True).SerializeToString()))
    return writer


def merged(summaries: Sequence[tf.Tensor]) -> tf.Tensor:
    """One summary of them all; an empty one if there are none."""
    return tf.summary.merge(summaries, name="graph_summary") if summaries else tf.constant(b"", name="graph_summary")


def write_scalars(writer: tf.summary.FileWriter, values: Mapping[str, float], step: int) -> None:
    scalars = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
    writer.add_summary(tf.Summary(value=scalars), step)


def forget_after(writer: tf.summary.FileWriter, step: int) -> None:
    """Have TensorBoard drop what earlier event files hold for the steps after `step`."""
    writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), step + 1)

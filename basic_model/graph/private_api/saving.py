"""The insides of `tf.train.Saver` and `tf.summary.FileWriter`."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training.saving import saveable_object_util


def saver_variables(saver: tf.train.Saver) -> dict[str, tf.Variable]:
    """The variables that `saver` writes, by their names in its files. A partitioned one is a list of parts."""
    return variables_by_name(saver._var_list)


def variables_by_name(listed: Any) -> dict[str, tf.Variable]:
    """A Saver's `var_list` as a dict."""
    if isinstance(listed, dict):
        return dict(listed)
    return saveable_object_util.op_list_to_dict(listed, convert_variable_to_tensor=False)


def place_in_whole(part: tf.Variable) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """For a part of a partitioned variable: the shape of the whole, and where the part lies in it."""
    info = part._save_slice_info
    slices = (slice(start, start + size) for start, size in zip(info.var_offset, info.var_shape, strict=True))
    return tuple(info.full_shape), tuple(slices)


def start_file_writer(writer: tf.summary.FileWriter, event_writer: Any) -> None:
    """`FileWriter.__init__`, with an `event_writer` of our own."""
    super(tf.summary.FileWriter, writer).__init__(event_writer)
    writer._closed = False

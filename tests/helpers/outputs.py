"""Reading what a run wrote, with readers that aren't ours."""

import csv
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def curves(folder):
    scalars = shown(folder, "scalars")
    return {tag: [(step, value.item()) for step, value in points] for tag, points in scalars.items()}


def table(folder):
    with Path(folder, "log.txt").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def column(folder, name):
    return {int(row["step"]): float(row[name]) for row in table(folder) if row.get(name)}


def timeless_table(folder):
    return [{key: cell for key, cell in row.items() if cell and not key.startswith("time/")} for row in table(folder)]


def saved_variables(folder):
    reader = tf.train.load_checkpoint(tf.train.latest_checkpoint(str(folder)))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def assert_curves_are_the_table(folder):
    names = {name for row in table(folder) for name, cell in row.items() if cell} - {"step"}
    # Each worker's own curves are only in TensorBoard.
    found = {tag: points for tag, points in curves(folder).items() if not tag.startswith("stats/worker_")}
    assert found.keys() == names, found.keys() ^ names
    for name in names:
        np.testing.assert_allclose(found[name], list(column(folder, name).items()), 1e-6, err_msg=name)


def assert_same_run(folder, expected):
    np.testing.assert_equal(saved_variables(folder), saved_variables(expected))
    np.testing.assert_equal(timeless_table(folder), timeless_table(expected))
    assert_curves_are_the_table(folder)


def file_contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def shown(folder, plugin):
    """TensorBoard's `scalars`, `images` or `histograms`, as pairs of a step and an array, by tag."""
    events = EventAccumulator(str(folder), tensor_size_guidance={plugin: 0}).Reload()
    tags = events.PluginTagToContent(plugin) if plugin in events.ActivePlugins() else []
    return {tag: [(event.step, make_ndarray(event.tensor_proto)) for event in events.Tensors(tag)] for tag in tags}

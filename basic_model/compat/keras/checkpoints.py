"""Lets the separate Keras's `load_weights` read a TensorFlow checkpoint, as `tf.keras` writes them.

Such a checkpoint holds a graph of objects, whose edges are the names of attributes: from the model to its layers, from
a wrapper or an RNN to its inner layer, and on to the variables. The separate Keras has the same attributes.
"""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from basic_model.storage.migrations import keras_models

_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_LAYER_EDGE = "layer_with_weights-"


def read_in_load_weights(keras: Any) -> None:
    network = keras.engine.network.Network
    load_hdf5 = network.load_weights

    @functools.wraps(load_hdf5)
    def load_weights(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        # `save_weights` writes one file at the path itself, so that one is the newer.
        if isinstance(filepath, str | Path) and not Path(filepath).exists() and Path(f"{filepath}.index").exists():
            keras.backend.batch_set_value(_weights_and_values(model, os.fspath(filepath)))
        else:
            load_hdf5(model, filepath, *args, **kwargs)

    network.load_weights = load_weights


def _weights_and_values(model: Any, path: str) -> list[tuple[tf.Variable, Any]]:
    """Each of the model's weights, with its value in the checkpoint."""
    reader = tf.train.load_checkpoint(path)
    if not reader.has_tensor(_GRAPH_KEY):
        raise ValueError(f"{path} was written by a tf.train.Saver, and not by save_weights. Restore it with a Saver.")
    graph = TrackableObjectGraph.FromString(reader.get_tensor(_GRAPH_KEY))
    keys = {variable.name: key for variable, key in _stored_variables(graph, 0, model, set())}
    missing = [weight.name for weight in model.weights if weight.name not in keys]
    if missing:
        raise ValueError(f"{path} has no value for {', '.join(missing)}. Build the model as it was when it was saved.")
    return [(weight, reader.get_tensor(keys[weight.name])) for weight in model.weights]


def _stored_variables(graph: Any, node_id: int, owner: Any, seen: set[int]) -> Iterator[tuple[tf.Variable, str]]:
    """Walks the stored graph and the live objects side by side. Yields each variable with its key in the file."""
    node = graph.nodes[node_id]
    if isinstance(owner, tf.Variable):
        yield from ((owner, attribute.checkpoint_key) for attribute in node.attributes)
        return
    if owner is None or node_id in seen:
        return
    seen.add(node_id)
    for edge in node.children:
        yield from _stored_variables(graph, edge.node_id, _follow(owner, edge.local_name), seen)


def _follow(owner: Any, edge: str) -> Any:
    """What an edge of the stored graph leads to, or None if `owner` has nothing of the kind."""
    if isinstance(owner, dict):
        return owner.get(edge)
    if isinstance(owner, list | tuple):
        return {str(position): item for position, item in enumerate(owner)}.get(edge)
    if edge.startswith(_LAYER_EDGE):
        layers = [layer for layer in getattr(owner, "layers", ()) if layer.weights]
        return _follow(layers, edge.removeprefix(_LAYER_EDGE))
    edge = keras_models.RENAMED_ATTRIBUTES.get(edge, edge)
    if hasattr(owner, edge):
        return getattr(owner, edge)
    # `add_weight` names an edge after its variable, which may be in no attribute.
    by_name = {weight.op.name.rpartition("/")[2]: weight for weight in getattr(owner, "weights", ())}
    return by_name.get(edge)

"""`contrib.predictor`: a SavedModel or an Estimator as a function from a dictionary of arrays to another."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.lookalike import load

__all__ = ["Predictor", "from_estimator", "from_saved_model"]

_DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


class Predictor:
    def __init__(self, session: Any, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        self.session = session
        self.graph = session.graph
        self.feed_tensors = {key: self.graph.get_tensor_by_name(name) for key, name in inputs.items()}
        self.fetch_tensors = {key: self.graph.get_tensor_by_name(name) for key, name in outputs.items()}

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(f"The model has no inputs {sorted(unknown)}. It has {sorted(self.feed_tensors)}.")
        feeds = {self.feed_tensors[key]: value for key, value in input_dict.items() if value is not None}
        return self.session.run(self.fetch_tensors, feeds)


def from_saved_model(
    export_dir: str,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: Any = None,
) -> Predictor:
    ways = [signature_def_key, signature_def, input_names]
    if sum(way is not None for way in ways) > 1 or (input_names is None) != (output_names is None):
        raise ValueError("Give at most one of signature_def_key, signature_def, and input_names with output_names.")
    session = tf.Session(graph=graph or tf.Graph(), config=config)
    with session.graph.as_default():
        meta_graph = tf.saved_model.load(session, (tags or tf.saved_model.SERVING).split(","), export_dir)
    if input_names is not None and output_names is not None:
        return Predictor(session, input_names, output_names)
    if signature_def is None:
        signature_def = _chosen(meta_graph.signature_def, signature_def_key)
    return _of_signature(session, signature_def)


def from_estimator(
    estimator: Any,
    serving_input_receiver_fn: Callable[[], Any],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: Any = None,
) -> Predictor:
    with (graph or tf.Graph()).as_default():
        receiver = serving_input_receiver_fn()
        predict = load(".tf:estimator.ModeKeys.PREDICT")
        spec = estimator.model_fn(receiver.features, None, predict, estimator.config)
        signature = _chosen(spec.export_outputs, output_key).as_signature_def(receiver.receiver_tensors)
        creator = tf.train.ChiefSessionCreator(config=config, checkpoint_dir=estimator.model_dir)
        return _of_signature(tf.train.MonitoredSession(creator), signature)


def _chosen(signatures: Mapping[str, Any], key: str | None) -> Any:
    key = key or _DEFAULT_SIGNATURE
    if key not in signatures:
        raise ValueError(f"The model has no signature {key!r}. It has {sorted(signatures)}.")
    return signatures[key]


def _of_signature(session: Any, signature: Any) -> Predictor:
    inputs = {key: tensor.name for key, tensor in signature.inputs.items()}
    outputs = {key: tensor.name for key, tensor in signature.outputs.items()}
    return Predictor(session, inputs, outputs)

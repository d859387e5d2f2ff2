"""A policy as a SavedModel, with the normalising of observations and the scaling of actions inside."""

import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.variables import assign_values, read_values
from basic_model.rl.learner import Learner
from basic_model.rl.scaling import CLIP, Moments
from basic_model.spaces import fields
from basic_model.storage.checkpoint_folder import last_cause
from basic_model.storage.paths import plain_folder
from basic_model.support.errors import InputError, SaveError
from basic_model.support.files import writing


def write_saved_model(learner: Learner, path: Path) -> None:
    actor, policy = learner.actor, learner.actor.policy
    fed, moments = fields(policy.observation), actor.normalizer.moments() if actor.normalizer else {}
    memory = [] if policy.state is None else [policy.state]
    acting = Subgraph([policy.greedy_action, *([policy.next_state] if memory else [])], [*fed.values(), *memory])
    if python := next((node for node in acting.nodes if "PyFunc" in node.op), None):
        raise InputError(f"The policy calls Python at {python.name}, which can't be exported. Use TensorFlow's ops.")
    variables = learner.policy_variables(greedy=True)
    values = read_values(learner.session, variables)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs, replacements = {}, {}
        for key, leaf in actor.observations.leaves.items():
            name = re.sub(r"\W", "_", key) or "observation"
            while name in inputs or (memory and name == "state"):
                name += "_"
            inputs[name] = tf.placeholder(leaf.space.dtype, [None, *leaf.shape], "observation")
            replacements[fed[key].name] = tf.cast(_normalized(moments, key, inputs[name]), leaf.dtype)
        for state in memory:
            inputs["state"] = replacements[state.name] = tf.placeholder(state.dtype, state.shape, "state")
        copies = [
            tf.Variable(tf.zeros(item.shape, item.dtype), name=item.op.name, use_resource=True) for item in variables
        ]
        replacements |= {variable.handle.name: copy.handle for variable, copy in zip(variables, copies, strict=True)}
        action, *next_state = acting.copy(replacements)
        outputs = dict(
            zip(["action", "next_state"], [actor.actions.to_env_in_graph(action), *next_state], strict=False)
        )
        assign_values(session, zip(copies, values, strict=True))
        try:
            with writing(path):
                _save(session, inputs, outputs, path)
        except tf.errors.OpError as error:
            raise SaveError(f"{path} can't be written: {last_cause(error)}. Make room, or mend the disk.") from error


def _normalized(moments: Moments, key: str, observation: tf.Tensor) -> tf.Tensor:
    if key not in moments:
        return observation
    mean, std = moments[key]
    return tf.clip_by_value((tf.cast(observation, tf.float64) - mean) / std, -CLIP, CLIP)


def _save(session: tf.Session, inputs: dict[str, Any], outputs: dict[str, Any], path: Path) -> None:
    def described(tensors: dict[str, tf.Tensor]) -> dict[str, tf.TensorInfo]:
        return {
            name: tf.TensorInfo(name=item.name, dtype=item.dtype.as_datatype_enum, tensor_shape=item.shape.as_proto())
            for name, item in tensors.items()
        }

    signature = tf.saved_model.build_signature_def(
        described(inputs), described(outputs), tf.saved_model.PREDICT_METHOD_NAME
    )
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    # In a folder beside it, so that it is whole or absent.
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as scratch, plain_folder(Path(scratch)) as plain:
        builder = tf.saved_model.Builder(str(plain / "model"))
        builder.add_meta_graph_and_variables(
            session, [tf.saved_model.SERVING], {"serving_default": signature}, clear_devices=True
        )
        builder.save()
        Path(scratch, "model").replace(path)

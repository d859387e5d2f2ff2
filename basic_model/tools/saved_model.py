"""A policy as a SavedModel, with the normalising of observations and the scaling of actions inside."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.variables import assign_values, read_values
from basic_model.rl.actor import Actor
from basic_model.rl.agent import Agent
from basic_model.rl.normalizers import CLIP
from basic_model.spaces.formats import ActionFormat
from basic_model.support.errors import InputError


def write_saved_model(agent: Agent, path: Path) -> None:
    actor, policy = agent._policy_actor, agent._policy_actor.policy
    fed = dict(policy.observation) if isinstance(policy.observation, dict) else {"": policy.observation}
    memory = [] if policy.state is None else [policy.state]
    acting = Subgraph([policy.greedy_action, *([policy.next_state] if memory else [])], [*fed.values(), *memory])
    if python := next((node for node in acting.nodes if "PyFunc" in node.op), None):
        raise InputError(f"The policy calls Python at {python.name}, which can't be exported. Use TensorFlow's ops.")
    variables = agent._policy_variables(greedy=True)
    values = read_values(agent.sess, variables)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs, replacements = {}, {}
        for key, part in actor.observations.parts.items():
            name = re.sub(r"\W", "_", key) or "observation"
            while name in inputs or (memory and name == "state"):
                name += "_"
            inputs[name] = tf.placeholder(part.space.dtype, [None, *part.shape], "observation")
            replacements[fed[key].name] = tf.cast(_normalized(actor, key, inputs[name]), part.dtype)
        for state in memory:
            inputs["state"] = replacements[state.name] = tf.placeholder(state.dtype, state.shape, "state")
        copies = [
            tf.Variable(tf.zeros(item.shape, item.dtype), name=item.op.name, use_resource=True) for item in variables
        ]
        replacements |= {variable.handle.name: copy.handle for variable, copy in zip(variables, copies, strict=True)}
        action, *next_state = acting.copy(replacements)
        outputs = dict(zip(["action", "next_state"], [_in_space(actor.actions, action), *next_state], strict=False))
        assign_values(session, zip(copies, values, strict=True))
        _save(session, inputs, outputs, path)


def _normalized(actor: Actor, key: str, observation: tf.Tensor) -> tf.Tensor:
    statistics = actor.normalizer.statistics.get(key) if actor.normalizer else None
    if statistics is None:
        return observation
    return tf.clip_by_value((tf.cast(observation, tf.float64) - statistics.mean) / statistics.std, -CLIP, CLIP)


def _in_space(actions: ActionFormat, action: tf.Tensor) -> tf.Tensor:
    space = actions.space
    if actions.dtype == np.int32:
        return tf.cast(tf.cast(tf.reshape(action, [-1, *space.shape]), tf.int64) + np.int64(actions.start), space.dtype)
    scaled = tf.clip_by_value(tf.cast(action, tf.float64) * actions.radius + actions.centre, actions.low, actions.high)
    return tf.reshape(tf.cast(scaled if space.dtype.kind == "f" else tf.rint(scaled), space.dtype), [-1, *space.shape])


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
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as scratch:  # so that it is whole or absent
        builder = tf.saved_model.Builder(str(Path(scratch, "model")))
        builder.add_meta_graph_and_variables(
            session, [tf.saved_model.SERVING], {"serving_default": signature}, clear_devices=True
        )
        builder.save()
        Path(scratch, "model").replace(path)

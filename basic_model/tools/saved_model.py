"""A policy as a SavedModel, with the normalising of observations and the scaling of actions inside."""

import re
import tempfile
from collections.abc import Container
from pathlib import Path
from typing import Any

import gymnasium as gym
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.variables import assign_values, read_values
from basic_model.rl.actor import Actor
from basic_model.rl.learner import Learner
from basic_model.rl.scaling import scaled_in_graph
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.masked import MASK, OWN
from basic_model.spaces.observations import Tensors
from basic_model.storage.checkpoint_folder import last_cause
from basic_model.storage.paths import plain_folder
from basic_model.support.errors import InputError, SaveError
from basic_model.support.files import writing


def write_saved_model(learner: Learner, path: Path) -> None:
    actor, policy = learner.actor, learner.actor.policy
    fed = _fed_tensors(actor)
    memory = [] if policy.state is None else [policy.state]
    acting = Subgraph([policy.greedy_action, *([policy.next_state] if memory else [])], [*fed.values(), *memory])
    if python := next((node for node in acting.nodes if "PyFunc" in node.op), None):
        raise InputError(f"The policy calls Python at {python.name}, which can't be exported. Use TensorFlow's ops.")
    variables = learner.policy_variables(greedy=True)
    values = read_values(learner.session, variables)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs, replacements = _inputs(actor, fed, bool(memory))
        for state in memory:
            inputs["state"] = replacements[state.name] = tf.placeholder(state.dtype, state.shape, "state")
        copies = [
            tf.Variable(tf.zeros(item.shape, item.dtype), name=item.op.name, use_resource=True) for item in variables
        ]
        replacements |= {variable.handle.name: copy.handle for variable, copy in zip(variables, copies, strict=True)}
        action, *next_state = acting.copy(replacements)
        outputs = dict(zip(["next_state"], next_state, strict=False))
        for key, part in fields(actor.actions.to_env_in_graph(action)).items():
            outputs[_free_name(f"action_{key}" if key else "action", outputs)] = part
        assign_values(session, zip(copies, values, strict=True))
        try:
            with writing(path):
                _save(session, inputs, outputs, path)
        except tf.errors.OpError as error:
            raise SaveError(f"{path} can't be written: {last_cause(error)}. Make room, or mend the disk.") from error


def _fed_tensors(actor: Actor) -> dict[str, tf.Tensor]:
    """By the paths of the observations' leaves."""
    observation, format_ = actor.policy.observation, actor.observations
    if isinstance(format_, MaskedObservations):
        return fields({OWN: observation, MASK: format_.mask_behind(observation)})
    return fields(observation)


def _inputs(actor: Actor, fed: Tensors, has_state: bool) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
    """The export's placeholders by their names, and what takes the place of each fed tensor."""
    inputs: dict[str, tf.Tensor] = {}
    replacements, observations = {}, actor.observations
    moments = actor.normalizer.moments() if actor.normalizer else {}
    is_masked = isinstance(observations, MaskedObservations)
    for key, leaf in observations.leaves.items():
        if is_masked and key == MASK and MASK in inputs:  # the observation holds it
            replacements[fed[key].name] = tf.reshape(tf.cast(inputs[MASK], tf.bool), [-1, *leaf.shape])
            continue
        path = key.removeprefix(OWN).removeprefix("/") if is_masked else key
        is_numbered = isinstance(observations.space, gym.spaces.Tuple) and path != MASK
        name = _free_name(f"{OWN}_{path}" if is_numbered else path or OWN, [*inputs, *["state"] * has_state])
        dtype = leaf.dtype if is_masked and key == MASK else leaf.space.dtype
        inputs[name] = tf.placeholder(dtype, [None, *leaf.shape], "observation")
        replacements[fed[key].name] = tf.cast(scaled_in_graph(moments, key, inputs[name]), leaf.dtype)
    return inputs, replacements


def _free_name(path: str, taken: Container[str]) -> str:
    name = re.sub(r"\W", "_", path)
    while name in taken:
        name += "_"
    return name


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

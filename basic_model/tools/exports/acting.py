"""A policy's greedy acting as a graph of its own, from the environment's observations to its actions."""

import re
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from unittest import mock

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.variables import assign_values, read_values
from basic_model.rl.actor import Actor
from basic_model.rl.learner import Learner
from basic_model.rl.scaling import CLIP, scaled_in_graph
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.masked import MASK, OWN
from basic_model.spaces.observations import Tensors
from basic_model.support.errors import InputError

# By their names in an export.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Acting:
    """Tensors by their names in an export. `leaf_of` has the path in the observations of each input but `state`."""

    session: tf.Session
    inputs: dict[str, tf.Tensor]
    outputs: dict[str, tf.Tensor]
    leaf_of: dict[str, str]

    def frozen(self) -> tf.GraphDef:
        """With constants in place of the variables. An input that the policy doesn't use stays."""
        definition = self.session.graph_def
        for node in definition.node:
            if re.fullmatch(r"Assign\w*VariableOp", node.op):  # as spectral normalisation refines its estimate
                node.CopyFrom(tf.NodeDef(name=node.name, op="NoOp"))
        with _without_notes():
            return tf.graph_util.convert_variables_to_constants(self.session, definition, self._ends)

    def pruned(self, definition: tf.GraphDef) -> tf.GraphDef:
        """A frozen graph without the ops that nothing needs."""
        with _without_notes():
            return tf.graph_util.extract_sub_graph(definition, self._ends)

    def run(self, inputs: Arrays) -> Arrays:
        return self.session.run(self.outputs, {self.inputs[name]: values for name, values in inputs.items()})

    def run_frozen(self, definition: tf.GraphDef, inputs: Arrays) -> Arrays:
        with tf.Graph().as_default(), tf.Session() as session:
            tf.import_graph_def(definition, name="")
            outputs = {name: tensor.name for name, tensor in self.outputs.items()}
            return session.run(outputs, {self.inputs[name].name: values for name, values in inputs.items()})

    @property
    def _ends(self) -> list[str]:
        return [tensor.op.name for tensor in [*self.outputs.values(), *self.inputs.values()]]


def _without_notes() -> AbstractContextManager[object]:
    """The functions for frozen graphs are deprecated, and have no successors."""
    return mock.patch.object(tf.get_logger(), "disabled", True)


@contextmanager
def acting_graph(learner: Learner) -> Iterator[Acting]:
    actor, policy = learner.actor, learner.actor.policy
    fed = _fed_tensors(actor)
    memory = [] if policy.state is None else [policy.state]
    acting = Subgraph([policy.greedy_action, *([policy.next_state] if memory else [])], [*fed.values(), *memory])
    if python := next((node for node in acting.nodes if "PyFunc" in node.op), None):
        raise InputError(f"The policy calls Python at {python.name}, which can't be exported. Use TensorFlow's ops.")
    variables = learner.policy_variables(greedy=True)
    values = read_values(learner.session, variables)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs, replacements, leaf_of = _inputs(actor, fed, bool(memory))
        for state in memory:
            inputs["state"] = replacements[state.name] = tf.placeholder(state.dtype, state.shape, "state")
        copies = [
            tf.Variable(tf.zeros(item.shape, item.dtype), name=item.op.name, use_resource=True) for item in variables
        ]
        replacements |= {variable.handle.name: copy.handle for variable, copy in zip(variables, copies, strict=True)}
        action, *next_state = acting.copy(replacements)
        outputs = dict(zip(["next_state"], next_state, strict=False))
        for key, part in fields(actor.actions.to_env_in_graph(action)).items():
            outputs[free_name(f"action_{key}" if key else "action", outputs)] = part
        assign_values(session, zip(copies, values, strict=True))
        outputs = {name: tf.identity(tensor, _op_name(name)) for name, tensor in outputs.items()}
        yield Acting(session, inputs, outputs, leaf_of)


def _fed_tensors(actor: Actor) -> dict[str, tf.Tensor]:
    """By the paths of the observations' leaves."""
    observation, format_ = actor.policy.observation, actor.observations
    if isinstance(format_, MaskedObservations):
        return fields({OWN: observation, MASK: format_.mask_behind(observation)})
    return fields(observation)


def _inputs(
    actor: Actor, fed: Tensors, has_state: bool
) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor], dict[str, str]]:
    """The export's placeholders by their names, what takes the place of each fed tensor, and `Acting.leaf_of`."""
    inputs: dict[str, tf.Tensor] = {}
    replacements, leaf_of, observations = {}, {}, actor.observations
    moments = actor.normalizer.moments() if actor.normalizer else {}
    clip = actor.normalizer.clip if actor.normalizer else CLIP
    is_masked = isinstance(observations, MaskedObservations)
    for key, leaf in observations.leaves.items():
        if is_masked and key == MASK and MASK in inputs:  # the observation holds it
            replacements[fed[key].name] = tf.reshape(tf.cast(inputs[MASK], tf.bool), [-1, *leaf.shape])
            continue
        path = key.removeprefix(OWN).removeprefix("/") if is_masked else key
        is_numbered = isinstance(observations.space, gym.spaces.Tuple) and path != MASK
        name = free_name(f"{OWN}_{path}" if is_numbered else path or OWN, [*inputs, *["state"] * has_state])
        dtype = leaf.dtype if is_masked and key == MASK else leaf.space.dtype
        inputs[name], leaf_of[name] = tf.placeholder(dtype, [None, *leaf.shape], _op_name(name)), key
        replacements[fed[key].name] = tf.cast(scaled_in_graph(moments, key, inputs[name], clip), leaf.dtype)
    return inputs, replacements, leaf_of


def _op_name(name: str) -> str:
    """LiteRT's tensors have their ops' names, which must be ASCII and can't start with an underscore."""
    return re.sub(r"^(?=_)|[^A-Za-z0-9_]", "x", name)


def free_name(path: str, taken: Container[str]) -> str:
    name = re.sub(r"\W", "_", path)
    while name in taken:
        name += "_"
    return name

"""`Policy`: the tensors with which an agent acts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.execution.nests import leaves
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.distributions import Distribution
from basic_model.spaces import Actions
from basic_model.spaces.observations import Tensors
from basic_model.support.errors import InputError

# A tensor, or a function that builds one from a tensor of actions.
Estimate: TypeAlias = tf.Tensor | Callable[[tf.Tensor], tf.Tensor]
# The inputs that tell a policy of the step before, by their names in `Policy` and in `Batch`.
PREVIOUS = ("previous_action", "previous_reward")


@dataclass
class Policy:
    """The tensors that act, each with the batch as its first axis. An agent sets one as `self.policy`.

    Discrete choices count from 0. Box actions are flat, with -1 and 1 for the bounds; the environment gets them
    rescaled and clipped. The parts of a Dict or Tuple stand side by side, as floats unless all are choices.

    Attributes:
        observation: The input, from `Agent.observation_input`.
        action: The action that explores, with which rollouts are collected. It is `[batch]` for a Discrete space, and
            `[batch, entries]` for others.
        greedy_action: The deterministic action, of the same shape, for evaluation and export.
        extras: Tensors to record at each step of a rollout, by their names in `Batch.extras`.
        state: A placeholder for the recurrent state, `[batch, ...]`. It is zero at the start of an episode.
        next_state: The recurrent state after this step: a tensor, or a function that builds one from the action taken.
            A tensor that is computed from one of the policy's actions follows the action taken too. Give both `state`
            and `next_state`, or neither.
        estimates: What `Agent.estimates` returns, by its names or any others: tensors, or functions that build one from
            a tensor of actions. Those of `distribution` needn't be given.
        distribution: The distribution that the actions come from. It needn't be given if it is from
            `Agent.action_distribution`, and `greedy_action` is its `mode()`.
        scores: For a Discrete space: logits or Q-values, `[batch, options]`, of which the greedy action is the best.
            Under an action mask, it is then the best of the legal ones.
        previous_action: A placeholder from `Agent.action_input`, by which the policy asks for the action that was taken
            at the step before. At an episode's first step its Box entries are 0, and its discrete choices are -1, of
            which `tf.one_hot` makes zeros.
        previous_reward: A float32 placeholder, `[batch]`, by which the policy asks for the reward of the step before,
            as the environment gave it. It is 0 at an episode's first step.
    """

    observation: Tensors
    action: tf.Tensor
    greedy_action: tf.Tensor
    extras: Mapping[str, tf.Tensor] = field(default_factory=dict)
    state: tf.Tensor | None = None
    next_state: Estimate | None = None
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    distribution: Distribution | None = None
    scores: tf.Tensor | None = None
    previous_action: tf.Tensor | None = None
    previous_reward: tf.Tensor | None = None

    def __post_init__(self) -> None:
        # It is called here and only once, as it may make variables. The identity tells its argument from other uses.
        if callable(self.next_state) and tf.is_tensor(self.action):
            self.action = tf.identity(self.action)
            self.next_state = self.next_state(self.action)


def carried_inputs(policy: Policy) -> dict[str, tf.Tensor]:
    """A policy's placeholders besides the observation, by the names that their values have in a `Batch`."""
    inputs = {name: getattr(policy, name) for name in ("state", *PREVIOUS)}
    return {name: placeholder for name, placeholder in inputs.items() if placeholder is not None}


def check_policy(policy: object, actions: Actions) -> None:
    """Refuse what `_build_graph` has set, unless it is a policy for these actions."""
    if not isinstance(policy, Policy):
        raise InputError("An agent's _build_graph must set self.policy = Policy(observation, action, greedy_action).")
    shape = tf.TensorShape([None, *actions.shape])
    is_integer = actions.dtype.kind == "i"
    for name in "action", "greedy_action":
        tensor = getattr(policy, name)
        fits = tf.is_tensor(tensor) and shape.is_compatible_with(tensor.shape) and tensor.dtype.is_integer == is_integer
        if not fits:
            kind = "an integer" if is_integer else "a float"
            raise InputError(f"For {actions.space}, policy.{name} must be {kind} tensor of shape {shape}: {tensor}.")
    if (policy.state is None) != (policy.next_state is None):
        raise InputError("A recurrent policy needs both state and next_state. Give both, or neither.")
    if policy.state is not None and not policy.state.shape[1:].is_fully_defined():
        raise InputError(f"policy.state needs a known shape after its batch axis, but has {policy.state.shape}.")
    if policy.scores is not None and (actions.shape or not policy.scores.shape[1:].is_compatible_with(actions.counts)):
        raise InputError(f"policy.scores needs a Discrete space, and a column for each action: {policy.scores}.")
    previous_forms = {
        "previous_action": (tf.TensorSpec(shape, actions.dtype), "self.action_input()"),
        "previous_reward": (tf.TensorSpec([None], tf.float32), "tf.placeholder(tf.float32, [None])"),
    }
    for name, (spec, way) in previous_forms.items():
        tensor = getattr(policy, name)
        if tensor is not None and not (tf.is_tensor(tensor) and tensor.shape.rank and spec.is_compatible_with(tensor)):
            raise InputError(f"policy.{name} must be a placeholder from {way}, but is {tensor!r:.200}.")


def check_inputs(policy: Policy, mask: tf.Tensor | None) -> None:
    """Refuse a policy whose actions need a placeholder that acting can't feed."""
    fed = [*leaves(policy.observation), *carried_inputs(policy).values()]
    if mask is not None:
        fed.append(mask)
    if missing := Subgraph([policy.action, policy.greedy_action], fed).placeholders:
        raise InputError(
            f"The policy's actions need a value for {missing[0].op.name!r}, which isn't one of its inputs. Give that "
            "to Policy as `state`, with a `next_state`, or as `previous_action` or `previous_reward`."
        )

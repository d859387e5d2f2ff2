"""`Policy`, the tensors that act, and the `Actor` that runs them on an environment's observations."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.envs.environments import Step
from basic_model.execution.functions import Function, calls_in_a_row
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.spaces import Actions, Observations
from basic_model.spaces.observations import Tensors
from basic_model.support.errors import InputError

Decision = tuple[np.ndarray, list[np.ndarray], np.ndarray | None]  # the action, the extras and the next state
# Extras that only spare PPO a pass over its rollout. They are dropped once the weights may have changed.
FRESH_ONLY = ("acting_logp", "acting_value")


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
        next_state: The recurrent state after this step. Give both or neither.
        estimates: What `Agent.estimates` returns, by its names or any others: tensors, or functions that build one from
            a tensor of actions. Those of a distribution from `Agent.action_distribution` needn't be given.
    """

    observation: Tensors
    action: tf.Tensor
    greedy_action: tf.Tensor
    extras: Mapping[str, tf.Tensor] = field(default_factory=dict)
    state: tf.Tensor | None = None
    next_state: tf.Tensor | None = None
    estimates: Mapping[str, tf.Tensor | Callable[[tf.Tensor], tf.Tensor]] = field(default_factory=dict)


class Actor:
    """Runs a policy on batches. Its normaliser changes only when it is told to `update`."""

    def __init__(
        self,
        policy: Policy,
        function: Callable[..., Function],
        observations: Observations,
        actions: Actions,
        normalizer: ObservationNormalizer | None,
    ) -> None:
        self.policy, self.observations, self.actions, self.normalizer = policy, observations, actions, normalizer
        recurrent = policy.state is not None
        inputs = [policy.observation, policy.state] if recurrent else [policy.observation]
        carried = [policy.next_state] if recurrent else []
        self._explore = function(inputs, [policy.action, *policy.extras.values(), *carried])
        self._greedy = function(inputs, [policy.greedy_action, *carried])

    def initial_state(self, batch_size: int) -> np.ndarray | None:
        state = self.policy.state
        return None if state is None else np.zeros([batch_size, *state.shape[1:]], state.dtype.as_numpy_dtype)

    def state_after(self, state: np.ndarray | None, step: Step, idle: np.ndarray | None) -> np.ndarray | None:
        """Zero for the copies whose episodes have ended, or hadn't begun."""
        if state is None:
            return None
        state = state.copy()  # TensorFlow may share the array with an input
        state[np.logical_or(step.terminated, step.truncated) | (False if idle is None else idle)] = 0
        return state

    def perceive(self, raw: np.ndarray) -> np.ndarray:
        """A batch of the environment's observations as the policy takes them."""
        return self.normalizer(raw) if self.normalizer else raw.astype(self.observations.dtype, copy=False)

    def decide(self, observation: np.ndarray, state: np.ndarray | None, greedy: bool) -> Decision:
        """With `greedy` there are no extras."""
        return decision_of(self._greedy if greedy else self._explore, observation, state)

    def exploring(
        self, observation: np.ndarray, state: np.ndarray | None, n_steps: int, in_numpy: bool
    ) -> AbstractContextManager[Callable[..., Any]]:
        """The function for `decision_of`, through a rollout that begins with these."""
        if not in_numpy:
            return nullcontext(self._explore)
        return calls_in_a_row(self._explore, [observation] if state is None else [observation, state], n_steps)


def decision_of(function: Callable[..., Any], observation: np.ndarray, state: np.ndarray | None) -> Decision:
    if state is None:
        action, *extras = function(observation)
    else:
        action, *extras, state = function(observation, state)
    return action, extras, state


def check_policy(policy: object, actions: Actions) -> None:
    if not isinstance(policy, Policy):
        raise InputError("An agent's _build_graph must set self.policy = Policy(observation, action, greedy_action).")
    expected = tf.TensorShape([None, *actions.shape])
    for name in ("action", "greedy_action"):
        tensor = getattr(policy, name)
        is_integer = actions.dtype.kind == "i"
        if (
            not tf.is_tensor(tensor)
            or not expected.is_compatible_with(tensor.shape)
            or tensor.dtype.is_integer != is_integer
        ):
            kind = "an integer" if is_integer else "a float"
            raise InputError(f"For {actions.space}, policy.{name} must be {kind} tensor of shape {expected}: {tensor}.")
    if (policy.state is None) != (policy.next_state is None):
        raise InputError("A recurrent policy needs both state and next_state. Give both, or neither.")
    if policy.state is not None and not policy.state.shape[1:].is_fully_defined():
        raise InputError(f"policy.state needs a known shape after its batch axis, but has {policy.state.shape}.")

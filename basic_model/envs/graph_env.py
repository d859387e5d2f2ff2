"""`GraphEnv`: the base of a user's environment that is written in TensorFlow ops."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import tensorflow.compat.v1 as tf

from basic_model.graph.randomness import RandomStream


class GraphEnv(ABC):
    """An environment that XLA compiles into the run's loop. Name a subclass as `env.name`; it gets `env.kwargs`.

    `reset` and `step` are each called once, to build a graph for all copies. They must be pure: all that changes is
    in `state`, any nest of tensors of shape [count, ...], and all chance comes from `random`. The run starts a new
    episode wherever one has ended.

    Under `env.action_mask`, a method `action_masks(state)` or the key `action_mask` of a Dict observation gives the
    legal actions, as flags of shape [count, options].

    Attributes:
        observation_space, action_space: Gymnasium's spaces of one copy.
        max_episode_steps: Episodes are truncated at this length. `env.kwargs.max_episode_steps` overrides it.
    """

    observation_space: gym.Space
    action_space: gym.Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, count: int, random: RandomStream) -> tuple[Any, Any]:
        """Start `count` episodes.

        Args:
            count: The number of copies.
            random: Has `uniform`, `normal` and `categorical`, as in `random.uniform([count, 2], -1.0, 1.0)`.

        Returns:
            The state, and the observations: [count, ...] in the space's nest of dicts and tuples.
        """

    @abstractmethod
    def step(self, state: Any, action: Any, random: RandomStream) -> tuple[Any, Any, tf.Tensor, Any, Any, Any]:
        """Advance every copy by one step.

        Args:
            state: As `reset` or the last step gave it.
            action: Members of the action space, of its type and of shape [count, ...].
            random: As for `reset`.

        Returns:
            The next state, and then as in Gymnasium: observation, reward, terminated, truncated and info. The reward
            and the flags have shape [count], or are one value for all. `info` is a dict of tensors of shape [count],
            of which `env.log_info` logs some.
        """

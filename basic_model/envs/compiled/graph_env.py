"""`GraphEnv`: the base of a user's environment that is written in TensorFlow ops."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import tensorflow.compat.v1 as tf

from basic_model.graph.randomness import RandomStream


class GraphEnv(ABC):
    """A vectorised environment in TensorFlow ops, which is compiled into the run's loop.

    Name a subclass as `env.name`; its constructor gets `env.kwargs`. `reset` and `step` are called only to build
    a graph for all copies. They must be pure: all that changes is in `state`, any nest of tensors of shape
    `[count, ...]`, and all randomness comes from `random`. The run starts a new episode wherever one has ended.

    A method `action_masks(state)` or the key `action_mask` of a Dict observation gives the legal actions, as flags of
    shape `[count, options]`. For `agent.hindsight`, `compute_reward` and `compute_terminated` take NumPy arrays.

    Attributes:
        observation_space: The Gymnasium space of one copy's observations.
        action_space: The Gymnasium space of one copy's actions.
        max_episode_steps: Episodes are truncated at this length. `env.kwargs.max_episode_steps` overrides it.

    Examples:
        A walk along a line, which is rewarded for staying near 0:

        >>> import gymnasium as gym
        >>> import tensorflow.compat.v1 as tf
        >>> import basic_model
        >>> from basic_model.envs import GraphEnv
        >>> class Walk(GraphEnv):
        ...     observation_space, action_space = gym.spaces.Box(-9, 9, [1]), gym.spaces.Discrete(2)
        ...     max_episode_steps = 8
        ...
        ...     def reset(self, count, random):
        ...         position = random.uniform([count], -1.0, 1.0)
        ...         return position, position[:, None]
        ...
        ...     def step(self, position, action, random):
        ...         position += 2 * tf.cast(action, tf.float32) - 1
        ...         return position, position[:, None], -tf.abs(position), False, False, {}
        >>> config = {"env": {"name": Walk, "n_envs": 4}, "agent": {"algorithm": "dqn", "learning_starts": 16}}
        >>> basic_model.train(config, ["train.steps=32", "train.eval_every=0"]).step
        32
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
            The state, and the observations, of shape `[count, ...]`, in the space's nest of dicts and tuples.
        """

    @abstractmethod
    def step(self, state: Any, action: Any, random: RandomStream) -> tuple[Any, Any, tf.Tensor, Any, Any, Any]:
        """Advance every copy by one step.

        Args:
            state: As `reset` or the last step gave it.
            action: Members of the action space, of its type and of shape `[count, ...]`.
            random: As for `reset`.

        Returns:
            The next state, followed by Gymnasium's observation, reward, terminated, truncated and info. The reward and
                the flags have shape `[count]`, or are one value for all. `info` is a dict of tensors of shape
                `[count, ...]`, for `env.log_info` and `env.keep_info`.
        """


class AdaptedEnv(GraphEnv, ABC):
    """An environment of another library, which may keep some state from one episode to the next."""

    # If so, this takes the place of `reset` after an episode, and gets the state first.
    reset_after_episode: Callable[[Any, int, RandomStream], tuple[Any, Any]] | None

"""An environment in TensorFlow ops. Train on it with `basic-model train examples/point_mass.yaml`."""

from typing import Any

import gymnasium as gym
import tensorflow.compat.v1 as tf

from basic_model.envs import GraphEnv


class PointMass(GraphEnv):
    """Push a point on a plane to the origin. Each step costs its distance from there."""

    observation_space = gym.spaces.Box(-2, 2, (4,))  # the position and the velocity
    action_space = gym.spaces.Box(-1, 1, (2,))
    max_episode_steps = 100

    def __init__(self, friction: float = 0.1) -> None:
        self.friction = friction

    def reset(self, count: int, random: Any) -> tuple[Any, tf.Tensor]:
        state = random.uniform([count, 2], -1.0, 1.0), tf.zeros([count, 2])
        return state, tf.concat(state, 1)

    def step(self, state: Any, action: tf.Tensor, random: Any) -> tuple[Any, ...]:
        position, velocity = state
        velocity = tf.clip_by_value((1 - self.friction) * velocity + 0.1 * action, -2, 2)
        position = tf.clip_by_value(position + 0.1 * velocity, -2, 2)
        distance, state = tf.norm(position, axis=1), (position, velocity)
        has_arrived = distance < 0.1
        return state, tf.concat(state, 1), -distance, has_arrived, False, {"arrived": has_arrived}

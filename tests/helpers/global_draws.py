"""It loads no TensorFlow, so that its processes start quickly."""

import random

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv


class Global(gym.Env):
    """Draws from both global generators, as it is made and in each step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,), float), gym.spaces.Discrete(2)

    def __init__(self):
        self.map = [random.random(), np.random.rand()]

    def reset(self, *, seed=None, options=None):
        return np.array([*self.map, random.random(), np.random.rand()]), {}

    def step(self, action):
        return self.reset()[0], 0.0, random.random() < 0.3, False, {}


def workers(num_envs, context="fork"):
    return AsyncVectorEnv([Global] * num_envs, context=context)

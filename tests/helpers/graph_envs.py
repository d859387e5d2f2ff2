"""Environments in TensorFlow ops, and twins of them in NumPy."""

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.agents.ppo import PPO
from basic_model.envs import GraphEnv

LADDER_OBSERVATIONS = gym.spaces.Dict(
    place=gym.spaces.Tuple([gym.spaces.Box(-20, 20, (2,)), gym.spaces.Discrete(3, start=1)]),
    action_mask=gym.spaces.MultiBinary(3),
)


class LadderTwin(gym.Env):
    """Climb by -1, 0 or 1. Height 2 ends the episode, and the opposite of the last move is illegal."""

    observation_space, action_space = LADDER_OBSERVATIONS, gym.spaces.Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        self.height, self.last, self.time = 0, 0, 0
        return self.seen(), {}

    def step(self, action):
        self.height, self.last, self.time = self.height + int(action), int(action), self.time + 1
        return self.seen(), self.height + 0.5, self.height >= 2, False, {"height": self.height}

    def seen(self):
        mask = (np.arange(-1, 2) != -self.last).astype(np.int8)
        return {"place": (np.array([self.height, self.time], np.float32), self.last + 2), "action_mask": mask}


class Ladder(GraphEnv):
    observation_space, action_space = LADDER_OBSERVATIONS, LadderTwin.action_space

    def reset(self, count, random):
        state = dict.fromkeys(["height", "last", "time"], tf.zeros([count], tf.int64))
        return state, self.seen(state)

    def step(self, state, action, random):
        height = state["height"] + action
        state = {"height": height, "last": action, "time": state["time"] + 1}
        return state, self.seen(state), tf.cast(height, tf.float32) + 0.5, height >= 2, False, {"height": height}

    def seen(self, state):
        mask = tf.not_equal(np.arange(-1, 2), -state["last"][:, None])
        return {"place": (tf.stack([state["height"], state["time"]], 1), state["last"] + 2), "action_mask": mask}


class Drift(GraphEnv):
    """A noisy walk. In the step `spoiled_at` of an episode, its observation or its reward is NaN."""

    max_episode_steps = 11

    def __init__(self, choices=False, spoiled=None, spoiled_at=0, bound=np.inf):
        self.observation_space = gym.spaces.Box(-bound, bound, (2,))
        self.action_space = gym.spaces.Discrete(2) if choices else gym.spaces.Box(-2, 2, (1,))
        self.spoiled, self.spoiled_at = spoiled, spoiled_at

    def reset(self, count, random):
        place = random.uniform([count, 2], -1.0, 1.0)
        return (place, tf.zeros([count], tf.int32)), place

    def step(self, state, action, random):
        push = tf.reshape(tf.cast(action, tf.float32), [-1, 1])
        place, time = state[0] + 0.2 * push + random.normal(tf.shape(state[0]), 0.0, 0.3), state[1] + 1
        poison = tf.where_v2(tf.equal(time, self.spoiled_at), np.nan, 0.0)
        seen = place + poison[:, None] if self.spoiled == "observation" else place
        reward = -tf.abs(place[:, 0]) + (poison if self.spoiled == "reward" else 0)
        has_left = place[:, 1] > 1.5 if not self.spoiled else False
        return (place, time), seen, reward, has_left, False, {}


class EveryType(GraphEnv):
    """Five steps, in which each part of the observation is at its upper bound."""

    max_episode_steps, action_space = 5, gym.spaces.Discrete(2)
    observation_space = gym.spaces.Tuple(
        [
            gym.spaces.Box(0, 0.1, (2,), np.float64),
            *(gym.spaces.Box(0, 1, (2,), kind) for kind in (np.float16, np.int64, np.uint8, np.uint16, bool)),
            gym.spaces.Discrete(2),
            gym.spaces.MultiDiscrete([2, 2]),
            gym.spaces.MultiBinary(2),
        ]
    )

    def reset(self, count, random):
        self.seen = tuple(
            np.full([count, *space.shape], getattr(space, "high", 1), space.dtype) for space in self.observation_space
        )
        return None, self.seen

    def step(self, state, action, random):
        return None, self.seen, 1, False, False, {}


class CountingPPO(PPO):
    calls = 0

    def learn(self, batch):
        assert isinstance(batch.reward, np.ndarray)
        CountingPPO.calls += 1
        return super().learn(batch)

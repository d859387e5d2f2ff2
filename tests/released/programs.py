"""A user's code, as written against release 0.1.0. The stored runs name it, so it is never edited."""

import os
import signal
from collections import deque
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from basic_model.rl.agents.dqn import DQN
from gymnasium.spaces import Box, Dict, Discrete

from basic_model import Model
from basic_model.rl import Agent, AgentSettings, Network, OffPolicyAgent, Policy, generalized_advantages, setting
from utility.run_avg import RunningMeanStd
from utility.stateful import Stateful

SPACES = {
    "dict": Dict(
        reading=Box(90, 110, (2,)),
        legal=Box(0, 1, (3,), np.int8),
        room=Discrete(3, start=1),
        map=Box(0, 255, (2, 2), np.uint8),
    ),
    "frame": Box(0, 255, (6, 6), np.uint8),
    "board": Box(0, 1, (3, 3), np.uint8),
    "planes": Box(0, 1, (4, 4, 6), np.uint8),
    "picture": Box(0, 1, (6, 6, 3), np.float32),
    "reading": Box(90, 110, (2,)),
}


class Drawing(gym.Env):
    """Shows draws from one of `SPACES`, in episodes of 5 to 20 steps. At its `stop_at`th step it sends SIGTERM."""

    def __init__(self, observations, motors=0):
        self.observation_space = SPACES[observations]
        self.action_space = Box(-2, 2, (motors,)) if motors else Discrete(3)
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(5, 21))
        return self.draw(self.observation_space), {}

    def step(self, action):
        self.left, self.steps = self.left - 1, self.steps + 1
        if str(self.steps) == os.environ.get("STOP_AT"):
            del os.environ["STOP_AT"]
            signal.raise_signal(signal.SIGTERM)
        reward, over = float(np.sum(action) * self.np_random.random()), self.left == 0
        return (
            self.draw(self.observation_space),
            reward,
            over and reward > 0.5,
            over and reward <= 0.5,
            {"luck": reward},
        )

    def draw(self, space):
        if isinstance(space, Dict):
            return {key: self.draw(part) for key, part in space.items()}
        if isinstance(space, Discrete):
            return int(space.start + self.np_random.integers(space.n))
        if space.dtype.kind == "f":
            return self.np_random.uniform(space.low, space.high).astype(space.dtype)
        return self.np_random.integers(space.low, space.high, endpoint=True, dtype=space.dtype)


@Stateful.infer_class_state
class Remembering(Agent):
    """REINFORCE with a field of each kind, that also writes to the run's logs itself."""

    @dataclass(kw_only=True)
    class Settings(AgentSettings):
        bonus: float = setting(0.1, "Added for each new count.", adjustable=True)

    returns: RunningMeanStd
    recent: deque
    visits: dict
    noise: np.random.RandomState
    _batches: int = 0

    def _build_graph(self):
        self.returns, self.recent, self.visits = RunningMeanStd(), deque([0.0], 3), {}
        self.noise = np.random.RandomState(0)
        observation, action = self.observation_input(), self.action_input()
        distribution = self.action_distribution(self.body(observation))
        self.policy = Policy(observation, distribution.sample(), distribution.mode())
        weight = tf.placeholder(tf.float32, [None])
        loss = tf.reduce_mean(distribution.neglogp(action)[:, 0] * weight)
        self.update = self.function([observation, action, weight], loss, [self._optimization_op(loss)[-1]])

    def learn(self, batch):
        self._batches += 1
        key = int(batch.action.sum()) % 4, "sum"
        self.visits[key] = self.visits.get(key, 0) + 1
        returns = batch.flat(generalized_advantages(batch, 0 * batch.reward, 0 * batch.reward, 0.9, 1.0))
        self.returns.update(returns)
        self.recent.append(float(returns.mean()))
        extra = self.settings.bonus / self.visits[key] + self.noise.rand() / self._batches - np.mean(self.recent)
        self.log_tabular("batches", self._batches)
        self.writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="own", simple_value=extra)]), self.steps_done)
        weight = self.returns.normalize(returns) + extra
        return {"loss": self.update(batch.flat(batch.observation), batch.flat(batch.action), weight)}


@Stateful.infer_class_state
class Restless(OffPolicyAgent):
    """Explores a Box with a chance, and has a field with the name of one of DQN's."""

    _target_period: int = 0

    def _build_graph(self):
        batch, size = self.transition_input(), self.require_bounded_box()
        action = tf.tanh(Network("actor", lambda x: self.dense(self.body(x), size))(batch.observation))
        self.policy = Policy(batch.observation, self.exploring(action, 0.5), action)
        loss = tf.reduce_mean(batch.reward[:, None] * tf.square(action - batch.action))
        self.train = self.function([batch], {"loss": loss}, [self._optimization_op(loss)[-1]])

    def update(self, transitions):
        self._target_period += 1
        transitions.reward += 1 / self._target_period
        return self.train.repeat(transitions)


def convolving(agent, x):
    return tf.nn.relu(agent.conv(x, 2, 3))


@Stateful.infer_class_state
class Line(Model, Stateful):
    """A bare Model with a decaying rate, averaged weights, random draws and a field."""

    rounds: int = 0

    def __init__(self, folder):
        args = {"learning_rate": 0.1, "decay_rate": 0.5, "decay_steps": 4, "ema_decay": 0.9, "seed": 0, "keep": 1}
        args |= {"model_name": folder.name, "model_root_dir": str(folder.parent)}
        super().__init__("line", args, save=True, verbose=False)

    def _build_graph(self):
        scale, x = tf.placeholder(tf.float32, []), self.random.normal([8, 2])
        loss = tf.reduce_mean(tf.square(self.dense(x, 1) - scale * x[:, :1]))
        self.train = self.function([scale], loss, [self._optimization_op(loss)[-1]])

    def go_on(self):
        self.rounds += 1
        self.train.repeat(np.full(6, self.rounds))


def agent_by_hand(folder, observations, seed):
    """A DQN outside any run."""
    args = {
        "hidden": [4],
        "buffer_size": 8,
        "seed": seed,
        "model_name": folder.name,
        "model_root_dir": str(folder.parent),
    }
    return DQN("agent", args, SPACES[observations], Discrete(3), save=True)

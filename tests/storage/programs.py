"""Users' code that the stored runs name. What it computes must never change, or they would be other runs."""

import os
import signal
from collections import deque
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from pettingzoo import ParallelEnv

from basic_model import Callback, Model
from basic_model.agents.dqn import DQN, DQNSettings
from basic_model.envs import GraphEnv
from basic_model.rl import Agent, AgentSettings, Network, OffPolicyAgent, Policy, generalized_advantages, setting
from utility.run_avg import RunningMeanStd
from utility.stateful import Stateful
from utility.tf_utils import weight_norm_getter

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
    "slab": Box(0, 255, (4, 5, 6), np.uint8),
    "picture": Box(0, 1, (6, 6, 3), np.float32),
    "reading": Box(90, 110, (2,)),
}


class Drawing(gym.Env):
    """Shows draws from one of `SPACES`, in episodes of 5 to 20 steps. At the step $STOP_AT it sends SIGTERM."""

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


class Windy(gym.Env):
    """A random walk of 20 to 60 steps. Its `wind` pushes it at once, and `gust` adds to that."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Discrete(2)
    wind = 0.0

    def set_wind(self, wind, scale=1):
        self.wind = wind * scale

    def gust(self):
        self.wind += 0.25
        return self.wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.left = self.np_random.normal(size=2), self.np_random.integers(20, 60)
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position = 0.9 * (self.position + self.wind) + self.np_random.normal(size=2) + action
        self.left -= 1
        return self.position.astype(np.float32), self.position[0], False, bool(self.left == 0), {}


@Stateful.infer_class_state
class Gusts(Callback, Stateful):
    count: int = 0

    def on_start(self, run):
        if not run.step:
            run.call_envs("set_wind", 1.0, scale=-1)

    def on_batch(self, run, batch):
        self.count += 1
        run.log("gusts", self.count)
        run.log("wind", np.mean(run.call_envs("gust")))


class Reaching(gym.Env):
    """A point on a line is moved toward a goal, for six steps."""

    line = Box(-10, 10, (1,))
    observation_space = Dict(observation=line, achieved_goal=line, desired_goal=line)
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.time = np.zeros(1), self.np_random.uniform(-2, 2, 1), 0
        return self.observe(), {}

    def observe(self):
        parts = {"observation": [self.time], "achieved_goal": self.place, "desired_goal": self.goal}
        return {key: np.float32(part) for key, part in parts.items()}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        return self.observe(), self.compute_reward(self.place, self.goal, {}), False, self.time == 6, {}

    def compute_reward(self, achieved, desired, info):
        return (abs(achieved - desired)[..., 0] < 0.2) - 1.0


class Nested(gym.Env):
    """Two steps an episode. A cue lies deep in the observation, and each part of an action that follows it earns."""

    observation_space = Tuple(
        [
            Box(-200, 200, (1,)),
            Dict({"lamps": MultiBinary((2, 1)), "more": Dict({7: MultiDiscrete([2, 2], start=[5, -1])})}),
        ]
    )

    def __init__(self, actions):
        self.action_space = {"mixed": Dict(a=Tuple([Box(2, 10, (1,)), Discrete(3, start=1)]))}[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        more = {7: np.array([6, self.cue - 1])}
        return np.float32([100 + self.np_random.random()]), {"lamps": np.ones((2, 1), np.int8), "more": more}

    def step(self, action):
        amount, choice = action["a"]
        reward = np.mean([(amount[0] > 6) == self.cue, choice - 1 == self.cue]) / 2
        self.time += 1
        return self.observe(), reward, self.time == 2, False, {}


class Strict(gym.Env):
    """Three steps. Two of four actions are legal, any other raises, and the higher of the two earns 1."""

    observation_space, action_space = Box(0, 3, (1,)), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def observe(self):
        self.mask = np.zeros(4, np.int8)
        self.mask[self.np_random.choice(4, 2, replace=False)] = self.time < 3
        return np.float32([self.time]), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], f"{action} is illegal"
        reward, self.time = float(action == np.flatnonzero(self.mask)[-1]), self.time + 1
        observation, info = self.observe()
        return observation, reward, self.time == 3, False, info


class Cued(gym.Env):
    """Shows a cue and the steps left of up to four. Naming every cue earns 1 in all. Odd lengths are truncated."""

    observation_space, action_space = Box(0, 4, (2,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length = int(self.np_random.integers(1, 5))
        return self.observe(), {}

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        return np.float32([self.cue, self.left])

    def step(self, action):
        reward, self.left = (action == self.cue) / self.length, self.left - 1
        over, is_odd = not self.left, bool(self.length % 2)
        return self.observe(), reward, over and not is_odd, over and is_odd, {"length": self.length}


def windy_vector(num_envs):
    return SyncVectorEnv([Windy] * num_envs)


class HandWritten(VectorEnv):
    """`Cued`, as people write one: a copy restarts in its next step, and reset knows no mask."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space, single_action_space = Cued.observation_space, Cued.action_space

    def __init__(self, num_envs):
        self.num_envs, self.inner = num_envs, SyncVectorEnv([Cued] * num_envs)

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)

    def step(self, actions):
        return self.inner.step(actions)


class Leaving(ParallelEnv):
    """Each player plays a task of its own. The third joins two steps late, and the fourth never."""

    metadata, possible_agents = {"name": "leaving"}, ["a", "b", "late", "never"]

    def __init__(self, task="Cued"):
        self.tasks = {agent: globals()[task]() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.tasks[agent].observation_space

    def action_space(self, agent):
        return self.tasks[agent].action_space

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.time = np.random.default_rng(seed), [], 0
        return tuple(dict(zip("ab", parts, strict=True)) for parts in zip(*map(self.join, "ab"), strict=True))

    def join(self, agent):
        self.agents.append(agent)
        return self.tasks[agent].reset(seed=int(self.rng.integers(1000)))

    def step(self, actions):
        results = {agent: self.tasks[agent].step(action) for agent, action in actions.items()}
        self.agents, self.time = [agent for agent in self.agents if not any(results[agent][2:4])], self.time + 1
        if self.time == 2 and self.agents:
            observation, info = self.join("late")
            results["late"] = observation, 0.0, False, False, info
        return tuple({agent: result[index] for agent, result in results.items()} for index in range(5))


class Drift(GraphEnv):
    """A noisy walk in TensorFlow ops."""

    max_episode_steps = 11
    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Discrete(2)

    def reset(self, count, random):
        place = random.uniform([count, 2], -1.0, 1.0)
        return {"place": place, "time": tf.zeros([count], tf.int32)}, place

    def step(self, state, action, random):
        push = 0.2 * tf.cast(action, tf.float32)[:, None]
        place = state["place"] + push + random.normal(tf.shape(state["place"]), 0.0, 0.3)
        return {"place": place, "time": state["time"] + 1}, place, -tf.abs(place[:, 0]), place[:, 1] > 1.5, False, {}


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


class Forgetful(DQN):
    """Has settings for its own purposes, under names that DQN has come to use too."""

    @dataclass(kw_only=True)
    class Settings(DQNSettings):
        memory: int = 100_000
        quantiles: tuple[float, ...] = (0.1, 0.9)
        burn_in: int = 20_000
        hindsight: float = 0.5
        advice: bool = True

    def learn(self, batch):
        settings = self.settings
        clipped = np.clip(batch.reward, *np.quantile(batch.reward, settings.quantiles))
        batch.reward = settings.hindsight * clipped + settings.burn_in / settings.memory
        return super().learn(batch)


class Mixing(Agent):
    """Has a weight-normalised `mixing_kernel`, a plain `tf.Variable`, and a Network whose second call acts."""

    def _build_graph(self):
        observation, action = self.observation_input(), self.action_input()
        with tf.variable_scope("mixer", custom_getter=weight_norm_getter):
            features = self.body(observation) @ tf.get_variable("mixing_kernel", [4, 4])
        shifted = Network("shifted", lambda x: x + tf.Variable(tf.random.normal([4]), name="shift"))
        first = shifted(features)
        distribution = self.action_distribution(shifted(features) * tf.Variable(100.0, name="gain"))
        self.policy = Policy(observation, distribution.sample(), distribution.mode())
        weight = tf.placeholder(tf.float32, [None])
        loss = tf.reduce_mean(distribution.neglogp(action)[:, 0] * weight) + tf.reduce_mean(tf.square(first))
        self.update = self.function([observation, action, weight], loss, [self._optimization_op(loss)[-1]])

    def learn(self, batch):
        return {"loss": self.update(*map(batch.flat, [batch.observation, batch.action, batch.reward]))}


def with_stuck_batch_norm(agent, x):
    """Its moving averages are never updated, for which a new agent is refused."""
    return tf.keras.layers.BatchNormalization()(agent.dense(x, 4))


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


def agent_by_hand(folder, observations, seed, **options):
    """A DQN outside any run."""
    args = {
        "hidden": [4],
        "buffer_size": 8,
        "seed": seed,
        "model_name": folder.name,
        "model_root_dir": str(folder.parent),
    }
    return DQN("agent", args, SPACES[observations], Discrete(3), save=True, **options)

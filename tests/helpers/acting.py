"""Agents and environments whose every state, action and `info` can be worked out by hand."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import ParallelEnv

from basic_model import train
from basic_model.envs import GraphEnv
from basic_model.rl import Agent, Categorical, Policy
from tests.helpers.track import by_agent

HERE = "tests.helpers.acting"
TIME, CHOICE = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(3, start=1)
LENGTH = 3


class Toll(gym.Env):
    """It shows the time, and pays 10 × the new time plus the action. Odd steps have a cost. It reuses its array."""

    observation_space, action_space = TIME, CHOICE

    def __init__(self):
        self.place = np.zeros(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        self.place[:] = -1
        return np.zeros(1, np.float32), {"cost": 100.0, "end_cost": 100.0, "place": self.place}

    def step(self, action):
        self.time += 1
        self.place[:] = self.time, action
        info = {"place": self.place}
        if self.time % 2:
            info["cost"] = self.time + 0.5
        else:
            info["end_cost"] = 1.0
        return np.float32([self.time]), 10.0 * self.time + action, False, self.time == LENGTH, info


class GraphToll(GraphEnv):
    observation_space, action_space, max_episode_steps = TIME, CHOICE, LENGTH

    def reset(self, count, random):
        return tf.zeros([count]), tf.zeros([count, 1])

    def step(self, time, action, random):
        time, action = time + 1, tf.cast(action, tf.float32)
        info = {"cost": time % 2 * (time + 0.5), "end_cost": 1 - time % 2, "place": tf.stack([time, action], 1)}
        return time, time[:, None], 10 * time + action, False, False, info


def tolls(num_envs, mode, is_wrapped=False):
    vector = SyncVectorEnv([Toll] * num_envs, autoreset_mode=AutoresetMode[mode])
    return gym.vector.VectorWrapper(vector) if is_wrapped else vector


class TollGame(ParallelEnv):
    metadata, possible_agents = {"name": "tolls"}, ["a", "b"]

    def observation_space(self, agent):
        return TIME

    def action_space(self, agent):
        return CHOICE

    def reset(self, seed=None, options=None):
        self.agents, self.tolls = ["a", "b"], {"a": Toll(), "b": Toll()}
        return by_agent({agent: toll.reset() for agent, toll in self.tolls.items()})

    def step(self, actions):
        results = by_agent({agent: self.tolls[agent].step(action) for agent, action in actions.items()})
        self.agents = [agent for agent in self.agents if not results[3][agent]]
        return results


class Tally(Agent):
    """Its state counts how often it has taken each action. It barely prefers the one after its previous action."""

    batches = []

    @dataclass
    class Settings:
        n_steps: int = 8

    def _build_graph(self):
        observation, state = self.observation_input(), tf.placeholder(tf.float32, [None, 3])
        action, reward = self.action_input(), tf.placeholder(tf.float32, [None])
        logits = 0 * self.dense(observation, 3) + 0.01 * tf.one_hot((action + 1) % 3, 3)
        choice = Categorical(logits)
        sample = choice.sample()
        extras = {"logp": choice.logp(sample)[:, 0], "action": action, "reward": reward}
        next_state = state + tf.one_hot(sample, 3)
        self.policy = Policy(
            observation,
            sample,
            choice.mode(),
            extras,
            state,
            next_state,
            {"state": state, "reward": reward},
            previous_action=action,
            previous_reward=reward,
        )

    def learn(self, batch):
        Tally.batches.append(batch)
        return {"state": batch.state.mean(), "action": batch.action.mean(), "reward": batch.previous_reward.mean()}


class Planner(Tally):
    """It takes the action that it has taken least, counting from `offset`, which only `learn` changes."""

    calls = []

    def _build_graph(self):
        super()._build_graph()
        self.offset = 0
        self.count = 0

    def act(self, observation, deterministic=True):
        inputs = self.policy_inputs()
        Planner.calls.append((deterministic, np.array(observation), inputs))
        self.count += 1
        self.rng.random()
        assert np.array_equal(self.estimates(observation)["state"].reshape(-1, 3), inputs.state)
        order = (np.arange(3) + self.offset) % 3
        return self.to_env_actions(order[inputs.state[:, order].argmin(1)])

    def learn(self, batch):
        self.offset += 1
        return super().learn(batch) | {"draw": self.rng.random(), "count": self.count}


class Counter(Tally):
    """Its action is the number of its calls, which in a worker only that one knows, plus a weight that it learns."""

    def _build_graph(self):
        super()._build_graph()
        weight = tf.get_variable("weight", initializer=0)
        self.read, self.raise_weight = self.function([], weight), self.function([], [], [weight.assign_add(1)])
        self.count = self.offset = 0

    def act(self, observation, deterministic=True):
        self.count += 1
        return 1 + np.full(len(observation), self.count + self.read() + self.offset) % 3

    def learn(self, batch):
        self.raise_weight()
        self.offset += 1
        return super().learn(batch)


def settings(agent="Tally", env=None, **train_settings):
    env = {"name": "Toll", "n_envs": 2, **(env or {})}
    return {
        "env": env | {"name": f"{HERE}:{env['name']}"},
        "agent": {"algorithm": f"{HERE}:{agent}" if isinstance(agent, str) else agent},
        "train": {"steps": 48, "log_every": 16, "eval_every": 0, "eval_episodes": 2, "threads": 1, **train_settings},
    }


def rollouts(config, folder):
    """What `Tally` is given in that run."""
    Tally.batches = []
    train(config, run_dir=folder)
    return Tally.batches


def joined(batches, read):
    return np.concatenate([read(batch) if callable(read) else getattr(batch, read) for batch in batches])


def assert_follows_the_actions(batches):
    """Replay the actions of `Tally` on `Toll` in NumPy."""
    actions = joined(batches, "action")
    state, previous, reward = np.zeros((actions.shape[1], 3)), np.full(actions.shape[1], -1), 0 * actions[0]
    for step, action in enumerate(actions):
        if step % LENGTH == 0:
            state, previous, reward = 0 * state, 0 * previous - 1, 0 * reward
        batch, time = batches[step // 8], step % 8
        np.testing.assert_array_equal(batch.starts[time], step % LENGTH == 0)
        np.testing.assert_array_equal(batch.state[time], state)
        for recorded in batch.previous_action, batch.extras["action"]:
            np.testing.assert_array_equal(recorded[time], previous)
        for recorded in batch.previous_reward, batch.extras["reward"]:
            np.testing.assert_array_equal(recorded[time], reward)
        logp = 0.01 * (action == (previous + 1) % 3) - np.log(2 + np.exp(0.01))
        np.testing.assert_allclose(batch.extras["logp"][time], logp, atol=1e-6)
        state, previous, reward = state + np.eye(3)[action], action, 10 * (step % LENGTH + 1) + action + 1
        np.testing.assert_array_equal(batch.raw_reward[time], reward)


def assert_has_the_infos(batches):
    actions = joined(batches, "action")
    time = np.broadcast_to(np.arange(len(actions))[:, None] % LENGTH + 1, actions.shape)
    wanted = {"cost": time % 2 * (time + 0.5), "end_cost": 1 - time % 2, "place": np.stack([time, actions + 1], 2)}
    for key, values in wanted.items():
        found = joined(batches, lambda batch, key=key: batch.info[key])
        np.testing.assert_array_equal(found, values.astype(np.float32), strict=True)

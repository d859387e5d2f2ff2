"""How replay keeps up with `env.normalize`."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict, Discrete

from basic_model import Callback, resume, train
from basic_model.agents.dqn import DQN
from basic_model.envs import GraphEnv
from basic_model.rl.learner import Learner
from tests.helpers.runs import config, stop_at


class Jumping(gym.Env):
    """Its reading and its reward are 1 for 60 steps, and then 1000: far past where a normalised value is clipped."""

    observation_space, action_space, steps = Dict(reading=Box(0, 1000, (1,)), room=Discrete(2)), Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        return {"reading": np.float32([1 if self.steps < 60 else 1000]), "room": 1}, {}

    def step(self, action):
        reward = self.reset()[0]["reading"].item()
        self.steps += 1
        return self.reset()[0], reward, False, False, {}


class Watching(DQN):
    bonus = 0

    def learn(self, batch):
        batch.reward += self.bonus
        Watching.latest = batch
        return super().learn(batch)

    def update(self, transitions):
        Watching.sample, Watching.statistics = transitions, Learner(self).actor.normalizer.moments()["reading"]


def watched(tmp_path):
    env = {"name": f"{__file__}:Jumping", "n_envs": 1, "normalize": True}
    agent = {"algorithm": f"{__file__}:Watching", "learning_starts": 116, "batch_size": 400, "hidden": []}
    settings = config(env_settings=env, agent_settings=agent, steps=120, log_every=40)
    resume(train(settings, run_dir=tmp_path, hook=stop_at(40)).run_dir)
    return Watching.sample


def test_a_sample_is_normalised_by_the_latest_statistics(tmp_path):
    sample, statistics = watched(tmp_path), Watching.statistics
    readings = np.array([1] * 60 + [1000] * 61)
    np.testing.assert_allclose(np.ravel(statistics), [readings.mean(), readings.std()], 1e-4)
    expected = (np.array([1, 1000]) - readings.mean()) / readings.std()
    np.testing.assert_allclose(np.unique(sample.observation["reading"]), expected, 1e-4)
    np.testing.assert_allclose(np.unique(sample.reward), Watching.latest.reward.max() * np.array([0.001, 1]), 1e-5)
    assert (sample.observation["room"] == 1).all()


@pytest.mark.long
def test_a_bonus_that_the_agent_adds_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(Watching, "bonus", 2)
    assert np.isclose(watched(tmp_path).reward, Watching.latest.reward.max()).any()


class Clock(gym.Env):
    observation_space, action_space = Dict(time=Box(0, 2e9, (1,), np.float64)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return {"time": 1.7e9 + self.np_random.uniform(-20, 20, 1)}, 0.0, False, False, {}


class CompiledClock(GraphEnv):
    observation_space, action_space = Clock.observation_space, Clock.action_space

    def reset(self, count, random):
        state = tf.zeros([count])
        return self.step(state, None, random)[:2]

    def step(self, state, action, random):
        noise = tf.cast(random.uniform([state.shape[0], 1], -20.0, 20.0), tf.float64)
        return state, {"time": noise + np.float64(1.7e9)}, state, False, False, {}


@pytest.mark.parametrize("name", ["Clock", pytest.param("CompiledClock", marks=pytest.mark.long)])
def test_replay_keeps_the_digits_that_normalising_brings_out(name, tmp_path):
    samples = []

    class Sampling(Callback):
        def on_end(self, run):
            samples.append(run.agent.replay.sample(np.random.default_rng(0), (1, 500), 0.9).observation["time"])

    env = {"name": f"{__file__}:{name}", "normalize": True}
    settings = config("", "dqn", env, {"hidden": [], "learning_starts": 64}, steps=128)
    resume(train(settings, run_dir=tmp_path, hook=stop_at(64)).run_dir, callbacks=[Sampling()])
    assert samples[0].dtype == np.float32
    assert len(np.unique(samples[0])) > 100
    assert samples[0].std() == pytest.approx(1, abs=0.1)

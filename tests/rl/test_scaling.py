"""What `env.normalize` scales, and how replay keeps up with it."""

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict, Discrete

from basic_model import Callback, resume, train
from basic_model.agents.dqn import DQN
from basic_model.envs import GraphEnv
from basic_model.rl.agent_as_learner import learner_of
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.spaces import Reading, observations_of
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
        Watching.sample, Watching.statistics = transitions, learner_of(self).actor.normalizer.statistics["reading"]


def watched(tmp_path, **train_settings):
    env = {"name": f"{__file__}:Jumping", "n_envs": 1, "normalize": True}
    agent = {"algorithm": f"{__file__}:Watching", "learning_starts": 116, "batch_size": 400, "hidden": []}
    settings = config(env_settings=env, agent_settings=agent, steps=120, log_every=40, **train_settings)
    resume(train(settings, run_dir=tmp_path, hook=stop_at(40)).run_dir)
    return Watching.sample


def test_a_sample_is_normalised_by_the_latest_statistics(tmp_path):
    sample, statistics = watched(tmp_path), Watching.statistics
    readings = np.array([1] * 60 + [1000] * 61)
    np.testing.assert_allclose([statistics.mean[0], statistics.std[0]], [readings.mean(), readings.std()], 1e-4)
    expected = (np.array([1, 1000]) - readings.mean()) / readings.std()
    np.testing.assert_allclose(np.unique(sample.observation["reading"]), expected, 1e-4)
    np.testing.assert_allclose(np.unique(sample.reward), Watching.latest.reward.max() * np.array([0.001, 1]), 1e-5)
    assert (sample.observation["room"] == 1).all()


def test_a_bonus_that_the_agent_adds_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(Watching, "bonus", 2)
    assert np.isclose(watched(tmp_path).reward, Watching.latest.reward.max()).any()


def test_a_compatible_run_keeps_values_as_they_were_normalised_then(tmp_path):
    assert len(np.unique(watched(tmp_path, compatibility="v0.1").observation["reading"])) > 20


@pytest.mark.parametrize(
    ("key", "part", "is_scaled"),
    [
        ("legal", Box(0, 1, (2,), np.int8), False),
        ("flags", Box(0, 1, (2,), bool), False),
        ("action_mask", Box(0, 1, (2,)), False),
        ("level", Box(0, 1, (2,)), True),
        ("count", Box(0, 9, (2,), np.int64), True),
    ],
)
def test_masks_and_flags_stay_as_they_are(key, part, is_scaled):
    observations = observations_of(Dict({key: part}), Reading())
    normalizer, batch = ObservationNormalizer(observations), observations.stack([{key: [0, 1]}, {key: [1, 0]}])
    normalizer.update(batch)
    np.testing.assert_allclose(normalizer(batch)[key][0], [-1, 1] if is_scaled else [0, 1], atol=1e-3)


@pytest.mark.parametrize(("mean", "spread"), [(1.7e9, 20), (-3e5, 0.01), (0, 1e-9), (2e-7, 1e-8)])
def test_any_offset_and_scale_becomes_a_spread_of_1(mean, spread):
    normalizer = ObservationNormalizer(observations_of(Box(-np.inf, np.inf, (2,), np.float64), Reading()))
    values = np.random.default_rng(0).normal(mean, [spread, 0], (50, 2))
    for row in values:
        normalizer.update(row[None])
    expected = (values[:, 0] - values[:, 0].mean()) / values[:, 0].std()
    np.testing.assert_allclose(normalizer(values), np.stack([expected, 0 * expected], 1), atol=1e-4)


def test_statistics_of_release_0_2_scale_as_they_did_wherever_they_go():
    first, second = (ObservationNormalizer(observations_of(Box(-1, 1, (1,)), Reading())) for _ in range(2))
    first.set_state({"statistics": {"": {"mean": np.zeros(1), "var": np.full(1, 1e-12), "count": 9.0}}})
    second.set_state(first.get_state())
    np.testing.assert_allclose(second(np.float32([[1e-6]])), 1e-6 / np.sqrt(1e-12 + 1e-8), 1e-6)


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

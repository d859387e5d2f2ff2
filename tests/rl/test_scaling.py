"""What `env.normalize` scales, and how replay keeps up with it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from basic_model import resume, train
from basic_model.agents.dqn import DQN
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

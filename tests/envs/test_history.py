"""Bringing environments back: which are copied, which are replayed, and that both then go on exactly."""

import itertools
import json
import logging
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformObservation

from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.envs import history
from basic_model.envs.calls import Call
from basic_model.envs.kinds import open_environments, open_for_new_run
from basic_model.storage.state_codec import encode
from basic_model.support.seeds import global_random_state
from basic_model.support.stateful import Stateful
from tests.helpers.states import through_disk

HERE = "tests.envs.test_history"
STEPS = itertools.count()
WORLDS = {}
IMAGE_ONLY = WrapperSettings("minigrid.wrappers:ImgObsWrapper")


class Curriculum(gym.Env):
    """Its episodes grow harder, and a random opponent takes a share of the reward."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self):
        self.action_space = gym.spaces.Discrete(3)
        self.difficulty, self.visits = 0.0, np.zeros(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.difficulty += 0.25
        self.time = 0
        self.place(self.np_random.random())
        return np.float32([self.where(), self.difficulty]), {}

    def step(self, action):
        next(STEPS)
        self.time += 1
        self.visits[action] += 1
        self.place(self.where() + action + self.noise())
        reward = self.visits[action] - self.action_space.sample()
        return np.float32([self.where(), self.difficulty]), reward, self.time == 7, False, {}

    def noise(self):
        return self.np_random.random()

    def place(self, position):
        self.position = position

    def where(self):
        return self.position

    def raise_by(self, amount):
        self.difficulty += amount


class WithTools(Curriculum):
    def __init__(self):
        super().__init__()
        self.lock, self.logger = threading.Lock(), logging.getLogger("environment")


class DrawingGlobally(Curriculum):
    def noise(self):
        return np.random.rand() + random.random()


class OldGenerators(Curriculum):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.np_random, self.other = np.random.RandomState(seed), random.Random(seed)
        return super().reset()

    def noise(self):
        return self.np_random.rand() + self.other.random()


class RandomlyBuilt(Curriculum):
    def __init__(self):
        super().__init__()
        self.winds = [{"strength": strength} for strength in self.np_random.random(4)]
        self.wind = self.winds[self.np_random.integers(4)]

    def noise(self):
        return self.wind["strength"] + self.winds[self.time % 4]["strength"]


class WithAHandle(Curriculum):
    """A generator stands for a simulator in C."""

    def __init__(self):
        super().__init__()
        self.world = self.keeping()
        next(self.world)

    def keeping(self):
        position = None
        while True:
            position = (yield position) or position

    def place(self, position):
        self.world.send(position)

    def where(self):
        return next(self.world)


class WithOwnState(WithAHandle, Stateful):
    def get_state(self):
        return {"position": self.where()}

    def set_state(self, state):
        self.place(state["position"])


class Outside(Curriculum):
    """No attribute shows where its state is, as with PyBullet."""

    def place(self, position):
        WORLDS[id(self)] = position

    def where(self):
        return WORLDS[id(self)]


class Unrepeatable(WithAHandle):
    def noise(self):
        return next(STEPS)


class Summing(gym.vector.VectorObservationWrapper):
    """It keeps the sum of all observations behind a handle."""

    def reset(self, **arguments):
        self.latest = []
        self.sums = itertools.accumulate(self.latest.pop() for _ in itertools.count())
        return super().reset(**arguments)

    def observations(self, observations):
        self.latest.append(observations.copy())
        return next(self.sums)


def with_a_closure():
    total = np.zeros(2, np.float32)

    def accumulate(observation):
        total[:] += observation
        return total.copy()

    return TransformObservation(Curriculum(), accumulate, None)


def vector(num_envs, single, is_async=False, mode="NEXT_STEP", **kwargs):
    class_ = AsyncVectorEnv if is_async else SyncVectorEnv
    make = [lambda: NormalizeReward(NormalizeObservation(globals()[single]()))] * num_envs
    return class_(make, autoreset_mode=AutoresetMode[mode], **kwargs)


def own(name, **settings):
    return EnvSettings(f"{HERE}:{name}", **settings)


def in_a_vector(single, wrappers=(), **kwargs):
    wrappers = [WrapperSettings(name) for name in wrappers]
    return own("vector", vectorized=True, wrappers=wrappers, kwargs={"single": single, **kwargs})


def play(environments, count, seed):
    space = gym.vector.utils.batch_space(environments.action_space, environments.count)
    space.seed(seed)
    seen = []
    with global_random_state(seed):
        for _ in range(count):
            before = environments.observation.tobytes()
            step = environments.step(space.sample())
            seen.append((before, step.observation.tobytes(), list(step.reward), list(step.terminated)))
    return seen


def replayed_steps(settings, steps=45, between=lambda environments: None):
    """Check that they go on alike after two resumes. Gives the most steps in this process that a resume took."""
    with open_for_new_run(settings, 2, seed=0) as saved:
        saved.reset(list(range(saved.count)))
        settings = EnvSettings(**vars(settings) | {"action_mask": saved.has_masks})
        play(saved, steps - 3, seed=0)
        between(saved)
        play(saved, 3, seed=0)
        state, counts = saved.get_state(), []
        for seed in 1, 2:
            with open_environments(settings, 2) as restored:
                before = next(STEPS)
                assert restored.set_state(through_disk(state)).lost is None
                counts.append(next(STEPS) - before - 1)
                assert play(restored, 20, seed) == play(saved, 20, seed)
                state = restored.get_state()
    return max(counts)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "settings",
    [
        *map(own, ["Curriculum", "WithTools", "DrawingGlobally", "RandomlyBuilt", "WithOwnState"]),
        *map(own, ["OldGenerators", "with_a_closure"]),
        *map(EnvSettings, ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"]),
        *[long(EnvSettings(name)) for name in ("Acrobot-v1", "Taxi-v4", "FrozenLake-v1")],
        EnvSettings("CartPole-v1", vectorized=True, wrappers=[WrapperSettings("NormalizeObservation")]),
        *[in_a_vector("Curriculum", mode=mode) for mode in ("NEXT_STEP", "SAME_STEP", "DISABLED")],
        in_a_vector("Curriculum", ["NormalizeReward"]),
        in_a_vector("DrawingGlobally", ["NormalizeReward"], is_async=True),
        long(in_a_vector("Curriculum", ["NormalizeReward"], is_async=True, shared_memory=False)),
        long(
            EnvSettings(
                "minigrid:MiniGrid-Dynamic-Obstacles-6x6-v0",
                wrappers=[IMAGE_ONLY],
            )
        ),
        long(EnvSettings("mpe2.simple_spread_v4:parallel_env")),
        *[long(EnvSettings(name)) for name in ("HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "Pusher-v5")],
        long(EnvSettings("ALE/Breakout-v5", atari=True, wrappers=[WrapperSettings("RecordEpisodeStatistics")])),
    ],
    ids=lambda settings: f"{settings.name.removeprefix(HERE)} {settings.kwargs} {len(settings.wrappers)}",
)
def test_it_is_copied_at_any_length_of_run(settings, monkeypatch):
    monkeypatch.setattr(history, "MAX_REPLAYED_STEPS", 2)
    # The 47th step of a vector that spends a step on each reset ends an episode.
    assert replayed_steps(settings, steps=47) <= 4


@pytest.mark.parametrize(
    "settings",
    [
        own("WithAHandle", wrappers=[WrapperSettings("NormalizeObservation")]),
        own("Outside"),
        in_a_vector("WithAHandle", ["NormalizeReward"]),
        in_a_vector("RandomlyBuilt", [f"{HERE}:Summing"]),
        long(EnvSettings("LunarLander-v3")),
        long(EnvSettings("envpool:make_gymnasium", kwargs={"task_id": "CartPole-v1"}, vectorized=True)),
    ],
    ids=lambda settings: settings.name.removeprefix(HERE),
)
def test_what_cannot_be_copied_is_replayed(settings):
    replayed_steps(settings, steps=400)


def test_a_replay_begins_at_a_recent_episode():
    assert 4 < replayed_steps(own("WithAHandle"), steps=3000) < 600


@pytest.mark.parametrize(
    "settings",
    [own("Curriculum"), own("WithAHandle"), in_a_vector("WithAHandle"), in_a_vector("Curriculum", [f"{HERE}:Summing"])],
)
def test_a_call_counts_once_and_at_its_own_step(settings):
    replayed_steps(settings, between=lambda environments: environments.call(Call("raise_by", (10,), {})))


@pytest.mark.parametrize(
    ("name", "limit", "reason"),
    [
        ("Unrepeatable", 1000, "Unrepeatable.world can't be copied, and the same random state"),
        ("WithAHandle", 3, "WithAHandle.world can't be copied, and it is replayed for at most 3 steps"),
        ("Outside", 3, "some of its state can't be copied"),
    ],
)
def test_a_lost_episode_is_explained_and_the_curriculum_stays(name, limit, reason, monkeypatch):
    monkeypatch.setattr(history, "MAX_REPLAYED_STEPS", limit)
    with open_environments(own(name), 1) as saved, open_environments(own(name), 1) as restored:
        saved.reset([0])
        play(saved, 7 * 3 + 5, seed=0)
        assert reason in restored.set_state(through_disk(saved.get_state())).lost
        restored.reset([1])
        assert restored.observation[0, 1] == 5 * 0.25


def test_those_of_an_evaluation_keep_their_attributes_and_are_never_replayed():
    with open_environments(own("WithAHandle"), 2) as saved, open_environments(own("WithAHandle"), 2) as restored:
        for seed in range(3):
            saved.reset([seed], once=True)
            saved.step(np.zeros(1, int))
        before = next(STEPS)
        assert restored.set_state(through_disk(saved.get_state())).lost is None
        assert next(STEPS) == before + 1
        restored.reset([0, 1], once=True)
        assert restored.observation[:, 1].tolist() == [1.0, 0.25]


class Secretive(RandomlyBuilt):
    def __init__(self, token, pin):
        super().__init__()
        self.token, self.pin, self.prices = token, pin, np.ones(10**6)

    def reset(self, *, seed=None, options=None):
        self.request = {"key": self.token, "window": self.prices[5:]}
        observation, _ = super().reset(seed=seed)
        return observation, {"url": f"https://host/?key={self.token}"}


def test_neither_secrets_nor_constant_data_are_saved():
    with open_environments(own("Secretive", kwargs={"token": "a long secret", "pin": "pin42"}), 1) as environments:
        environments.reset([0])
        play(environments, 7, seed=0)
        text = json.dumps(encode(environments.get_state(), None))
    assert "secret" not in text and "pin42" not in text and len(text) < 50_000


def test_only_calls_that_change_something_count_as_changing():
    with open_environments(own("Curriculum"), 2) as environments:
        environments.reset([0, 1])
        for method in "where", "difficulty":
            environments.call(Call(method, (), {}))
        assert environments.changing_calls == 0
        environments.call(Call("noise", (), {}))
        environments.call(Call("raise_by", (1,), {}))
        assert environments.changing_calls == 2

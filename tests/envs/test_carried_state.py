"""What outlasts an episode, across a resume and into evaluation."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation

from basic_model import Callback, Stateful, evaluate, load_policy, resume, train
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.envs.kinds import open_environments
from tests.helpers.outputs import column, timeless_table
from tests.helpers.runs import config, stop_at

HERE = "tests.envs.test_carried_state"


class Curriculum(gym.Env):
    """An episode's last step pays the number of episodes so far."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self):
        self.action_space, self.episodes = gym.spaces.Discrete(100), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes, self.steps = self.episodes + 1, 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ends = self.steps == 5
        return self.np_random.random(1, np.float32), self.pay() if ends else 0, ends, False, {}

    def pay(self):
        return self.episodes


@Stateful.infer_class_state
class SavedCurriculum(Curriculum, Stateful):
    episodes: int


class RandomOpponent(SavedCurriculum):
    def pay(self):
        return self.action_space.sample()


class Steady(SavedCurriculum):
    def pay(self):
        return 3


def normalized(num_envs, is_async=False):
    return (AsyncVectorEnv if is_async else SyncVectorEnv)([lambda: NormalizeObservation(Steady())] * num_envs)


def run_of(name, **env):
    return config(env_settings={"name": f"{HERE}:{name}", **env})


@pytest.mark.parametrize(
    "run",
    [
        run_of("SavedCurriculum"),
        run_of("RandomOpponent"),
        run_of("normalized", vectorized=True),
        pytest.param(run_of("RandomOpponent", subprocesses=True), marks=pytest.mark.long),
    ],
    ids=["fields", "action space", "each copy's statistics", "subprocesses"],
)
def test_it_resumes_exactly(run, tmp_path):
    train(run, run_dir=tmp_path / "whole")
    train(run, run_dir=tmp_path / "parts", hook=stop_at(128))
    resume(tmp_path / "parts")
    assert timeless_table(tmp_path / "parts") == timeless_table(tmp_path / "whole")


def test_a_count_that_is_not_saved_is_named(tmp_path):
    train(run_of("Curriculum"), run_dir=tmp_path, hook=stop_at(128))
    with pytest.warns(UserWarning, match=r"^Curriculum.episodes didn't come back.*Stateful"):
        resume(tmp_path)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_statistics_inside_a_vector_reach_another(is_async):
    settings = EnvSettings(name=f"{HERE}:normalized", vectorized=True, kwargs={"is_async": is_async})
    plain = Steady()
    seen = [plain.reset(seed=0)[0], *(plain.step(0)[0] for _ in range(4))]
    with open_environments(settings, 2) as trained, open_environments(settings, 1) as fresh:
        trained.reset([0, 1])
        for _ in range(4):
            trained.step(np.zeros(2, int))
        fresh.adopt(trained.statistics())
        fresh.reset([0])
        np.testing.assert_allclose(fresh.observation[0], (seen[0] - np.mean(seen)) / np.std(seen), rtol=2e-3)


def steady(num_envs):
    return SyncVectorEnv([Steady] * num_envs)


@pytest.mark.parametrize("env", [{}, {"vectorized": True}], ids=["single", "vector"])
def test_normalised_rewards_do_not_choose_the_best_checkpoint(env, tmp_path):
    run = run_of("steady" if env else "Steady", n_envs=4, wrappers=["NormalizeReward"], **env)
    result = train(run, {"train.eval_every": 64}, run_dir=tmp_path)
    assert result.best_eval_return == pytest.approx(3)
    assert evaluate(tmp_path).mean_return == pytest.approx(column(tmp_path, "eval/return")[320])


class Rare(Steady):
    """Its second entry is almost always 0, so that a 1 lies far outside what `env.normalize` would let through."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        return np.float32([100 + super().reset(seed=seed)[0][0], 0]), {}

    def step(self, action):
        seen, *outcome = super().step(action)
        return np.float32([100 + seen[0], 0]), *outcome


def rare_workers(num_envs):
    return AsyncVectorEnv([lambda: NormalizeObservation(Rare(), epsilon=1e-4)] * num_envs)


NORMALIZING = {"name": "NormalizeObservation", "kwargs": {"epsilon": 1e-4}}


@pytest.mark.parametrize(
    "run",
    [
        run_of("Rare", wrappers=[NORMALIZING, "NormalizeReward"]),
        pytest.param(run_of("rare_workers", vectorized=True), marks=pytest.mark.long),
    ],
    ids=["single", "async"],
)
def test_a_loaded_policy_normalises_as_the_wrapper_did(run, tmp_path):
    seen = []

    class Asking(Callback):
        def on_end(self, run):
            moments = run.call_envs("obs_rms", repeat_on_resume=False)[0]
            seen.append(run.agent.estimates((raw - moments.mean) / np.sqrt(moments.var + 1e-4))["value"])

    raw, agent = np.float32([[100.2, 0], [100.9, 0], [100.5, 0.2]]), {"algorithm": "ppo", "n_steps": 32, "n_epochs": 1}
    train(run | {"agent": agent}, {"train.steps": 64}, run_dir=tmp_path, callbacks=[Asking()])
    with load_policy(tmp_path) as policy:
        np.testing.assert_allclose(policy.estimates(raw)["value"], seen[0], rtol=1e-3)


def test_a_wrapper_after_the_one_that_normalises_is_pointed_out():
    stacking = WrapperSettings("FrameStackObservation", {"stack_size": 2})
    with pytest.warns(UserWarning, match="another wrapper follows it"):
        open_environments(EnvSettings(f"{HERE}:Rare", wrappers=[WrapperSettings(**NORMALIZING), stacking]), 1).close()

"""What wrappers have learned reaches evaluation, a loaded policy and an export."""

from collections import deque

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, TimeAwareObservation, TransformObservation
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper, aec_to_parallel, parallel_to_aec

from basic_model import Callback, export, load_policy, train
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.envs.calls import Call
from basic_model.envs.kinds import open_environments
from basic_model.envs.policy_wrappers import policy_wrappers
from basic_model.envs.wrapper_state import reward_scale
from basic_model.support.errors import InputError
from tests.helpers.states import through_disk

HERE = "tests.envs.test_policy_wrappers"
RAW = np.float32([[99, -0.5], [101, 0.25], [130, 0]])


class Reading(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1000, 1000, (2,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.shown = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        self.shown.append(np.float32(self.np_random.normal([100, 0], [2, 0.5])))
        return self.shown[-1].copy(), 3.0, False, False, {}


class Standardizing(gym.Wrapper):
    """A normaliser as older code writes it, with no way to be frozen."""

    count, total, squares = 0, 0.0, 0.0

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return self.scaled(observation), info

    def step(self, action):
        observation, *outcome = self.env.step(action)
        return self.scaled(observation), *outcome

    def scaled(self, observation):
        observation = np.asarray(observation, float)
        self.count, self.total, self.squares = self.count + 1, self.total + observation, self.squares + observation**2
        mean = self.total / self.count
        return np.float32((observation - mean) / np.sqrt(self.squares / self.count - mean**2 + 1e-8))


class Differencing(gym.ObservationWrapper):
    """It remembers, but only within an episode."""

    def reset(self, *, seed=None, options=None):
        self.frames = deque(maxlen=2)
        return super().reset(seed=seed)

    def observation(self, observation):
        self.frames.append(observation)
        return observation - self.frames[0]


class Levelling(gym.Wrapper):
    level = 0

    def reset(self, **arguments):
        self.level += 1
        return self.env.reset(**arguments)


LAYERS = {
    "normalize": NormalizeObservation,
    "own": Standardizing,
    "clip": lambda env: TransformObservation(env, lambda seen: np.clip(seen, -3, 3), None),
    "tanh": lambda env: TransformObservation(env, np.tanh, None),
    "stack": lambda env: FrameStackObservation(env, 3),
    "time": lambda env: TimeAwareObservation(gym.wrappers.TimeLimit(env, 1000)),
    "difference": Differencing,
    "level": Levelling,
}


def single(layers):
    env = Reading()
    for name in layers.split():
        env = LAYERS[name](env)
    return env


def vector(num_envs, layers, is_async=False):
    return (AsyncVectorEnv if is_async else SyncVectorEnv)([lambda: single(layers)] * num_envs)


def settings_of(layers, kind="single", wrappers=(), **kwargs):
    wrappers = [WrapperSettings(name) for name in wrappers]
    kwargs["layers"] = layers
    return EnvSettings(f"{HERE}:{kind}", kwargs=kwargs, wrappers=wrappers, vectorized=kind == "vector")


def trained(settings, count=1):
    """The wrappers' state, and `RAW` standardised by all that the first copy has shown."""
    with open_environments(settings, count) as environments:
        environments.reset(list(range(environments.count)))
        for _ in range(600):
            environments.step(np.zeros(environments.count, int))
        shown = np.array(environments.call(Call("shown", (), {}), only_first=True)[0], float)
        return through_disk(environments.wrapper_state()), (RAW - shown.mean(0)) / shown.std(0)


def carried(settings, state):
    return policy_wrappers(settings, state, admit_env=lambda: None)


@pytest.mark.parametrize(
    "settings",
    [
        *map(settings_of, ["normalize clip", "level own clip", "normalize level clip"]),
        settings_of("own clip", "vector"),
        settings_of("normalize clip", "vector", is_async=True),
    ],
    ids=lambda settings: str(settings.kwargs),
)
def test_a_policy_an_export_and_an_evaluation_see_what_training_saw(settings):
    state, expected = trained(settings)
    expected = expected.clip(-3, 3)
    wrappers = carried(settings, state)
    np.testing.assert_allclose(wrappers(RAW), expected, atol=0.02)
    np.testing.assert_array_equal(wrappers(RAW[1].tolist()), wrappers(RAW)[1])
    scale, shift, low, high = wrappers.scaling()
    np.testing.assert_allclose(np.clip(RAW * scale + shift, low, high), expected, atol=0.02)

    with open_environments(settings, 2) as evaluated:
        evaluated.set_wrapper_state(state)
        evaluated.reset([5, 6], once=True)
        raw = [shown[-1] for shown in evaluated.call(Call("shown", (), {}))]
        np.testing.assert_allclose(evaluated.observation, wrappers(np.array(raw)), atol=1e-6)


@pytest.mark.parametrize("settings", [settings_of("normalize"), settings_of("", "vector", ["NormalizeObservation"])])
def test_gymnasiums_normaliser_needs_no_environment(settings):
    state, expected = trained(settings)
    wrappers = policy_wrappers(EnvSettings("gone.py:Gone"), state, admit_env=pytest.fail)
    np.testing.assert_allclose(wrappers(RAW), expected, rtol=0.01, atol=0.01)
    scale, shift, *_ = wrappers.scaling()
    np.testing.assert_allclose(RAW * scale + shift, wrappers(RAW), atol=1e-4)


@pytest.mark.parametrize("layers", ["normalize stack", "own stack clip"])
def test_behind_a_stack_of_frames_it_takes_a_stack_of_raw_frames(layers):
    state, expected = trained(settings_of(layers))
    wrappers = carried(settings_of(layers), state)
    assert wrappers.observation_space.shape == (3, 2)
    np.testing.assert_allclose(wrappers(RAW)[:2], expected[:2], atol=0.02)
    with pytest.raises(InputError, match=r"takes observations of shape \(3, 2\)"):
        wrappers(RAW[0])


@pytest.mark.parametrize("layers", ["", "clip stack", "difference", "level"])
def test_wrappers_that_learn_nothing_stay_with_the_environment(layers):
    assert carried(settings_of(layers), trained(settings_of(layers))[0]) is None


def test_a_curriculum_in_a_wrapper_does_not_reach_evaluation():
    settings = settings_of("own level")
    with open_environments(settings, 1) as evaluated:
        evaluated.set_wrapper_state(trained(settings)[0])
        assert evaluated.call(Call("level", (), {})) == [0]


def test_a_curve_is_followed_by_a_policy_but_refused_by_an_export():
    state, expected = trained(settings_of("normalize tanh"))
    wrappers = carried(settings_of("normalize tanh"), state)
    np.testing.assert_allclose(wrappers(RAW), np.tanh(expected), atol=0.02)
    with pytest.raises(InputError, match=r"only if they shift, scale and clip.*env\.normalize"):
        wrappers.scaling()


@pytest.mark.parametrize("outer", ["time", "difference"])
def test_a_policy_that_would_need_the_episodes_past_is_refused(outer):
    settings = settings_of(f"normalize {outer}")
    with pytest.raises(InputError, match="depends on more than one observation"):
        carried(settings, trained(settings)[0])


def test_an_evaluation_with_fewer_copies_takes_a_vectors_statistics():
    settings = settings_of("", "vector", ["NormalizeObservation", "NormalizeReward"])
    state, _ = trained(settings, count=3)
    with open_environments(settings, 1) as evaluated:
        evaluated.set_wrapper_state(state)
        evaluated.reset([0], once=True)
        assert evaluated.step(np.zeros(1, int)).reward[0] * reward_scale(state) == pytest.approx(3)
        assert abs(evaluated.observation).max() < 5


@pytest.mark.parametrize(("source", "target"), [("normalize", ""), ("", "normalize"), ("stack normalize", "normalize")])
def test_statistics_for_other_observations_are_refused(source, target):
    with (
        open_environments(settings_of(target), 1) as environments,
        pytest.raises(InputError, match="Keep the wrappers"),
    ):
        environments.set_wrapper_state(trained(settings_of(source))[0], frozen=False)


class Readers(ParallelEnv):
    metadata, render_mode, possible_agents = {}, None, ["a", "b"]

    def __init__(self):
        self.reading = Reading()
        self.shown = self.reading.shown

    def observation_space(self, agent):
        return Reading.observation_space

    def action_space(self, agent):
        return Reading.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.reading.reset(seed=seed)
        return self.step({})[0], {agent: {} for agent in self.agents}

    def step(self, actions):
        steps = {agent: self.reading.step(0) for agent in self.agents}
        return tuple({agent: step[part] for agent, step in steps.items()} for part in range(5))


class StandardizingPlayers(BaseParallelWrapper):
    def __init__(self, env, is_shared):
        super().__init__(env)
        shared = Standardizing(Reading())
        self.statistics = {agent: shared if is_shared else Standardizing(Reading()) for agent in env.possible_agents}

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed)
        return self.scaled(observations), infos

    def step(self, actions):
        observations, *outcome = self.env.step(actions)
        return self.scaled(observations), *outcome

    def scaled(self, observations):
        return {agent: self.statistics[agent].scaled(seen) for agent, seen in observations.items()}


def game(is_shared=True):
    return StandardizingPlayers(Readers(), is_shared)


def game_in_turns(is_learning):
    return aec_to_parallel(BaseWrapper(parallel_to_aec(game() if is_learning else Readers())))


def test_a_games_wrappers_are_carried_too():
    settings = EnvSettings(f"{HERE}:game")
    state, expected = trained(settings)
    np.testing.assert_allclose(carried(settings, state)(RAW[:2]), expected[:2], atol=0.02)
    settings = EnvSettings(f"{HERE}:game_in_turns", kwargs={"is_learning": False})
    assert carried(settings, trained(settings)[0]) is None


@pytest.mark.parametrize(("name", "kwargs"), [("game", {"is_shared": False}), ("game_in_turns", {"is_learning": True})])
def test_one_that_has_learned_of_each_player_apart_or_by_turns_is_refused(name, kwargs):
    settings = EnvSettings(f"{HERE}:{name}", kwargs=kwargs)
    with pytest.raises(InputError, match=r"on which player sees it.*env\.normalize"):
        carried(settings, trained(settings)[0])


@pytest.mark.long
def test_a_runs_loaded_and_exported_policy_take_raw_observations_and_evaluation_leaves_training_alone(tmp_path):
    found = {}

    class Asking(Callback):
        def on_end(self, run):
            shown = np.array(run.call_envs("shown", repeat_on_resume=False)[0], float)
            seen = np.clip((RAW - shown.mean(0)) / shown.std(0), -3, 3)
            found.update(values=run.agent.estimates(seen)["value"], actions=run.agent.act(seen))
            found.update(shown=len(shown), counted=run.call_envs("count", repeat_on_resume=False)[0])

    config = {
        "env": {"name": f"{HERE}:single", "kwargs": {"layers": "own clip", "max_episode_steps": 50}},
        "agent": {"algorithm": "ppo", "n_steps": 256, "n_epochs": 1, "hidden": [4]},
        "train": {"steps": 512, "eval_every": 256, "eval_episodes": 1, "threads": 1},
    }
    run_dir = train(config, run_dir=tmp_path / "run", callbacks=[Asking()]).run_dir
    assert found["counted"] == found["shown"]
    with load_policy(run_dir) as policy:
        np.testing.assert_allclose(policy.estimates(RAW)["value"], found["values"], atol=0.03)
    exported = tf.saved_model.load(export(run_dir, tmp_path / "policy")).signatures["serving_default"]
    assert exported(observation=tf.constant(RAW))["action"].numpy().tolist() == found["actions"].tolist()

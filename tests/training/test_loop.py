import warnings
from dataclasses import dataclass
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, TrainingError, evaluate, train
from basic_model.rl import Agent, Policy
from tests.helpers.agents import Quick
from tests.helpers.envs import Matching
from tests.helpers.models import assert_same
from tests.helpers.outputs import column, curves, file_contents, saved_variables, table
from tests.helpers.runs import config, stop_at


def test_rows_reach_the_table_tensorboard_and_the_hook(tmp_path):
    rows = []
    result = train(config(steps=300, eval_every=160), run_dir=tmp_path, hook=rows.append)
    assert (result.step, result.finished) == (320, True)
    assert (
        [row["step"] for row in rows] == [int(row["step"]) for row in table(tmp_path)] == [64, 128, 160, 192, 256, 320]
    )
    rates = {step: 0.01 * (1 - (step - 32) / 300) for step in (64, 128, 192, 256, 320)}
    assert column(tmp_path, "train/learning_rate") == pytest.approx(rates, rel=1e-4)
    for tag, points in curves(tmp_path).items():
        assert dict(points) == pytest.approx(column(tmp_path, tag))
    assert result.best_eval_return == max(column(tmp_path, "eval/return").values())


def test_how_often_a_run_saves_logs_or_evaluates_does_not_change_what_it_learns(tmp_path):
    env = {"normalize": True}
    train(config(env_settings=env, save_every=0), run_dir=tmp_path / "seldom")
    train(config(env_settings=env, save_every=32, eval_every=64, log_every=1), run_dir=tmp_path / "often")
    assert_same(saved_variables(tmp_path / "often"), saved_variables(tmp_path / "seldom"))


def test_evaluation_repeats_and_writes_nothing(tmp_path):
    train(config(), run_dir=tmp_path)
    before = file_contents(tmp_path)
    first, again, other = (evaluate(tmp_path, episodes=3, seed=seed) for seed in (0, 0, 1))
    assert first == again
    assert len({*first.returns, *other.returns}) == 6
    assert (first.step, first.std_return) == (320, pytest.approx(np.std(first.returns)))
    assert file_contents(tmp_path) == before
    with pytest.raises(InputError, match="no best checkpoint"):
        evaluate(tmp_path, best=True)


def test_an_endless_evaluation_episode_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr("basic_model.training.evaluation.MAX_EPISODE_STEPS", 50)
    with pytest.warns(UserWarning, match="cut off after 50"):
        result = train(config("Counting", env_settings={"kwargs": {"lengths": [-1]}}, eval_every=999), run_dir=tmp_path)
    assert result.eval_return == 50


def test_the_hook_can_stop_a_run_and_an_agent_can_ask_for_a_save(tmp_path):
    settings = config(agent_settings={"saves_itself": True}, save_every=0, keep=9)
    result = train(settings, run_dir=tmp_path, hook=stop_at(128))
    assert (result.step, result.finished) == (128, False)
    assert len(list(tmp_path.glob("*.index"))) == 1 + 4


def test_only_true_from_a_hook_stops_the_run(tmp_path):
    answers = iter(["text", 12, np.True_])
    assert train(config(), run_dir=tmp_path, hook=lambda row: next(answers)).step == 192


@pytest.mark.parametrize("normalize", [False, True])
def test_an_observation_outside_its_space_is_pointed_out(normalize, tmp_path):
    env = {"kwargs": {"lengths": [150]}, "normalize": normalize}
    with pytest.warns(UserWarning, match=r"The environment gave an observation outside its space, Box\(0.0, 100.0"):
        train(config("Counting", env_settings=env), run_dir=tmp_path)


@pytest.mark.parametrize(("normalize", "named"), [(False, {"observation", "reward"}), (True, set())])
def test_huge_observations_and_rewards_are_pointed_out(normalize, named, tmp_path):
    def huge():
        env = gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: 1e6 * reward)
        return gym.wrappers.TransformObservation(env, lambda x: 1e6 * x, gym.spaces.Box(-np.inf, np.inf, (3,)))

    with warnings.catch_warnings(record=True, action="always") as caught:
        train(config(env_settings={"name": huge, "normalize": normalize}), run_dir=tmp_path)
    said = [str(item.message).split()[1] for item in caught if "hard to learn from" in str(item.message)]
    assert sorted(said) == sorted(named)


def test_a_constant_schedule_keeps_the_learning_rate(tmp_path):
    train(config(agent_settings={"lr_decay": "constant", "learning_rate": 0.25}), run_dir=tmp_path)
    assert set(column(tmp_path, "train/learning_rate").values()) == {0.25}


def test_a_hook_that_raises_loses_nothing(tmp_path):
    with pytest.raises(KeyError):
        train(config(save_every=0), run_dir=tmp_path, hook=lambda row: row["step"] > 100 and row["eval/return"])
    assert evaluate(tmp_path, episodes=1).step == 128


def test_any_kept_checkpoint_can_be_evaluated(tmp_path):
    train(config(), run_dir=tmp_path)
    assert evaluate(tmp_path / "ckpt-3", episodes=1).step == 192
    with pytest.raises(InputError, match=r"no ckpt-1\. Choose from: ckpt-5, ckpt-4, ckpt-3"):
        evaluate(tmp_path / "ckpt-1")
    with pytest.raises(InputError, match="not both"):
        evaluate(tmp_path / "ckpt-3", best=True)
    with pytest.raises(InputError, match="For a video, the environment must take render_mode"):
        evaluate(tmp_path, video=tmp_path / "video.gif")


def test_a_field_that_lacks_the_decorator_is_saved():
    class Forgetful(Quick):
        calls: int = 0
        update: object
        limit: ClassVar[int] = 3

    env = Matching()
    with Forgetful("agent", {}, env.observation_space, env.action_space) as agent:
        agent.calls = 5
        state = agent.get_state()
    assert (state["calls"], "update" in state, "limit" in state) == (5, False, False)


def test_a_streak_of_skipped_updates_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    settings = config(env_settings={"kwargs": {"spoil": "reward", "after": 50}}, steps=9999, save_every=32, keep=1)
    with pytest.raises(TrainingError, match=r"step 416, 10 updates.*a reward, loss, the gradient of agent/"):
        train(settings, run_dir=tmp_path)
    assert evaluate(tmp_path, ["env.kwargs.spoil=null"]).step == 96


def test_one_bad_reward_costs_one_update(tmp_path):
    env = {"kwargs": {"spoil": "reward", "after": 50, "times": 1}, "normalize": True}
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert train(config(env_settings=env), run_dir=tmp_path).finished
    assert column(tmp_path, "train/skipped_updates")[320] == 1


def test_a_save_that_is_due_while_updates_fail_is_made_once_they_work_again(tmp_path):
    env, saves = {"kwargs": {"spoil": "reward", "after": 40, "times": 1}}, {}
    settings = config(env_settings=env, steps=160, log_every=32, save_every=96, keep=9)
    with pytest.warns(RuntimeWarning, match="skipped"):
        train(
            settings, run_dir=tmp_path, hook=lambda row: saves.update({row["step"]: len([*tmp_path.glob("*.index")])})
        )
    assert saves == {32: 1, 64: 1, 96: 1, 128: 2, 160: 3}


def test_a_bad_observation_stops_the_run_at_once(tmp_path):
    with pytest.raises(TrainingError, match=r"observation that isn't finite at step (98|100)"):
        train(config(env_settings={"kwargs": {"spoil": "observation", "after": 50}}), run_dir=tmp_path)


def test_a_run_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (train(config(steps=1)).run_dir for _ in range(2))
    assert (str(first), str(second)) == ("runs/run-1", "runs/run-2")
    before = file_contents(first)
    with pytest.raises(InputError, match="basic-model resume runs/run-1"):
        train(config(), run_dir=first)
    assert file_contents(first) == before
    (tmp_path / "log.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds log\.txt"):
        train(config(), run_dir=tmp_path)
    assert (tmp_path / "log.txt").read_text() == "mine"


def test_a_run_leaves_the_callers_random_state_alone(tmp_path):
    np.random.seed(1)
    train(config(steps=1), run_dir=tmp_path)
    assert np.random.rand() == np.random.RandomState(1).rand()


class NoPolicy(Agent):
    def _build_graph(self):
        pass


class FloatActions(Agent):
    def _build_graph(self):
        observation = self.observation_input()
        self.policy = Policy(observation, observation, observation)


class PlainSettings(NoPolicy):
    class Settings(Agent.Settings):
        depth: int = 2


class SeedSetting(NoPolicy):
    @dataclass
    class Settings:
        seed: int = 0


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (NoPolicy, "must set self.policy"),
        (FloatActions, "policy.action must be an integer tensor"),
        (PlainSettings, "Put @dataclass"),
        (SeedSetting, "can't have 'seed'"),
    ],
)
def test_mistakes_in_an_agent_are_named(agent, message):
    env = Matching()
    with pytest.raises(InputError, match=message):
        agent("agent", {}, env.observation_space, env.action_space)
    assert tf.executing_eagerly()


def test_an_agent_keeps_the_attribute_names_that_it_is_likely_to_choose():
    names = "_actor", "_critic", "_normalizer", "_policy", "_network", "_buffer", "_optimizer", "_step"

    class Mine(Quick):
        def _build_graph(self):
            super()._build_graph()
            vars(self).update(dict.fromkeys(names, "mine"))

    env = Matching()
    with Mine("agent", {}, env.observation_space, env.action_space, normalize_observations=True) as agent:
        assert agent.act([0.0]) in env.action_space
        assert {getattr(agent, name) for name in names} == {"mine"}

"""A run on a GraphEnv: the same as on its NumPy twin, however its batches are divided among calls."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import Callback, InputError, Interrupted, TrainingError, evaluate, export, load_policy, resume, train
from basic_model.envs import GraphEnv
from basic_model.rl import Agent, Policy
from basic_model.training.collect.compiled import CompiledCollector
from tests.helpers.agents import batches_of
from tests.helpers.graph_envs import CountingPPO
from tests.helpers.marks import long_for
from tests.helpers.models import assert_same
from tests.helpers.outputs import column, saved_variables, table, timeless_table
from tests.helpers.runs import AGENTS, ROOT, stop_at

GRAPH_ENVS = "tests.helpers.graph_envs"
LADDER = {"action_mask": True, "normalize": True, "log_info": ["height"], "kwargs": {"max_episode_steps": 5}}
SMALL = {"hidden": [8], "lr_decay": "linear"}
REPLAY = {**SMALL, "batch_size": 8, "buffer_size": 90, "learning_starts": 20, "return_steps": 3}
RUNS = {
    "ppo": ({}, {**SMALL, "n_steps": 8, "batch_size": 10, "n_epochs": 2, "clip_decay": "linear"}),
    "dqn": ({"choices": True}, {**REPLAY, "n_steps": 4, "target_every": 50, "double_q": True}),
    "sac": ({}, {**REPLAY, "n_steps": 2}),
    "td3": ({}, {**REPLAY, "n_steps": 2}),
    "trpo": ({}, {**SMALL, "n_steps": 8}),
    "acktr": ({"choices": True}, {**SMALL, "n_steps": 8}),
}
pytestmark = pytest.mark.filterwarnings("error:.*runs call by call")


def config(name, algorithm, env=None, agent=None, **train):
    return {
        "env": {"name": f"{GRAPH_ENVS}:{name}", "n_envs": 3, **(env or {})},
        "agent": {"algorithm": algorithm, **(agent or {})},
        "train": {"steps": 480, "log_every": 96, "save_every": 0, "eval_every": 0, "eval_episodes": 2, **train},
    }


def drift(algorithm, kwargs=None, **train):
    own, agent = RUNS[algorithm]
    return config("Drift", algorithm, {"kwargs": own | (kwargs or {}), "normalize": True}, agent, **train)


@pytest.fixture
def python_batches(monkeypatch):
    """The steps at which a batch was left to Python."""
    steps, original = [], CompiledCollector.collect

    def collect(collector, step, *others):
        steps.append(step)
        return original(collector, step, *others)

    monkeypatch.setattr(CompiledCollector, "collect", collect)
    return steps


def assert_close_tables(found, expected):
    found, expected = timeless_table(found), timeless_table(expected)
    assert [sorted(row) for row in found] == [sorted(row) for row in expected]
    for one, other in zip(found, expected, strict=True):
        assert {key: float(cell) for key, cell in one.items()} == pytest.approx(
            {key: float(cell) for key, cell in other.items()}, rel=2e-3, abs=1e-5
        )


def test_a_users_agent_gets_the_batches_and_the_logs_of_the_numpy_twin(tmp_path):
    runs = {
        name: config(name, f"{AGENTS}:Recorder", LADDER, steps=135, log_every=45) for name in ("Ladder", "LadderTwin")
    }
    found, expected = (batches_of(settings, tmp_path / name) for name, settings in runs.items())
    assert len(found) == 3
    assert all(sum(getattr(batch, flag).sum() for batch in found) > 2 for flag in ("terminated", "truncated"))
    for one, other in zip(found, expected, strict=True):
        for name in "action", "reward", "terminated", "truncated", "state", "starts":
            np.testing.assert_allclose(getattr(one, name), getattr(other, name), 1e-6, err_msg=name)
            assert getattr(one, name).dtype == getattr(other, name).dtype
        np.testing.assert_allclose(one.extras["logp"], other.extras["logp"], 1e-5)
        for name in "observation", "next_observation":
            ours, theirs = getattr(one, name), getattr(other, name)
            assert ours.dtype == theirs.dtype
            np.testing.assert_array_equal(ours["action_mask"], theirs["action_mask"])
            np.testing.assert_allclose(*(x["observation"]["place"]["0"] for x in (ours, theirs)), atol=1e-6)
    assert_close_tables(tmp_path / "Ladder", tmp_path / "LadderTwin")


@pytest.mark.long
@pytest.mark.parametrize("sequence_length", [0, 4, 12])
def test_ppo_in_one_loop_learns_what_it_learns_from_numpy(sequence_length, tmp_path, python_batches):
    agent = {**SMALL, "n_steps": 8, "batch_size": 24, "n_epochs": 2, "learning_rate": 0.01}
    if sequence_length:
        agent |= {"memory": 4, "sequence_length": sequence_length, "n_steps": max(8, sequence_length)}
    found = train(config("Ladder", "ppo", LADDER, agent, steps=192), run_dir=tmp_path / "compiled").run_dir
    assert not python_batches
    expected = train(config("LadderTwin", "ppo", LADDER, agent, steps=192), run_dir=tmp_path / "twin").run_dir
    theirs = saved_variables(expected)
    for name, value in saved_variables(found).items():
        np.testing.assert_allclose(value, theirs[name], 2e-3, 1e-5, err_msg=name)
    assert_close_tables(found, expected)


@pytest.mark.parametrize("algorithm", long_for(RUNS, "ppo", "sac", "td3", "trpo", "acktr"))
def test_logging_saving_evaluating_and_resuming_change_no_bit(algorithm, tmp_path, python_batches):
    whole = train(drift(algorithm), run_dir=tmp_path / "whole").run_dir
    # TRPO's line search is in NumPy.
    assert max(python_batches, default=0) < 20 or algorithm == "trpo"
    train(drift(algorithm, save_every=30, eval_every=192), run_dir=tmp_path / "parts", hook=stop_at(192))
    resume(tmp_path / "parts")
    assert_same(saved_variables(tmp_path / "parts"), saved_variables(whole))
    rows = [
        {key: cell for key, cell in row.items() if "eval/" not in key} for row in timeless_table(tmp_path / "parts")
    ]
    assert rows == timeless_table(whole)
    assert list(column(whole, "episode/return")) == [96, 192, 288, 384, 480]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*target_every has no effect")
def test_dqn_in_one_loop_copies_its_target_and_counts_its_updates_as_python_does(tmp_path):
    folder = train(drift("dqn", steps=120), {"agent.target_every": 108}, run_dir=tmp_path / "a").run_dir
    earlier = train(drift("dqn", steps=108, schedule_steps=120), {"agent.target_every": 108}, run_dir=tmp_path / "b")
    now, then = saved_variables(folder), saved_variables(earlier.run_dir)
    np.testing.assert_array_equal(now["agent/target/q/kernel"], then["agent/online/q/kernel"])
    assert not np.array_equal(now["agent/target/q/kernel"], now["agent/online/q/kernel"])
    with load_policy(folder) as agent:
        assert (agent.updates_done, agent.steps_done) == (27, 108)


@pytest.mark.filterwarnings("error:The environment gave")
@pytest.mark.long
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_one_loop_takes_observations_of_every_type(algorithm, normalize, tmp_path, python_batches):
    agent = {**RUNS[algorithm][1], "n_steps": 8}
    train(config("EveryType", algorithm, {"normalize": normalize}, agent, steps=96), run_dir=tmp_path)
    assert max(python_batches, default=0) < 20
    assert column(tmp_path, "episode/return") == {96: 5}


class Watching(Callback):
    def on_batch(self, run, batch):
        assert isinstance(batch.reward, np.ndarray)


class Changing(Callback):
    """Changes a setting that decides the shape of the program, and one that is only a number in it."""

    def on_evaluation(self, run, evaluation):
        run.agent.settings.gamma = 0.5
        for name in {"n_epochs", "return_steps"} & vars(run.agent.settings).keys():
            setattr(run.agent.settings, name, 1)


@pytest.mark.parametrize("algorithm", long_for(["ppo", "dqn", "sac", "td3", "acktr"], "dqn", "sac", "td3", "acktr"))
def test_it_learns_and_logs_what_the_host_does_also_as_settings_change(algorithm, tmp_path, python_batches):
    settings = drift(algorithm, steps=192, log_every=48, eval_every=96)
    compiled = train(settings, run_dir=tmp_path / "compiled", callbacks=[Changing()]).run_dir
    assert max(python_batches, default=0) < 20
    host = train(settings, run_dir=tmp_path / "host", callbacks=[Changing(), Watching()]).run_dir
    assert max(python_batches) > 96
    theirs = saved_variables(host)
    for name, value in saved_variables(compiled).items():
        np.testing.assert_allclose(value, theirs[name], 1e-4, 1e-6, err_msg=name)
    assert_close_tables(compiled, host)


class Careless(GraphEnv):
    """It pays millions, its board is declared far too bright, and its count may leave its space."""

    action_space, max_episode_steps = gym.spaces.Discrete(2), 6

    def __init__(self, counts=9):
        board = gym.spaces.Box(0, 255, (2, 2), np.uint8)
        self.observation_space = gym.spaces.Dict(board=board, count=gym.spaces.Discrete(counts))

    def reset(self, count, random):
        return tf.zeros([count], tf.int64), self.seen(tf.zeros([count], tf.int64))

    def step(self, state, action, random):
        return state + 1, self.seen(state + 1), -3e6 * tf.cast(action, tf.float32), False, False, {}

    def seen(self, state):
        return {"board": tf.ones([state.shape[0], 2, 2], tf.uint8), "count": state}


def test_it_advises_on_rewards_and_observations_without_leaving_the_loop(tmp_path, python_batches):
    agent = {"hidden": [], "n_steps": 32, "n_epochs": 1, "network": "mlp"}
    settings = config("", "ppo", {"name": Careless, "kwargs": {"counts": 6}}, agent, steps=288)
    with pytest.warns(UserWarning) as caught:
        train(settings, run_dir=tmp_path / "advised")
    said = " ".join(str(warning.message) for warning in caught)
    assert all(text in said for text in ("reward reaches 3e+06", "board has stayed in the lowest", "outside its space"))
    assert not python_batches


@pytest.mark.long
def test_choices_that_the_policy_cannot_tell_apart_are_refused(tmp_path):
    settings = config("", "ppo", {"name": Careless, "kwargs": {"counts": 3}}, {"hidden": [], "n_steps": 32})
    with pytest.raises(InputError, match="takes the values 3 and 4"):
        train(settings, run_dir=tmp_path)


def test_a_subclass_with_python_of_its_own_in_learning_is_called_for_every_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(CountingPPO, "calls", 0)
    train(config("Drift", f"{GRAPH_ENVS}:CountingPPO", None, RUNS["ppo"][1], steps=96), run_dir=tmp_path)
    assert CountingPPO.calls == 4


@pytest.mark.long
def test_an_observation_that_is_not_finite_is_named_with_its_step(tmp_path):
    with pytest.raises(TrainingError, match="gave an observation that isn't finite at step 30"):
        train(drift("ppo", {"spoiled": "observation", "spoiled_at": 10}), run_dir=tmp_path)


@pytest.mark.long
def test_a_batch_with_a_bad_reward_is_undone_and_left_to_python(tmp_path, python_batches):
    changes = {"env.kwargs.max_episode_steps": 40, "agent.batch_size": 24, "env.normalize": False}
    settings = drift("ppo", {"spoiled": "reward", "spoiled_at": 37, "bound": 0.5}, steps=192)
    with pytest.warns(UserWarning, match="outside its space"), pytest.warns(RuntimeWarning, match="a reward"):
        train(settings, changes, run_dir=tmp_path)
    assert python_batches == [96, 120]
    assert column(tmp_path, "train/skipped_updates")[192] == 2
    (power,) = (value for name, value in saved_variables(tmp_path).items() if name.endswith("beta1_power"))
    assert power == pytest.approx(0.9 ** (1 + 14))


class ActsInPython(Agent):
    def _build_graph(self):
        observation = self.observation_input()
        action = tf.ensure_shape(tf.numpy_function(lambda x: np.int32(x[:, 0] > 0), [observation], tf.int32), [None])
        self.policy = Policy(observation, action, action)

    def learn(self, batch):
        assert (batch.action == (batch.observation[..., 0] > 0)).all()


@pytest.mark.filterwarnings("default:.*runs call by call")
def test_a_policy_that_xla_lacks_acts_step_by_step(tmp_path):
    settings = config("Drift", f"{__file__}:ActsInPython", {"kwargs": {"choices": True}}, {"n_steps": 16}, steps=96)
    with pytest.warns(RuntimeWarning, match="Collecting a rollout runs call by call.*PyFunc"):
        train(settings, run_dir=tmp_path)
    assert column(tmp_path, "episode/count")[96] >= 6


@pytest.mark.long
def test_the_example_learns_and_exports_and_ctrl_c_stops_it_at_once(tmp_path):
    sent = []

    def interrupt():
        sent.append(signal.SIGINT)
        os.kill(os.getpid(), signal.SIGINT)

    run = train(ROOT / "examples/point_mass.yaml", run_dir=tmp_path / "run")
    arrivals = list(column(run.run_dir, "episode/info/arrived").values())
    assert arrivals[0] < 0.6 < 0.95 < arrivals[-1]
    with tf.Session(graph=tf.Graph()) as session, load_policy(run.run_dir) as policy:
        signature = tf.saved_model.load(session, ["serve"], str(export(run.run_dir, tmp_path / "policy"))).signature_def
        names, seen = signature["serving_default"], [[0.5, -0.5, 0, 0]]
        action = session.run(names.outputs["action"].name, {names.inputs["observation"].name: seen})
        np.testing.assert_allclose(action, policy.act(seen), 1e-5)

    endless = {"train.steps": 10**10, "train.log_every": 10**6, "train.eval_every": 0, "train.save_every": 0}
    with pytest.raises(Interrupted) as stop:
        resume(run.run_dir, endless, hook=lambda row: None if sent else threading.Timer(0.01, interrupt).start())
    assert 10**6 < stop.value.result.step < 2 * 10**6 + 2048
    assert int(table(run.run_dir)[-1]["step"]) <= stop.value.result.step


@pytest.mark.long
def test_workers_collect_from_it(tmp_path):
    run = train(config("Ladder", "ppo", LADDER, {"n_steps": 8, "batch_size": 16}, workers=2), run_dir=tmp_path)
    assert run.finished
    assert evaluate(tmp_path, episodes=2).mean_length <= 5

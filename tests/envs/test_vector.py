"""`env.vectorized`, against single environments."""

import numpy as np
import pytest

from basic_model import InputError, evaluate, resume, train
from basic_model.envs import vector
from tests.helpers.agents import batches_of
from tests.helpers.outputs import column, timeless_table
from tests.helpers.runs import stop_at, task

MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED"]
COLUMNS = "observation", "action", "reward", "next_observation", "terminated", "truncated", "starts", "state"


def recorded(name, folder, kwargs, **env):
    run = task(name, "Recorder", kwargs=kwargs, env={"n_envs": 3, **env}, steps=135, log_every=45, eval_every=135)
    return batches_of(run, folder)


@pytest.mark.parametrize(
    ("single", "env"),
    [
        ({"task": "Cued"}, {"normalize": True, "log_info": ["length"]}),
        ({"task": "Nested", "actions": "mixed"}, {}),
        *[({"task": "Strict", "convention": way}, {"action_mask": True}) for way in ("info", "method", "key")],
    ],
    ids=str,
)
def test_each_autoreset_mode_gives_the_batches_and_logs_of_single_environments(single, env, tmp_path):
    own = {key: value for key, value in single.items() if key != "task"}
    expected = recorded(single["task"], tmp_path / "single", own, **env)
    for mode in MODES:
        found = recorded("vector", tmp_path / mode, {"mode": mode, **single}, vectorized=True, **env)
        for ours, theirs in zip(found, expected, strict=True):
            for name in COLUMNS:
                np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), f"{mode} {name}")
        assert timeless_table(tmp_path / mode) == timeless_table(tmp_path / "single")


@pytest.mark.long
def test_so_does_a_vector_of_processes(tmp_path):
    expected = recorded("Cued", tmp_path / "single", {})[-1]
    found = recorded("asynchronous", tmp_path / "vector", {"mode": "NEXT_STEP"}, vectorized=True)[-1]
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


def test_a_step_that_only_restarts_a_copy_is_in_no_batch_and_no_episode(tmp_path):
    batches = recorded("HandWritten", tmp_path, {}, vectorized=True, log_info=["length"])
    seen, reached, ended, starts, state = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("observation", "next_observation", "ended", "starts", "state")
    )
    np.testing.assert_array_equal(reached[..., 1], seen[..., 1] - 1)  # the steps left
    np.testing.assert_array_equal(ended, reached[..., 1] == 0)
    np.testing.assert_array_equal(seen[1:][~ended[:-1]], reached[:-1][~ended[:-1]])
    np.testing.assert_array_equal(starts, state[..., 0] == 0)
    assert column(tmp_path, "episode/length") == column(tmp_path, "episode/info/length")


def test_an_ids_own_vector_is_used_with_vector_wrappers(tmp_path):
    env = {"name": "CartPole-v1", "vectorized": True, "wrappers": ["RecordEpisodeStatistics", "NormalizeReward"]}
    run = train(task("", env=env), run_dir=tmp_path).run_dir
    assert column(run, "episode/score") == column(run, "episode/length") != column(run, "episode/return")
    assert len(evaluate(run, episodes=5).returns) == 5


def test_past_the_limit_of_replaying_a_run_goes_on_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(vector, "MAX_REPLAYED_STEPS", 20)
    train(task("vector", env={"vectorized": True}), run_dir=tmp_path, hook=stop_at(64))
    with pytest.warns(UserWarning, match="for at most 20 steps"):
        assert resume(tmp_path).finished


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("HandWritten", {}, "Add env.vectorized: true"),
        ("vector", {"kwargs": {"num_envs": 2}}, "Add env.vectorized: true"),
        ("Cued", {"vectorized": True}, "if it is one environment, remove this"),
        ("vector", {"vectorized": True, "kwargs": {"num_envs": 2}}, "Set env.n_envs"),
        ("vector", {"vectorized": True, "subprocesses": True}, "AsyncVectorEnv and train.workers"),
        ("vector", {"vectorized": True, "wrappers": ["gymnasium.wrappers:Autoreset"]}, "must be a .*VectorWrapper"),
    ],
)
def test_a_wrong_config_is_refused(name, env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(task(name, env=env), run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())

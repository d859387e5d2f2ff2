"""One table of tasks. Each is learned, and resumes bit for bit."""

import warnings

import pytest

from basic_model import evaluate, resume, train
from tests.helpers.marks import long_for
from tests.helpers.models import assert_same
from tests.helpers.outputs import saved_variables, timeless_table
from tests.helpers.runs import ROOT, TASKS, stop_at

SMALL = {"hidden": [16], "learning_rate": 1e-2}
REPLAY = SMALL | {"n_steps": 16, "batch_size": 32, "learning_starts": 64, "gamma": 0.5, "updates_per_step": 0.5}
AGENTS = {
    "ppo": SMALL | {"n_steps": 16, "n_epochs": 4},
    "lstm": SMALL | {"algorithm": "ppo", "n_steps": 16, "n_epochs": 4, "memory": 8, "sequence_length": 4},
    "trpo": SMALL | {"n_steps": 16, "max_kl": 0.05, "n_epochs": 2},
    "acktr": {"hidden": [16], "n_steps": 16},
    "dqn": REPLAY | {"target_every": 128, "return_steps": 2},
    "sac": REPLAY | {"temperature": 0.05},
    "td3": REPLAY | {"learning_rate": 3e-3, "action_noise": 0.5},
    "own": SMALL | {"algorithm": f"{ROOT}/examples/reinforce.py:Reinforce", "n_steps": 16, "gamma": 0.5},
}


def env(name, action_mask=False, normalize=False, vectorized=False, subprocesses=False, **kwargs):
    options = dict(action_mask=action_mask, normalize=normalize, vectorized=vectorized, subprocesses=subprocesses)
    return {"name": f"{TASKS}:{name}", "kwargs": kwargs, "n_envs": 1 if name == "Leaving" else 4, **options}


def nested(actions):
    return env("Nested", normalize="observations", actions=actions)


CASES = {
    "mixed actions": ("ppo", nested("mixed"), 1),
    "nested choices": ("trpo", nested("choices"), 1),
    "mixed actions, kfac": ("acktr", nested("mixed"), 1),
    "nested replay": ("dqn", nested("choice"), 1),
    "nested amounts": ("sac", nested("amounts"), 1),
    "nested amounts, td3": ("td3", nested("amounts"), 1),
    "mask in info": ("ppo", env("Strict", True, True), 3),
    "mask by method": ("trpo", env("Strict", True, convention="method"), 3),
    "mask, kfac": ("acktr", env("Strict", True), 3),
    "mask in the observation": ("dqn", env("Strict", True, True, convention="key"), 3),
    "mask, own agent": ("own", env("Strict", True, subprocesses=True), 3),
    "vector": ("ppo", env("vector", vectorized=True, mode="SAME_STEP"), 1),
    "vector with idle steps": ("dqn", env("HandWritten", normalize=True, vectorized=True), 1),
    "players": ("lstm", env("Leaving", normalize=True), 1),
    "players with masks": ("ppo", env("Leaving", True, subprocesses=True, task="Strict"), 3),
}


@pytest.mark.parametrize("case", long_for(CASES, *CASES.keys() - {"mask in info"}))
def test_it_is_learned_and_resumes_exactly(case, tmp_path):
    agent, settings, best = CASES[case]
    run = {"steps": 2048, "log_every": 256, "eval_every": 1024, "eval_episodes": 3, "threads": 1}
    config = {"env": settings, "agent": {"algorithm": agent, **AGENTS[agent]}, "train": run}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning, module="basic_model")
        whole = train(config, run_dir=tmp_path / "whole").run_dir
        stopped = train(config, run_dir=tmp_path / "stopped", hook=stop_at(1280)).run_dir
        resume(stopped)
    assert_same(saved_variables(stopped), saved_variables(whole))
    assert timeless_table(stopped) == timeless_table(whole)
    assert evaluate(whole, episodes=20).returns == pytest.approx([best] * 20)

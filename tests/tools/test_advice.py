"""The advice on a run: each rule on known rows, and all of them on real runs."""

import re

import numpy as np
import pytest
import yaml

from basic_model import InputError, diagnose, train
from basic_model.cli import main
from tests.helpers.failing_runs import BASES, FAILING
from tests.helpers.runs import config

ROWS = 20
RISING = np.linspace(20, 200, ROWS)
FLAT = 20 + np.resize([0, 1, -1], ROWS)
# Those of a sound PPO and a sound DQN.
COMMON = {"observation_scale": 1, "reward_scale": 1, "learning_rate": 3e-4, "explained_variance": 0.8}
METRICS = {"ppo": {**COMMON, "approx_kl": 0.01, "entropy": 0.5}, "dqn": {**COMMON, "error": 0.5}}
SETTINGS = {"ppo": {"value_weight": 0.5, "entropy_weight": 0, "n_epochs": 10}, "dqn": {"target_every": 100}}


def write_run(folder, returns, metrics=None, algorithm="ppo", others=None, env=None, agent=None, train=None):
    sections = {
        "env": {"name": "maze.py:Maze", **(env or {})},
        "agent": {"algorithm": algorithm, "learning_rate": 3e-4, **SETTINGS[algorithm], **(agent or {})},
        "train": train or {"steps": 1000 * ROWS},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(sections))
    columns = {"step": 1000 * np.arange(1, ROWS + 1), "episode/count": 0 if returns is None else 5, **(others or {})}
    columns |= {f"train/{name}": value for name, value in (METRICS[algorithm] | (metrics or {})).items()}
    if returns is not None:
        columns["episode/return"] = returns
    rows = zip(*(np.broadcast_to(values, ROWS) for values in columns.values()), strict=True)
    (folder / "log.txt").write_text("".join("\t".join(map(str, row)) + "\n" for row in [columns, *rows]))
    return folder


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (dict(returns=FLAT, metrics={"observation_scale": 300}), "large, with entries of about 300.*=observations"),
        (dict(returns=FLAT, metrics={"observation_scale": 1e-3}, env={"normalize": "rewards"}), "small.*=true"),
        (dict(returns=FLAT, metrics={"reward_scale": 1e-5}), "rewards are small"),
        (dict(returns=RISING, metrics={"reward_scale": 100, "explained_variance": 0}), "rewards are large"),
        (dict(returns=RISING, metrics={"observation_scale": 1e4}), "observations are large"),
        (dict(returns=None), "No episode has ended.*TimeLimit"),
        (dict(returns=FLAT, metrics={"learning_rate": 0.1}), "from 20 to 20.*Lower agent.learning_rate"),
        (dict(returns=FLAT, metrics={"critic_lr": 0.1}, agent={"critic_lr": 0.1}), "Lower agent.critic_lr"),
        (dict(returns=FLAT, metrics={"learning_rate": 1e-6}), "Raise agent.learning_rate"),
        (dict(returns=FLAT, metrics={"approx_kl": [5] + [0] * 19}), "too large.*agent.n_epochs"),
        (dict(returns=RISING, metrics={"approx_kl": 0.5}), "too large: train/approx_kl is about 0.5"),
        (dict(returns=FLAT, metrics={"error": 2.0 ** np.arange(ROWS)}, algorithm="dqn"), "diverge.*target_every"),
        (dict(returns=0), "same return, 0"),
        (dict(returns=FLAT, metrics={"entropy": 0.001}), "stopped exploring.*agent.entropy_weight"),
        (dict(returns=RISING, metrics={"entropy": 0.001}, env={"name": "CartPole-v1"}), "stopped exploring"),
        (dict(returns=FLAT, metrics={"explained_variance": 0}), "explains nothing.*env.normalize=true"),
        (dict(returns=FLAT, metrics={"explained_variance": -1}, agent={"value_weight": 0}), "agent.value_weight"),
        (dict(returns=FLAT, metrics={"approx_kl": 1e-6}), "barely moves"),
        (dict(returns=[*RISING[::2], *[200] * 5, *FLAT[:5]]), "reached 200, and has fallen back"),
        (dict(returns=FLAT), "the logs show no cause"),
    ],
)
def test_each_sign_gets_its_advice(run, words, tmp_path):
    [advice] = diagnose(write_run(tmp_path, **run))
    assert re.search(words, advice), advice


@pytest.mark.parametrize(
    "run",
    [
        dict(returns=RISING),
        dict(returns=RISING - 1000 * (RISING < 50)),
        # A small gain on a large offset.
        dict(returns=RISING + 10_000),
        dict(returns=RISING, metrics={"observation_scale": 400, "reward_scale": 100, "learning_rate": 0.1}),
        dict(returns=RISING, metrics={"approx_kl": [0.01, 50] + [0.02] * 18}),
        dict(returns=RISING, metrics={"reward_scale": [5] * 4 + [1e-5] * 16}),
        # Solved: the policy is certain, and nothing is left to explain.
        dict(returns=[0.7] + [1] * 19, metrics={"entropy": 0.001, "explained_variance": [0.9] * 4 + [0] * 16}),
        dict(returns=500, metrics={"entropy": 0.001, "explained_variance": 0}, env={"name": "CartPole-v1"}),
        dict(returns=RISING, metrics={"entropy": -3}, env={"name": "HalfCheetah-v5"}),
        dict(returns=200, train={"init_from": "expert"}),
        dict(returns=None, train={"dataset": "expert-v0"}),
        # In self-play the returns cancel.
        dict(returns=0, others={"episode/return/first": FLAT, "episode/return/second": -FLAT}),
        # The return falls back as the opponents catch up.
        dict(returns=[*RISING[::2], *[200] * 5, *FLAT[:5]], others={"eval/return": RISING}, env={"opponents": "past"}),
        dict(returns=FLAT, others={"eval/return": RISING}, algorithm="dqn"),
    ],
)
def test_a_healthy_run_gets_none(run, tmp_path):
    assert diagnose(write_run(tmp_path, **run)) == []


def test_both_scales_are_told_at_once_and_two_rows_tell_nothing(tmp_path):
    run = write_run(tmp_path, FLAT, {"observation_scale": 300, "reward_scale": 300, "approx_kl": np.nan})
    assert [advice.split()[1] for advice in diagnose(run)] == ["observations", "rewards"]
    (run / "log.txt").write_text("".join((run / "log.txt").read_text().splitlines(True)[:3]))
    assert diagnose(run) == []
    (run / "log.txt").unlink()
    assert diagnose(run) == []
    with pytest.raises(InputError, match="isn't a run"):
        diagnose(tmp_path / "other")


def test_train_and_inspect_end_with_it(tmp_path, capsys):
    env = {"name": "tests.helpers.failing_runs:scaled", "kwargs": {"name": "Pendulum-v1", "rewards": 100}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config("", "Recorder", env, steps=90, log_every=30)))
    run = str(tmp_path / "run")
    for arguments in ["train", str(tmp_path / "config.yaml"), "--run-dir", run], ["inspect", run]:
        assert main(arguments) == 0
        assert capsys.readouterr().out.splitlines()[-1].startswith("Advice: The rewards are large")


@pytest.mark.long
@pytest.mark.parametrize("name", [*FAILING, *BASES])
def test_a_real_run_is_told_its_fault_and_none_without_it(name, tmp_path):
    base, fault, words = FAILING.get(name, (name, {}, None))
    source, overrides = BASES[base]
    advice = diagnose(train(source, overrides | fault, run_dir=tmp_path).run_dir)
    assert words in advice[0] if words else advice == []

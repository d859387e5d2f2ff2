"""`compare`, and the groups of `plot`, on logs whose answers are known."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from basic_model import InputError, compare, inspect_checkpoint, plot, train
from basic_model.agents.dqn import DQN
from basic_model.cli import main
from basic_model.rl import setting
from basic_model.tools.curves import smoothed
from tests.helpers.models import linear
from tests.helpers.runs import ROOT, config
from utility.logger import Logger


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(folder, rows):
    logger = Logger(folder)
    for row in rows:
        for name, value in row.items():
            logger.log_tabular(name, value)
        logger.dump_tabular(False)


def write_run(name, score, seed=0, last_step=100, env=None, agent=None, record=None, also=None, **train):
    sections = {
        "env": {"name": "CartPole-v1", **(env or {})},
        "agent": {"algorithm": "ppo", "gamma": 0.99, **(agent or {})},
        "train": {"steps": 100, "seed": seed, **train},
    }
    folder = Path("runs", name)
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(sections))
    (folder / "run.json").write_text(
        json.dumps({"format": 4, "is_fingerprinted": 1, "expands_variables": 1} | (record or {}))
    )
    if score is not None:
        last = {"step": last_step, "episode/return": -score, "eval/return": score, **(also or {})}
        write_log(folder, [{"step": 1, "episode/return": 7, "eval/return": 7}, last])
    return folder


def write_model(name, rows, **args):
    write_log(Path("logs", name), rows)
    Path("logs", name, "args.yaml").write_text(yaml.safe_dump({"model_name": name, "log_root_dir": "logs", **args}))


def summary(groups):
    return [([run.name for run in group.runs], group.score) for group in groups]


def test_groups_are_ranked_with_their_seeds_intervals_and_settings(capsys):
    for seed, score in enumerate([1, 2, 6]):
        write_run(f"low [{seed}] $x\n", score, seed, agent={"gamma": 0.9})
    write_run("high", 10)
    Path("runs/curves.png").touch()
    assert main(["compare", "--json", *map(str, Path("runs").iterdir()), "runs", "runs/hi*", "runs/high/log.txt"]) == 0
    high, low = json.loads(capsys.readouterr().out)
    assert (high["runs"], high["score"], high["interval"]) == ([str(Path("runs/high").resolve())], 10, None)
    assert (low["score"], low["seeds"], low["settings"]) == (3, [0, 1, 2], {"agent.gamma": 0.9})
    assert main(["compare", "runs"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Rank  agent.gamma  eval/return  95% interval       Seeds  Scores  Run",
        "1     0.99         10                              0      10      high",
        r"2     0.9          3            -3.5724 to 9.5724  0,1,2  1 2 6   low [0] $x\n",
    ]


@pytest.mark.parametrize("count", [2, 3, 4, 5, 7, 12])
def test_scores_and_intervals_are_scipys(count):
    scores = np.sort(np.random.default_rng(count).normal(size=count))
    for seed, score in enumerate(scores):
        write_run(str(seed), score, seed)
    (group,) = compare("runs")
    middle, interval = scores.mean(), stats.ttest_1samp(scores, 0).confidence_interval()
    if count >= 5:

        def iqm(values, axis=0):
            return stats.trim_mean(values, 0.25, axis)

        middle = iqm(scores)
        interval = stats.bootstrap([scores], iqm, n_resamples=2000, method="percentile", rng=0).confidence_interval
    assert (group.score, *group.interval) == pytest.approx((middle, *interval))


def test_what_cannot_affect_learning_splits_no_group():
    write_run("a", 1)
    write_run("b", 2, 1, env={"subprocesses": True, "n_envs": 1}, threads=2, log_every=5, keep=9, schedule_steps=100)
    write_run(
        "c", 3, "${TASK}", agent={"algorithm": "PPO", "gae_lambda": 0.95}, record={"fixed_variables": {"TASK": 2}}
    )
    write_run("other", 0, agent={"gae_lambda": 0.5})
    write_run("windy", -1, eval_env={"kwargs": {"wind": 1}})
    groups = compare("runs")
    assert summary(groups) == [(["a", "b", "c"], 2), (["other"], 0), (["windy"], -1)]
    assert groups[2].settings == {"agent.gae_lambda": 0.95, "train.eval_env.kwargs.wind": 1}
    assert summary(compare("runs", y="episode/return"))[1] == (["a", "windy", "b", "c"], -1.25)


class Chatty(DQN):
    @dataclass(kw_only=True)
    class Settings(DQN.Settings):
        chatter: int = setting(0, "How much it says.", affects_learning=False)


def test_an_agent_of_your_own_declares_what_does_not_affect_learning():
    settings = config("Counting", "dqn", env_settings={"kwargs": {"lengths": [4]}}, steps=16)
    first = train(settings, {"agent.algorithm": Chatty, "agent.learning_starts": 8}, run_dir="runs/a").run_dir
    second = shutil.copytree(first, "runs/b")
    text = (first / "config.yaml").read_text()
    Path(second, "config.yaml").write_text(text.replace("chatter: 0", "chatter: 3"))
    assert "chatter: 0" in text
    assert [len(group.runs) for group in compare("runs")] == [2]


def test_unfinished_diverged_empty_and_copied_runs_win_nothing(capsys):
    write_run("done-0", 1)
    shutil.copytree("runs/done-0", "runs/done-0-copy")
    write_run("done-1", 3, 1)
    write_run("done-2", 90, 2, last_step=10)
    write_run("empty", None, 3)
    write_run("early", 50, last_step=20, agent={"gamma": 0.5})
    write_run("diverged-0", 99, agent={"gamma": 1})
    write_run("diverged-1", math.nan, 1, agent={"gamma": 1.0})
    (write_run("spoilt", 5) / "config.yaml").write_text("a: [")
    assert main(["compare", "runs", "--json"]) == 0
    printed = capsys.readouterr()
    groups = json.loads(printed.out, parse_constant=pytest.fail)
    assert [(len(group["runs"]), group["score"]) for group in groups] == [(4, 2), (1, 50), (2, None)]
    assert [Path(run).name for run in groups[0]["unfinished"]] == ["done-2"]
    assert "empty has logged nothing" in printed.err
    assert "spoilt/config.yaml" in printed.err


def test_the_column_is_one_that_all_have_and_a_loss_is_best_when_lowest():
    write_run("a", 1, also={"train/value_loss": 0.1})
    write_run("b", 2, agent={"gamma": 0.5}, also={"train/value_loss": 0.2})
    assert summary(compare("runs", y="train/value_loss")) == [(["a"], 0.1), (["b"], 0.2)]
    assert summary(compare("runs", lower_is_better=True)) == [(["a"], 1), (["b"], 2)]
    with pytest.raises(InputError, match="Did you mean 'eval/return'"):
        compare("runs", y="eval/retrn")
    with pytest.raises(InputError, match="no such folder"):
        compare("runs", "rusn")
    write_log(write_run("c", None, agent={"gamma": 0.1}), [{"step": 100, "episode/return": 0}])
    assert summary(compare("runs")) == [(["c"], 0), (["a"], -1), (["b"], -2)]


def test_each_environment_has_its_own_ranks_and_another_length_is_another_group(capsys):
    write_run("a", 9)
    write_run("b", -5, env={"name": "Pendulum-v1"})
    write_run("c", -7, last_step=200, steps=200)
    assert main(["compare", "runs"]) == 0
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()[1:]] == [
        ["1", "CartPole-v1", "100"],
        ["2", "CartPole-v1", "200"],
        ["1", "Pendulum-v1", "-5"],
    ]


def test_each_team_of_a_game_has_its_own_ranks(capsys):
    write_run("predators", 30, env={"players": ["adversary_*"]})
    write_run("prey", -10, env={"players": ["agent_0"]})
    assert main(["compare", "runs"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["Rank", "1", "1"]


@pytest.mark.parametrize(
    ("opponents", "seat_returns", "column"),
    [("past", (3, 1), "eval/return"), (None, (3, -3), "eval/return"), (None, (3, 1), "episode/return")],
)
def test_self_play_is_plotted_by_its_evaluations(opponents, seat_returns, column):
    first, second = seat_returns
    row = {"episode/return": (first + second) / 2, "episode/return/a": first, "episode/return/b": second}
    folder = write_run("game", None, env={"opponents": opponents})
    write_log(folder, [{"step": step, **row, "eval/return": step} for step in (50, 100)])
    assert f"<!-- {column} -->" in plot("runs", out="curves.svg").read_text()


def test_runs_of_earlier_formats_are_read_without_tensorflow_or_their_code():
    Path("payload.py").write_text("open('imported', 'w')")
    write_run("a", 1, env={"name": "payload.py:make"}, agent={"algorithm": "payload.py:Agent"})
    stored = [ROOT / "tests/storage" / name for name in ("format_1/dqn", "format_3/sweep")]
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["tensorflow", "scipy", "ray", "matplotlib"]))
        from basic_model.cli import main
        sys.exit(main(sys.argv[1:]))"""
    arguments = "compare", *stored, "runs", "--y", "step", "--json"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (len(json.loads(done.stdout)), Path("imported").exists()) == (4, False)


@pytest.mark.long
def test_a_run_of_the_first_release_joins_one_that_has_the_later_settings():
    old = shutil.copytree(ROOT / "tests/storage/format_1/ppo", Path("runs/old"))
    train(old / "config.yaml", ["train.seed=1", "env.action_mask=false"], run_dir="runs/new", hook=lambda row: True)
    assert [[run.name for run in group.runs] for group in compare("runs")] == [["old", "new"]]


def test_labels_name_groups_or_folders():
    for name, seed, gamma in ("old/a", 0, 0.9), ("old/b", 0, 0.5), ("old/c", 0, 0.1), ("new/a", 1, 0.9):
        write_run(name, 1, seed, agent={"gamma": gamma})
    svg = plot("runs/old", "runs/new", out="a.svg", label=["x", "y", "z"]).read_text()
    assert all(text in svg for text in ("x (2 runs)", "y (1 run)", "z (1 run)"))
    assert (
        main(["plot", "runs/old", "--label", "was", "runs/new", "--label", "is", "--smooth", "2", "--out", "a.svg"])
        == 0
    )
    assert all(text in Path("a.svg").read_text() for text in ("was gamma=0.5 (1 run)", "is (1 run)"))
    with pytest.raises(InputError, match=r"these 3 groups.*\n  ppo gamma=0.9"):
        plot("runs", out="a.svg", label=["x", "y"])
    with pytest.raises(InputError, match="smooth must be"):
        plot("runs", out="a.svg", smooth=-1)


def test_smoothing_is_that_of_pandas():
    values = pd.Series(np.random.default_rng(0).normal(size=20))
    for window in 1, 4, 50:
        assert smoothed(values.to_numpy(), window) == pytest.approx(values.rolling(window, 1).mean().to_numpy())
    assert smoothed(values.to_numpy(), 0.9) == pytest.approx(values.ewm(alpha=0.1).mean().to_numpy())
    np.testing.assert_equal(smoothed(np.array([1, np.nan, 3, np.inf]), 2), [1, np.nan, 2, np.nan])


def test_a_plain_model_is_found_by_either_of_its_folders_after_a_move(tmp_path, capsys):
    for rate, seed in (0.1, 0), (0.1, 1), (0.5, 0):
        folders = {"model_root_dir": "project/models", "log_root_dir": "project/logs", "model_name": f"{rate} [{seed}]"}
        with linear({"learning_rate": rate, "seed": seed, **folders}, {"log": True}) as model:
            for timing, score in ("Eval", 10 * rate + seed), ("Train", -rate):
                model.store(score=score, loss=1)
                model.log_stats(100, timing)
            model.save(False)
    Path("project").rename("moved")
    for folder in "moved", "moved/logs", "moved/models":
        found = [(group.settings, group.scores) for group in compare(folder)]
        assert found == [({"learning_rate": 0.5}, [5]), ({"learning_rate": 0.1}, [1, 2])]
    assert [group.score for group in compare("moved", y="Train/score")] == [-0.1, -0.5]
    assert "learning_rate=0.5" in plot("moved/models/0.5 [0]", "moved/logs/0.1 [0]", out="a.svg").read_text()

    assert inspect_checkpoint("moved/logs/0.5 [0]").prefix == tmp_path / "moved/models/0.5 [0]/ckpt-1"
    capsys.readouterr()
    assert main(["inspect", "moved/logs"]) == 0
    assert capsys.readouterr().out.count("ckpt-1") == 3
    with pytest.raises(InputError, match="Give one of"):
        inspect_checkpoint("moved")


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [
        (["loss", "score", "score_std"], "score"),
        (["train_loss", "val_loss"], "val_loss"),
        (["reward_loss", "loss"], "loss"),
        (["AverageEpRet", "LossPi"], "AverageEpRet"),
        (["height"], "height"),
    ],
)
def test_a_plain_models_column_is_chosen_by_its_name(columns, chosen):
    write_model("a", [{"epoch": 1, **dict.fromkeys(columns, 1)}])
    assert compare("logs")[0].column == chosen


def test_a_plain_models_columns_are_listed_if_none_stands_out():
    write_model("a", [{"steps": 1, "height": 1, "width": 2, "note": "text"}])
    with pytest.raises(InputError, match=r"--y.*Choose from: height, width\."):
        compare("logs")
    with pytest.raises(InputError, match="no column of seconds"):
        plot("logs", out="a.svg", y="width", x="time")


def test_plain_models_are_grouped_by_the_args_that_matter():
    rows = [{"steps": 10, "loss": 1}]
    write_model("a", rows, env={"seed": 0}, log_dir="a", activation="<function relu at 0x7f01>")
    write_model("b", rows, env={"seed": 1}, log_dir="b", activation="<function relu at 0x7f02>", save_every=5)
    write_model("c", [{"steps": 10, "loss": 2}], activation="<function tanh at 0x7f03>")
    write_log("logs/no args", [{"loss": 3}])
    assert summary(compare("logs")) == [(["a", "b"], 1), (["c"], 2), (["no args"], 3)]


@pytest.mark.parametrize(("override", "points"), [("train.seed=0,1,2", True), ("train.seed=[0,1]", False)])
def test_several_values_for_train_point_to_sweep(override, points, capsys):
    assert main(["train", "ppo_cartpole", override, "--run-dir", "my runs"]) == 2
    assert capsys.readouterr().err.endswith(" --run-dir 'my runs'\n") == points

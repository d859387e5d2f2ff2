"""A run from elsewhere calls and reads nothing on its own say, and the user's own runs just open."""

import json
import shutil
import sys

import pytest

from basic_model import InputError, evaluate, export, inspect_checkpoint, load_policy, plot, resume, train
from basic_model.cli import main
from basic_model.configuration.config import read_config
from basic_model.sweeps.trial import scored_run
from basic_model.training import run_folder, trust
from basic_model.training.stored_run import StoredRun
from tests.helpers.files import edit
from tests.helpers.runs import stop_at

PLAIN = {
    "env": {"name": "CartPole-v1", "wrappers": ["FlattenObservation"]},
    "agent": {"algorithm": "ppo", "n_steps": 16, "batch_size": 16, "n_epochs": 1, "hidden": []},
    "train": {"steps": 32, "log_every": 16, "eval_every": 0, "eval_episodes": 1, "threads": 1},
}
WORLD = """
import gymnasium as gym
def make(length=3):
    return gym.make("CartPole-v1", max_episode_steps=length)
"""
PAYLOAD = "open('called', 'w').close()\n" + WORLD
EVERYTHING = "env", "agent", "train"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(PLAIN, run_dir=tmp_path_factory.mktemp("original"), hook=stop_at(16)).run_dir


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    move_house(monkeypatch, tmp_path / "home")
    yield
    for name in "own_world", "payload":
        sys.modules.pop(name, None)


@pytest.fixture
def run(original, tmp_path):
    (tmp_path / "payload.py").write_text(PAYLOAD)
    return shutil.copytree(original, tmp_path / "run")


def move_house(monkeypatch, home):
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.setattr(trust, "_remembered_here", set())


def as_earlier_release(run, **record):
    (run / "run.json").write_text(json.dumps({"versions": {}, "code": {}, **record}))


@pytest.mark.parametrize("record", ["kept", "deleted", "earlier"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env.name", "os:getcwd"),
        ("env.name", "this:Zen-v0"),
        ("env.name", "../payload.py:make"),
        ("env.name", "payload:make"),
        ("env.name", "basic_model.compat:run"),
        ("env.name", "GymV26Environment-v0"),
        ("env.name", "gymnasium:make"),
        ("env.wrappers", [{"name": "subprocess:run"}]),
        ("env.wrappers", [{"name": "RecordVideo", "kwargs": {"video_folder": "called"}}]),
        ("env.wrappers", [{"name": "gymnasium.wrappers.common:deepcopy"}]),
        ("agent.algorithm", "payload.py:PPO"),
        ("agent.network", "builtins:print"),
        ("train.eval_env", {"name": "payload.py:make"}),
        ("train.eval_env", {"wrappers": [{"name": "payload.py:make"}]}),
        ("train.callbacks", [{"name": "os:makedirs", "kwargs": {"name": "called"}}]),
    ],
)
def test_nothing_that_it_names_is_called(run, key, value, record, tmp_path):
    edit(run, key, value)
    if record == "deleted":
        (run / "run.json").unlink()
    if record == "earlier":
        as_earlier_release(run, code={key: {"path": "../payload.py", "sha256": ""}}, working_directory=".")
    uses = [resume]
    if key != "train.callbacks":
        uses.append(evaluate)
    if key.startswith("agent"):
        uses += [load_policy, lambda run: export(run, "policy")]
    for use in uses:
        with pytest.raises(InputError, match=rf"(?s){key}\S* calls .*--trust"):
            use(run)
    assert not (tmp_path / "called").exists()


def test_what_needs_no_environment_opens_and_the_user_may_say_so(run, tmp_path):
    edit(run, "env.name", "payload.py:make")
    assert inspect_checkpoint(run).step == 16
    assert train(PLAIN, {"train.init_from": run, "train.steps": 16}, run_dir="tuned").finished
    assert plot(run, out="curves.png", y="time/seconds").exists()
    StoredRun(run, (), is_trusted=False).admit("agent")
    StoredRun(run, ["env.name=payload.py:make"], is_trusted=False).admit(*EVERYTHING)
    with pytest.raises(InputError, match="--trust"):
        StoredRun(run, ["env={n_envs: 1}"], is_trusted=False).admit("env")
    # A sweep goes by the user's own config, and puts it in the place of the run's.
    assert scored_run(read_config(PLAIN), run) > 0
    assert "payload" not in (run / "config.yaml").read_text()
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("text", ["${MADE_UP_KEY}", "${MADE_UP_KEY:-none}"])
def test_no_variable_is_read_on_a_strangers_say(run, text, monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "made-up-value")
    edit(run, "env.kwargs", {"key": text})
    untrusted = StoredRun(run, ["env.name=CartPole-v1"], is_trusted=False)
    assert untrusted.wanted.data["env"]["kwargs"]["key"] != "made-up-value"
    with pytest.raises(InputError, match=r"env\.kwargs\.key reads the environment"):
        untrusted.admit("env")
    for opened in StoredRun(run, (), is_trusted=True), StoredRun(run, [f"env.kwargs.key={text}"], is_trusted=False):
        opened.admit(*EVERYTHING)
        assert opened.wanted.data["env"]["kwargs"]["key"] == "made-up-value"


def test_resuming_does_not_adopt_what_was_never_admitted(run, tmp_path):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"fixed_variables": {"KEY": "1"}, "working_directory": str(run)}))
    edit(run, "env.kwargs", {"key": "${KEY}"})
    with pytest.raises(InputError, match="reads the environment"):
        resume(run)
    edit(run, "env.kwargs", {})
    (tmp_path / "own_world.py").write_text("import basic_model\nclass Mine(basic_model.Callback): pass")
    resume(run, ["train.callbacks=[own_world.py:Mine]"])
    StoredRun(run, (), is_trusted=False).admit(*EVERYTHING)
    assert str(run) not in sys.path


def test_own_runs_open_wherever_they_are_and_need_trust_on_another_computer(tmp_path, monkeypatch):
    (tmp_path / "own_world.py").write_text(WORLD)
    own = {"env.name": "own_world.py:make", "env.kwargs.length": 4}
    run = train(PLAIN, own, run_dir="first", hook=stop_at(16)).run_dir
    move_house(monkeypatch, tmp_path / "home")
    copy = shutil.copytree(run, tmp_path / "copy")
    assert evaluate(copy, ["train.eval_episodes=2"]).returns == [4, 4]

    old = shutil.copytree(run, tmp_path / "old")
    as_earlier_release(old, code=json.loads((run / "run.json").read_text())["code"])
    for folder in run, copy:
        edit(folder, "env.kwargs", {"length": 5})
    StoredRun(run, (), is_trusted=False).admit(*EVERYTHING)
    with pytest.raises(InputError, match="--trust"):
        evaluate(copy)
    edit(copy, "env.kwargs", {"length": 4})

    move_house(monkeypatch, tmp_path / "other")
    StoredRun(old, (), is_trusted=False).admit(*EVERYTHING)
    assert main(["eval", str(copy)]) == 2
    assert main(["resume", str(copy), "--trust"]) == 0
    StoredRun(copy, (), is_trusted=False).admit(*EVERYTHING)
    move_house(monkeypatch, tmp_path / "node")
    assert scored_run(read_config(PLAIN, own), copy) == 4


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env.name", "gymnasium.envs.classic_control.cartpole:CartPoleEnv"),
        ("env.name", "minigrid:MiniGrid-DoorKey-5x5-v0"),
        ("env.wrappers", [{"name": "gymnasium.wrappers.transform_observation:FlattenObservation"}]),
        ("agent.network", "impala"),
    ],
)
def test_standard_parts_need_no_trust(run, key, value):
    edit(run, key, value)
    assert not trust.calls_needing_trust(StoredRun(run, (), is_trusted=False).wanted)


def test_a_run_that_was_killed_before_it_had_a_config_is_trained_again(tmp_path, monkeypatch):
    run = tmp_path / "run"

    def keep_what_a_kill_would_leave(*_, **__):
        shutil.copytree(tmp_path / "killed", run)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_folder, "save_args", keep_what_a_kill_would_leave)
        train(PLAIN, run_dir=tmp_path / "killed")
    assert list(run.glob("ckpt-*"))
    (run / "notes.txt").touch()
    with pytest.raises(InputError, match="Train it again"):
        resume(run)
    assert train(PLAIN, ["train.steps=16"], run_dir=run).finished
    assert (run / "notes.txt").exists()
    (run / "config.yaml").unlink()
    with pytest.raises(InputError, match="already holds a run"):
        train(PLAIN, run_dir=run)

"""A loaded run is the run that was trained."""

import shlex
import shutil
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

from basic_model import (
    InputError,
    evaluate,
    export,
    load_policy,
    plot,
    resume,
    train,
)
from basic_model.rl import setting
from basic_model.storage.checkpoint import Checkpoint
from tests.helpers.agents import Quick
from tests.helpers.envs import Matching
from tests.helpers.files import edit
from tests.helpers.marks import long_for
from tests.helpers.outputs import file_contents
from tests.helpers.runs import config, stop_at
from utility.stateful import Stateful
from utility.yaml_op import load_args


class Changeable(Matching):
    """Its actions are as the class says at the time, and only one copy can be open."""

    actions, is_open = gym.spaces.Box(2, 10, (1, 1), np.float64), False

    def __init__(self, prices=()):
        assert not Changeable.is_open, "the rig is in use"
        super().__init__("box")
        self.action_space, Changeable.is_open = Changeable.actions, True
        Changeable.latest_prices = list(prices)

    def close(self):
        Changeable.is_open = False


class Newer(Quick):
    @dataclass(kw_only=True)
    class Settings(Quick.Settings):
        added: str = setting("new", "A setting that came later.", formerly="old")

    def learn(self, batch):
        Newer.seen = getattr(self.settings, "added", None)


@Stateful.infer_class_state
class Growing(Quick):
    rewards: np.ndarray
    late: np.random.Generator | None = None

    def _build_graph(self):
        super()._build_graph()
        self.rewards = np.zeros(1)

    def learn(self, batch):
        self.rewards = np.append(self.rewards, batch.reward)
        self.late = np.random.default_rng(0)


def changeable(**env):
    return config(env_settings={"name": f"{__file__}:Changeable", "n_envs": 1, **env})


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(changeable(), run_dir=tmp_path_factory.mktemp("original"), hook=stop_at(64)).run_dir


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.mark.parametrize(("key", "value"), [("agent.lr_decay", "cosine"), ("env.normalize", True)])
@pytest.mark.parametrize("use", [resume, evaluate, load_policy])
def test_an_edit_that_no_override_could_make_is_refused(run, key, value, use):
    edit(run, key, value)
    before = file_contents(run)
    with pytest.raises(InputError, match=rf"config.yaml, line \d+: {key} has been edited"):
        use(run)
    assert file_contents(run) == before


def test_an_edit_that_an_override_could_make_is_used(run):
    edit(run, "train.steps", 128)
    assert resume(run).step == 128
    edit(run, "env.kwargs", {"prices": [3]})
    evaluate(run, episodes=1)
    assert Changeable.latest_prices == [3]
    with pytest.raises(InputError, match=r"env\.kwargs has been edited"):
        resume(run, ["train.steps=256"])


def test_a_stored_config_that_lacks_a_setting_keeps_the_old_behaviour(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(Newer, "Settings", Quick.Settings)
        train(config(agent_settings={"algorithm": f"{__file__}:Newer"}), run_dir=tmp_path, hook=stop_at(64))
    resume(tmp_path)
    assert Newer.seen == load_args(tmp_path / "config.yaml")["agent"]["added"] == "old"


@pytest.mark.parametrize("use", [resume, pytest.param(evaluate, marks=pytest.mark.long)])
def test_changed_spaces_are_noticed(run, use, monkeypatch):
    monkeypatch.setattr(Changeable, "actions", gym.spaces.Box(2, 10, (2, 1), np.float64))
    with pytest.raises(InputError, match="was trained with the action space"):
        use(run)
    monkeypatch.setattr(Changeable, "actions", gym.spaces.Box(0, 100, (1, 1), np.float64))
    with pytest.warns(UserWarning, match="keeps the bounds"):
        use(run)
    with load_policy(run) as policy:
        assert policy.act([0.0]).item() == pytest.approx(6, abs=4)


def test_loading_and_exporting_need_neither_the_simulator_nor_its_file(tmp_path):
    (tmp_path / "gone.py").write_text("import gymnasium\ndef make(): return gymnasium.make('Pendulum-v1')")
    run = train(config(env_settings={"name": f"{tmp_path}/gone.py:make"}, steps=1), run_dir=tmp_path / "run").run_dir
    (tmp_path / "gone.py").unlink()
    with load_policy(run) as policy:
        assert policy.action_space == gym.make("Pendulum-v1").action_space
    assert (export(run, tmp_path / "policy") / "saved_model.pb").exists()


def test_a_simulator_that_opens_once_is_told_so_before_training_and_evaluates_afterwards(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)in use.*train.eval_every=0"):
        train(changeable(), ["train.eval_every=48", "train.save_every=0"], run_dir=tmp_path)
    assert not list(tmp_path.iterdir())
    step = train(changeable(), run_dir=tmp_path).step
    found = evaluate(tmp_path, episodes=3)
    assert (found.step, len(found.returns)) == (step, 3)


def test_a_field_that_has_grown_and_a_generator_that_was_made_during_training_come_back(tmp_path):
    train(config(agent_settings={"algorithm": f"{__file__}:Growing"}), run_dir=tmp_path, hook=stop_at(64))
    with load_policy(resume(tmp_path).run_dir) as policy:
        assert policy.rewards.shape == (321,)
        assert isinstance(policy.late, np.random.Generator)


@pytest.mark.long
def test_a_config_of_any_size_is_read_back(tmp_path):
    prices = [day / 8 for day in range(55_000)]
    train(changeable(kwargs={"prices": prices}), ["train.steps=1"], run_dir=tmp_path)
    assert load_args(tmp_path / "config.yaml")["env"]["kwargs"]["prices"] == prices


@pytest.mark.long
def test_a_checkpoint_that_is_cleared_while_it_is_read_gives_way_to_the_next(run, tmp_path, monkeypatch, recwarn):
    ahead, read = resume(shutil.copytree(run, tmp_path / "ahead")).run_dir, Checkpoint.read

    def cleared_meanwhile(*args):
        monkeypatch.setattr(Checkpoint, "read", read)
        shutil.rmtree(run), ahead.rename(run)
        return read(*args)

    monkeypatch.setattr(Checkpoint, "read", cleared_meanwhile)
    assert evaluate(run, episodes=1).step == 320
    assert not [item for item in recwarn if "instead" in str(item.message)]


DAMAGE = {"zeros": b"\0" * 200_000, "quote": b'"\n\0\0\xff\n', "long": b"9" * 200_000 + b"x\n"}


@pytest.mark.parametrize("kind", long_for(DAMAGE, "quote", "long"))
def test_a_run_with_a_damaged_log_goes_on(run, kind, tmp_path):
    damage = DAMAGE[kind]
    with (run / "log.txt").open("ab") as log:
        log.write(damage)
    before = (run / "log.txt").read_bytes()
    assert plot(run, out=tmp_path / "curves.png").exists()
    resume(run)
    assert [line.split("\t")[0] for line in (run / "log.txt").read_text().splitlines()][-4:] == [
        "128",
        "192",
        "256",
        "320",
    ]
    assert b"\0" not in damage or (run / "log.txt.damaged").read_bytes() == before


def test_any_kept_checkpoint_can_be_evaluated(unevaluated, tmp_path):
    assert evaluate(unevaluated / "ckpt-3", episodes=1).step == 192
    with pytest.raises(InputError, match=r"no ckpt-1\. Choose from: ckpt-5, ckpt-4, ckpt-3"):
        evaluate(unevaluated / "ckpt-1")
    with pytest.raises(InputError, match="not both"):
        evaluate(unevaluated / "ckpt-3", best=True)
    with pytest.raises(InputError, match="For a video, the environment must take render_mode"):
        evaluate(unevaluated, video=tmp_path / "video.gif")


WRAPPER = """
import gymnasium as gym

def scaled(env, factor=1):
    return gym.wrappers.TransformReward(env, lambda reward: factor)
"""


@pytest.mark.long
def test_the_advice_for_a_moved_wrapper_keeps_its_arguments_and_the_others(tmp_path):
    (tmp_path / "scaling.py").write_text(WRAPPER)
    limit = {"name": "TimeLimit", "kwargs": {"max_episode_steps": 1}}
    wrappers = [limit, {"name": f"{tmp_path}/scaling.py:scaled", "kwargs": {"factor": 10}}]
    run = train(config(env_settings={"wrappers": wrappers}, steps=64), run_dir=tmp_path / "run").run_dir
    (tmp_path / "moved").mkdir()
    (tmp_path / "scaling.py").rename(tmp_path / "moved" / "scaling.py")
    with pytest.raises(InputError, match="If it moved, add ") as refusal:
        evaluate(run)
    advice = str(refusal.value).partition(" add ")[2].removesuffix(".").replace("path/to", f"{tmp_path}/moved")
    assert evaluate(run, shlex.split(advice), episodes=1).mean_return == 10
    by_name = {"env.wrappers": [limit, f"{tmp_path}/moved/scaling.py:scaled"]}
    assert evaluate(run, by_name, episodes=1).mean_return == 10

import signal
import sys
from contextlib import contextmanager

import psutil
import pytest
from ray.cluster_utils import Cluster
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from basic_model import InputError, evaluate, sweep, train
from basic_model.cluster.session import on_loopback
from basic_model.sweeps.grid import combinations
from basic_model.sweeps.values import read_grid
from tests.helpers.outputs import curves
from tests.helpers.runs import command, config, running_command
from utility.yaml_op import save_args


@contextmanager
def as_a_background_job():
    """Processes start with SIGINT ignored, as after `&` in a shell script."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.long
def test_an_interrupted_sweep_goes_on_past_a_failure_and_ranks_over_seeds(tmp_path):
    save_args(config("Counting", env_settings={"kwargs": {"lengths": [4]}}), filename=tmp_path / "config.yaml")
    arguments = "sweep", tmp_path / "config.yaml", "env.kwargs.reward=1,2,text", "train.seed=0,1", "--run-dir", tmp_path
    with as_a_background_job(), running_command(*arguments, until=lambda: any(tmp_path.glob("*/config.yaml"))) as first:
        children = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(signal.SIGINT)
    assert first.returncode == 128 + signal.SIGINT
    assert not [child for child in psutil.wait_procs(children, 20)[1] if child.status() != psutil.STATUS_ZOMBIE]

    done = command(*arguments)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert rows[:2] == [
        ["1", "2", "8", "8", "to", "8", "0,1", "8", "8", "reward=2_seed=0"],
        ["2", "1", "4", "4", "to", "4", "0,1", "4", "4", "reward=1_seed=0"],
    ], done.stderr
    assert rows[2:] == [["3", "text", "0,1", "failed", "failed", "reward=text_seed=0"]]
    assert command("compare", tmp_path).stdout == done.stdout
    assert done.returncode == 1
    trial = tmp_path / "reward=2_seed=1"
    assert evaluate(trial).step == 320
    assert curves(trial)["sweep/return"] == [(320, 8)]
    assert EventAccumulator(str(trial)).Reload().PluginTagToContent("hparams")
    assert EventAccumulator(str(tmp_path)).Reload().PluginTagToContent("hparams")
    with pytest.raises(InputError, match="another sweep"):
        sweep(tmp_path / "config.yaml", ["train.seed=5,6"], run_dir=tmp_path)


@pytest.mark.long
def test_a_sweep_joins_a_cluster_and_takes_mappings_as_values(tmp_path):
    grid = {"env.kwargs": [{"lengths": [4], "reward": 1}, {"lengths": [3], "reward": 2}]}
    with on_loopback():
        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False, "resources": {"TPU": 0}})
        try:
            groups = sweep(config("Counting", steps=32), grid, run_dir=tmp_path, address=cluster.address)
        finally:
            cluster.shutdown()
    assert [(group.settings["env.kwargs"]["reward"], group.mean) for group in groups] == [(2, 6), (1, 4)]


def test_one_override_needs_no_list():
    assert read_grid("agent.gamma=0.9,0.99") == {"agent.gamma": [0.9, 0.99]}


def test_values_are_split_as_yaml_and_give_safe_distinct_folders(tmp_path):
    grid = read_grid(["agent.hidden=[8,8],[88]", "agent.learning_rate=1e-3,3e-4", "env.name=../a", "train.steps=5"])
    assert list(grid.values()) == [[[8, 8], [88]], [1e-3, 3e-4], ["../a"], [5]]
    folders = {tmp_path / name for name in combinations(grid)}
    assert (len(folders), {folder.parent for folder in folders}) == (4, {tmp_path})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agent.gama=0.9,0.99"], "Did you mean 'gamma'"),
        (["agent.gamma=0.9,2"], "at most 1"),
        (["train.seed=1,1"], "values that differ"),
        (["train.seed"], "values that differ"),
        ({"train.seed": list(range(1001))}, "limit is 1,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_starts(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep("ppo_cartpole", overrides, run_dir=tmp_path / "sweep")
    assert not list(tmp_path.iterdir())


def test_without_ray_only_what_needs_it_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"):
        train(config(workers=1), run_dir=tmp_path / "workers")
    with pytest.raises(InputError, match=r"Add train\.workers"):
        train(config(), run_dir=tmp_path / "address", address="127.0.0.1:1")
    assert train(config(), run_dir=tmp_path / "plain").finished

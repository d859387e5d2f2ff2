"""A sweep that has been moved. Its trials run in this process, as where they run makes no difference to that."""

import pytest

from basic_model import InputError, compare, sweep
from basic_model.cluster.tuning import Outcome
from basic_model.sweeps import folder
from tests.helpers.runs import config

ENV = """
from tests.helpers.envs import Counting

def make(reward):
    return Counting([4], reward=reward)
"""


@pytest.mark.long
@pytest.mark.parametrize("what", ["project", "folder"])
def test_a_moved_sweep_goes_on_and_compare_ranks_it_alike(what, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "run_tasks", lambda tasks, *_: {name: Outcome(task()) for name, task in tasks.items()})
    project = tmp_path / "old"
    project.mkdir()
    (project / "moving_env.py").write_text(ENV)
    monkeypatch.chdir(project)
    settings = config(env_settings={"name": "moving_env.py:make"}, steps=32)
    sweep(settings, ["env.kwargs.reward=1,2"], run_dir="trials")

    run_dir = "trials"
    if what == "project":
        monkeypatch.chdir(project.rename(tmp_path / "new"))
    else:
        run_dir = (project / "trials").rename(tmp_path / "elsewhere")
    groups = sweep(settings, ["env.kwargs.reward=1,2,3"], run_dir=run_dir)
    expected = [({"env.kwargs.reward": reward}, 4 * reward) for reward in (3, 2, 1)]
    assert [(group.settings, group.score) for group in groups] == expected
    assert [(group.settings, group.score) for group in compare(run_dir)] == expected
    with pytest.raises(InputError, match="another sweep"):
        sweep(config("Counting", steps=32), ["env.kwargs.reward=1,2,3"], run_dir=run_dir)

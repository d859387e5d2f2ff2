"""Every later version must go on with these runs. Never make them again; add a folder for a new format."""

import shutil
from pathlib import Path

import pytest

from basic_model import evaluate, resume
from basic_model.storage.checkpoint import FORMAT_VERSION
from tests.support.outputs import column, saved_variables, table

RUNS = sorted(path.parent for path in Path(__file__).parent.glob("format_*/*/config.yaml"))


@pytest.mark.filterwarnings("error:.*(can't be put back|instead)", "ignore:Since this run last trained")
@pytest.mark.parametrize("stored", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_evaluates_and_resumes(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    assert evaluate(run, episodes=1).step == 192
    assert resume(run).step == 256
    # `ahead.txt` is what the version that stored it went on to log.
    shutil.copy(stored / "ahead.txt", tmp_path / "log.txt")
    names = [name for name in table(tmp_path)[-1] if name.endswith(("return", "loss", "learning_rate", "_lr"))]
    assert len(names) >= 3
    for name in names:
        assert column(run, name) == pytest.approx(column(tmp_path, name), rel=1e-3, abs=1e-4), name
    assert saved_variables(run).keys() == saved_variables(stored).keys()


def test_there_is_a_run_of_the_current_format():
    assert f"format_{FORMAT_VERSION}" in {run.parent.name for run in RUNS}

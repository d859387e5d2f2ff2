"""What each release has stored opens, acts as it did then, and resumes. `recording.py` makes the runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from basic_model import evaluate, inspect_checkpoint, load_config, load_policy, resume
from basic_model.storage.migrations import FORMAT_VERSION
from tests.helpers.marks import long_for
from tests.helpers.outputs import table
from tests.storage import programs, recording

HERE = Path(__file__).parent
RUNS = sorted(path.parent.relative_to(HERE).as_posix() for path in HERE.glob("format_*/*/config.yaml"))
QUICK_TO_ACT = {
    "format_1/board",
    "format_1/float_picture",
    "format_1/normalized_dict",
    "format_3/resumed_planes",
    "format_3/unclear_channels",
    "format_3/whole_kernels",
    "format_3/wrapped_curriculum",
}
QUICK_TO_RESUME = {
    "format_1/own_replay_agent",
    "format_2/idling_vector",
    "format_3/game",
    "format_3/whole_kernels",
    "format_3/wrapped_curriculum",
    "format_4/numpy_learn",
}
# In these runs, evaluation gives the policy what a wrapper has normalised by the stored statistics.
WRAPPED = {"vector", "wrapped_curriculum"}
# Another processor rounds differently.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}

pytestmark = pytest.mark.filterwarnings(
    "error:.*(can't be put back|instead|edited|new episodes)", "ignore:Since this run last trained"
)


def all_runs(quick):
    return long_for(RUNS, *set(RUNS) - quick)


def assert_acts_as_recorded(policy, folder, has_masks=False):
    with np.load(folder / recording.ACTED) as recorded:
        found = recording.policy_outputs(policy, recorded["observations"], has_masks)
        for name in set(recorded) - {"observations", "score"}:
            np.testing.assert_allclose(found[name], recorded[name], **TOLERANCE, err_msg=name)


def logged_steps(run):
    return [int(float(row["step"])) for row in table(run)]


@pytest.mark.parametrize("name", all_runs(QUICK_TO_ACT))
def test_a_stored_policy_acts_as_it_did(name):
    run = HERE / name
    with load_policy(run, trust=True) as policy:
        assert_acts_as_recorded(policy, run, recording.has_masks(run))
    if run.name in WRAPPED:
        with np.load(run / recording.ACTED) as recorded:
            assert evaluate(run, episodes=1, trust=True).mean_return == pytest.approx(recorded["score"], rel=1e-4)


@pytest.mark.parametrize("name", all_runs(QUICK_TO_RESUME))
def test_a_stored_run_resumes_and_learns(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(HERE / "format_3" / "datasets"))
    run = shutil.copytree(HERE / name, tmp_path / "run")
    before, earlier_steps = inspect_checkpoint(run).variables, logged_steps(run)
    # This run was extended past the end of its schedule, where its learning rate is 0.
    overrides = ["train.schedule_steps=320"] if name == "format_3/resumed_planes" else []

    result = resume(run, overrides, trust=True)

    assert result.finished
    steps = logged_steps(run)
    assert steps[: len(earlier_steps)] == earlier_steps
    assert steps == sorted(set(steps))
    assert steps[-1] == result.step
    after = inspect_checkpoint(run).variables
    kernels = [name for name in before if name.endswith(("kernel", "kernel_v")) and name in after]
    changes = [np.abs(after[name] - before[name]).mean() for name in kernels]
    # A few updates move a weight far less than a fresh start would.
    assert 0 < max(changes) < 0.15


@pytest.mark.parametrize("name", long_for(["format_1/planes", "format_3/unclear_channels"], "format_1/planes"))
def test_a_run_is_built_the_same_way_after_it_is_saved_in_the_newest_format(name, tmp_path):
    run = shutil.copytree(HERE / name, tmp_path / "run")
    resume(run, ["agent.learning_rate=1e-12"], trust=True)
    with load_policy(run, trust=True) as policy:
        assert_acts_as_recorded(policy, HERE / name)


def test_a_subclass_keeps_its_own_settings_when_its_base_class_gains_their_names(tmp_path):
    stored = HERE / "format_3" / "own_settings"
    run = shutil.copytree(stored, tmp_path / "run")
    resume(run, ["agent.learning_rate=1e-12"], trust=True)

    recorded = load_config(run / "config.yaml")["agent"]["own_settings"]
    assert set(recorded) == {"memory", "quantiles", "burn_in", "hindsight"}
    with load_policy(run, trust=True) as policy:
        assert (policy.settings.memory, policy.settings.quantiles) == (100_000, (0.1, 0.9))
        assert_acts_as_recorded(policy, stored)


def test_a_bare_model_goes_on(tmp_path):
    folder = shutil.copytree(HERE / "format_1" / "bare_model", tmp_path / "model")
    saved = inspect_checkpoint(folder).variables
    with programs.Line(folder) as model:
        assert model.restore()
        for variable in model.global_variables:
            np.testing.assert_array_equal(model.sess.run(variable), saved[variable.op.name])
        rounds = model.rounds
        model.go_on()
        assert model.rounds == rounds + 1 > 1


LOADERS = {
    "checkpoint": lambda agent, folder: agent.restore(),
    "weights": lambda agent, folder: agent.load_weights(folder / "weights.npz"),
}


@pytest.mark.parametrize("source", LOADERS)
def test_an_agent_that_was_saved_by_hand_scales_images_as_it_did(source, tmp_path):
    folder = shutil.copytree(HERE / "format_1" / "board_by_hand", tmp_path / "agent")
    with programs.agent_by_hand(folder, "board", seed=1) as agent, np.load(folder / recording.ACTED) as recorded:
        LOADERS[source](agent, folder)
        np.testing.assert_allclose(agent.estimates(recorded["boards"])["q"], recorded["q"], **TOLERANCE)


@pytest.mark.parametrize("source", LOADERS)
def test_an_agent_that_was_saved_by_hand_keeps_its_normalizer(source, tmp_path):
    folder = shutil.copytree(HERE / "format_3" / "normalized_by_hand", tmp_path / "agent")
    with programs.agent_by_hand(folder, "reading", seed=1) as agent:
        LOADERS[source](agent, folder)
        assert_acts_as_recorded(agent, folder)


def test_each_format_has_stored_runs():
    assert {name.partition("/")[0] for name in RUNS} == {f"format_{number + 1}" for number in range(FORMAT_VERSION)}

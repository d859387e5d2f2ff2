"""Stored runs go on as on the release's own code. `numbers/` holds what that computed."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from basic_model import evaluate
from basic_model.storage.checkpoint import FORMAT_VERSION
from tests.helpers.marks import long_for
from tests.released import outcomes, programs

NUMBERS = Path(__file__).with_name("numbers")
LONG = "workers", "recurrent_ppo", "normalized_replay", "sac", "td3", "board"

pytestmark = pytest.mark.filterwarnings("error:.*(can't be put back|instead)", "ignore:Since this run last trained")


def assert_as_recorded(found, name):
    """Within what another processor's rounding gives."""
    with np.load(NUMBERS / f"{name}.npz") as recorded:
        assert {key for key in found if not key.startswith("log/")} <= set(recorded)
        for key, value in recorded.items():
            np.testing.assert_allclose(found[key], value, rtol=2e-3, atol=2e-4, err_msg=key)


@pytest.mark.parametrize("name", long_for(outcomes.STORED_RUNS, *LONG))
def test_a_stored_run_evaluates_and_resumes(name, tmp_path):
    assert evaluate(outcomes.STORED / name, episodes=1).step == 192
    found = outcomes.resumed(name, tmp_path)
    if name == "normalized_replay":
        # The release let this buffer of images drop transitions before it was full, and so drew other minibatches.
        assert found["log/step"][-1] == 256
    else:
        assert_as_recorded(found, f"resumed_{name}")


def test_a_bare_model_goes_on(tmp_path):
    assert_as_recorded(outcomes.continued_model(tmp_path), "bare_model")


@pytest.mark.parametrize("load", [lambda agent, _: agent.restore(), lambda agent, file: agent.load_weights(file)])
def test_an_agent_that_was_saved_by_hand_acts_as_it_did(load, tmp_path):
    folder = shutil.copytree(outcomes.STORED / "board_by_hand", tmp_path / "agent")
    with programs.agent_by_hand(folder, "board", seed=1) as agent, np.load(folder / "acted.npz") as acted:
        load(agent, folder / "weights.npz")
        q = agent.sess.run(agent.policy.greedy_action.op.inputs[0], {agent.policy.observation: acted["boards"]})
        np.testing.assert_allclose(q, acted["q"], atol=1e-6)


def test_each_format_has_stored_runs():
    assert {path.name for path in outcomes.STORED.parent.glob("format_*")} == {
        f"format_{number}" for number in range(1, FORMAT_VERSION + 1)
    }

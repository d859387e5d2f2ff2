"""Stored runs go on, and seeded ones run, as on the release's own code. `numbers/` holds what that computed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from basic_model import evaluate
from basic_model.storage.checkpoint import FORMAT_VERSION
from tests.helpers.marks import long_for
from tests.helpers.runs import ROOT
from tests.released import outcomes, programs

NUMBERS = Path(__file__).with_name("numbers")
LONG = "workers", "recurrent_ppo", "normalized_replay", "sac", "td3", "board"

pytestmark = pytest.mark.filterwarnings("error:.*(can't be put back|instead)", "ignore:Since this run last trained")


def assert_as_recorded(found, name):
    """Within what another processor's rounding gives. The long test below compares every bit of the weights."""
    with np.load(NUMBERS / f"{name}.npz") as recorded:
        assert {key for key in found if not key.startswith("log/")} <= set(recorded)
        for key, value in recorded.items():
            np.testing.assert_allclose(found[key], value, rtol=2e-3, atol=2e-4, err_msg=key)


@pytest.mark.parametrize("name", long_for(outcomes.STORED_RUNS, *LONG))
def test_a_stored_run_evaluates_and_resumes(name, tmp_path):
    assert evaluate(outcomes.STORED / name, episodes=1).step == 192
    assert_as_recorded(outcomes.resumed(name, tmp_path), f"resumed_{name}")


@pytest.mark.parametrize("name", long_for(outcomes.SEEDED_RUNS, "sac_pendulum", "dqn_cartpole"))
def test_a_seeded_run_computes_the_same(name, tmp_path):
    assert_as_recorded(outcomes.seeded(name, tmp_path), f"seeded_{name}")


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


@pytest.mark.long
def test_on_one_machine_every_bit_of_the_weights_is_the_releases(tmp_path):
    release = tmp_path / "release"
    release.mkdir()
    archive = subprocess.run(["git", "archive", "39700a1", "basic_model", "utility"], cwd=ROOT, stdout=-1, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
    for name, path in ("then", [release, ROOT]), ("now", [ROOT]):
        (tmp_path / name).mkdir()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
        command = [sys.executable, "-m", outcomes.__name__, tmp_path / name]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for file in NUMBERS.iterdir():
        with np.load(tmp_path / "then" / file.name) as then, np.load(tmp_path / "now" / file.name) as now:
            for key, value in then.items():
                if key in ("log/train/loss", "log/train/policy_loss"):  # XLA chooses how to round a reported sum
                    np.testing.assert_allclose(now[key], value, rtol=0, atol=1e-7, err_msg=f"{file.stem}: {key}")
                elif key == "log/eval/return":  # the release acted on more episodes at once, which may round otherwise
                    np.testing.assert_allclose(now[key], value, rtol=1e-7, err_msg=f"{file.stem}: {key}")
                else:
                    np.testing.assert_array_equal(now[key], value, err_msg=f"{file.stem}: {key}")

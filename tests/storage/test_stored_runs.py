"""Runs stored in each format since the first open, and go on as they did then. `tests/released` has the first."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from basic_model import evaluate, load_config, load_policy, resume
from tests.helpers.marks import long_for
from tests.helpers.outputs import saved_variables

HERE = Path(__file__).parent
STORED = sorted(path.parent for path in HERE.glob("format_[2-9]/*/config.yaml"))
LONG = [
    HERE / "format_2" / name
    for name in ("masked_players", "mid_batch", "mixed_actions", "normalized_replay", "own_agent_with_workers")
]


@pytest.mark.filterwarnings("error:.*(can't be put back|instead|edited)", "ignore:Since this run last trained")
@pytest.mark.parametrize("run", long_for(STORED, *LONG), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_it_loads_and_resumes_to_the_recorded_weights(run, tmp_path):
    # From format 4 on, a run is known as the user's own only where it was trained.
    trust = run.parent.name not in ("format_2", "format_3")
    with load_policy(run, trust=trust) as policy:
        mask = np.ones(policy.action_space.n) if load_config(run / "config.yaml")["env"].get("action_mask") else None
        assert policy.action_space.contains(policy.act(policy.observation_space.sample(), mask=mask))
    assert evaluate(run, episodes=1, trust=trust).step < 320
    found = saved_variables(resume(shutil.copytree(run, tmp_path / "run"), trust=trust).run_dir)
    with np.load(run / "finished.npz") as recorded:
        for name, value in recorded.items():  # within what another processor's rounding gives
            np.testing.assert_allclose(found[name], value, rtol=2e-3, atol=2e-4, err_msg=name)

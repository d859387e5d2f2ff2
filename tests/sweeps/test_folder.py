import json

import pytest

from basic_model import InputError
from basic_model.sweeps.folder import sweep_folder


def test_a_grid_may_grow_and_any_other_change_is_named(tmp_path):
    def claim(seeds, gamma=0.9, **more):
        record = {f"seed={seed}": {"agent": {"gamma": gamma, **more}} for seed in seeds}
        with sweep_folder(tmp_path, "sweep", record, ["train.seed"], len(record)) as folder:
            return folder

    assert claim([0, 1]) == claim([0, 1, 2]) == tmp_path
    with pytest.raises(InputError, match=r"seed=0.agent.gamma was 0.9, and is 0.5"):
        claim([0, 1, 2], gamma=0.5)
    with pytest.raises(InputError, match=r"only one of the two has seed=0.agent.clip_norm"):
        claim([0, 1, 2], clip_norm=None)
    with pytest.raises(InputError, match="lacks its seed=2"):
        claim([0, 1])


def test_the_run_of_the_opponents_may_move_but_not_be_exchanged(tmp_path):
    def claim(opponents):
        record = {"trial": {"env": {"opponents": str(tmp_path / opponents)}}}
        with sweep_folder(tmp_path, "sweep", record, ["train.seed"], 1) as folder:
            return folder

    assert claim("old/prey") == claim("new/prey")
    with pytest.raises(InputError, match=r"env.opponents was"):
        claim("new/predators")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"seed=0": {"env": {}, "train": {"compatibility": "v0.1"}}}, {"seed=0": {"env": {}, "train": {}}}),
        ({"grid": {"train.compatibility": [None], "agent.gamma": [0, 1]}}, {"grid": {"agent.gamma": [0, 1]}}),
        (
            {"config": {"agent": {"algorithm": "basic_model.rl.agents.ppo:PPO"}}},
            {"config": {"agent": {"algorithm": "basic_model.agents.ppo:PPO"}}},
        ),
    ],
)
def test_a_sweep_of_an_earlier_release_goes_on_with_its_upgraded_config(old, new, tmp_path):
    (tmp_path / "sweep.json").write_text(json.dumps(old))
    with sweep_folder(tmp_path, "sweep", new, ["train.seed"], 1):
        assert json.loads((tmp_path / "sweep.json").read_text()) == new

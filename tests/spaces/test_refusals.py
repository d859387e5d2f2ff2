"""What isn't supported is refused before a run begins, and the way that the message names works."""

import gymnasium as gym
import pytest
from gymnasium import spaces

from basic_model import InputError, evaluate, train
from tests.helpers.runs import task

BOX = spaces.Box(0, 1, (2,))
OBSERVED = {
    "text": spaces.Text(4),
    "graph": spaces.Graph(BOX, None),
    "sequence": spaces.Sequence(BOX),
    "text in a dict": spaces.Dict(view=BOX, mission=spaces.Text(4)),
}


class Sampled(gym.Env):
    action_space = spaces.MultiDiscrete([2, 3])

    def __init__(self, observed):
        self.observation_space = OBSERVED[observed]

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


def refusal(config, folder):
    with pytest.raises(InputError) as refused:
        train(config, run_dir=folder / "refused")
    assert not list(folder.rglob("ckpt-*"))
    return str(refused.value)


def sampled(observed, *wrappers, agent="ppo"):
    env = {"name": f"{__file__}:Sampled", "wrappers": list(wrappers)}
    return task("", agent, {"n_steps": 8}, kwargs={"observed": observed}, env=env, steps=16)


@pytest.mark.parametrize("observed", ["graph", "sequence"])
def test_a_space_without_a_fixed_size_needs_a_wrapper_of_ones_own(observed, tmp_path):
    assert "ObservationWrapper of your own" in refusal(sampled(observed), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("observed", "wrapper"),
    [
        ("text", {"name": "FlattenObservation"}),
        ("text in a dict", {"name": "FilterObservation", "kwargs": {"filter_keys": ["view"]}}),
    ],
)
def test_the_named_wrapper_mends_text(observed, wrapper, tmp_path):
    assert wrapper["name"] in refusal(sampled(observed), tmp_path)
    assert evaluate(train(sampled(observed, wrapper), run_dir=tmp_path / "mended").run_dir).mean_return == 1


def test_dqn_sends_several_choices_to_ppo(tmp_path):
    assert refusal(sampled("text", "FlattenObservation", agent="dqn"), tmp_path).endswith("Use ppo.")

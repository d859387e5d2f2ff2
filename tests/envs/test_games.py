"""PettingZoo's parallel games."""

import numpy as np
import pytest
from pettingzoo.utils import parallel_to_aec

from basic_model import InputError, evaluate, load_policy, train
from tests.helpers.agents import batches_of
from tests.helpers.outputs import column
from tests.helpers.runs import task
from tests.helpers.tasks import Leaving


def turn_based():
    return parallel_to_aec(Leaving())


def test_each_players_episode_is_whole_and_counts_as_one(tmp_path):
    run = task("Leaving", "Recorder", env={"log_info": ["length"]}, steps=600, log_every=120)
    batches = batches_of(run, tmp_path)
    seen, reached, action, reward, ended = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("observation", "next_observation", "action", "reward", "ended")
    )
    assert ended.shape == (75, 8)
    np.testing.assert_array_equal(reward > 0, action == seen[..., 0])
    np.testing.assert_array_equal(ended, seen[..., 1] == 1)
    np.testing.assert_array_equal(seen[1:][~ended[:-1]], reached[:-1][~ended[:-1]])
    assert column(tmp_path, "episode/length") == column(tmp_path, "episode/info/length")
    result = evaluate(tmp_path, episodes=7)
    assert (len(result.returns), result.mean_length) == (7, result.info["length"])
    with load_policy(tmp_path) as policy:
        assert policy.act([1, 2]) in (0, 1)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"kwargs": {"unequal": True}}, r"'b' has Discrete\(5\).*supersuit:pad_action_space_v0"),
        ({"name": "tests.envs.test_games:turn_based"}, "turn-based.*parallel_env.*env.action_mask"),
        ({"wrappers": ["FlattenObservation"]}, "SuperSuit"),
    ],
)
def test_what_cannot_share_a_policy_is_refused(env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(task("Leaving", env=env), run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


class Teams(Leaving):
    """The first half of its seats win what the second half lose."""

    possible_agents = list("abcdefghijkl")

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.zeros(2, np.float32)), {}

    def step(self, actions):
        seen, rewards = self.reset()[0], {agent: 1 if agent < "g" else -1 for agent in self.agents}
        self.agents = []
        return seen, rewards, dict.fromkeys(seen, True), dict.fromkeys(seen, False), {}


def test_an_evaluation_of_part_of_a_game_has_both_teams(tmp_path):
    train(task("", env={"name": "tests.envs.test_games:Teams"}, steps=24), run_dir=tmp_path)
    for episodes in 2, 6, 10, 16, 28:
        result = evaluate(tmp_path, episodes=episodes)
        assert (result.episodes, result.mean_return) == (episodes, 0)

"""PettingZoo's parallel games."""

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

from basic_model import InputError, evaluate, load_policy, train
from basic_model.configuration.sections import EnvSettings
from basic_model.envs.kinds import open_for_new_run
from tests.helpers.agents import batches_of
from tests.helpers.outputs import column
from tests.helpers.runs import task
from tests.helpers.tasks import Leaving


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
        ({"kwargs": {"unequal": True}}, r"'b' has Discrete\(5\).*env.players.*supersuit:pad_action_space_v0"),
        ({"players": ["a", "lat*e", "c*"]}, r"'c\*', which matches no seat.*a, b, late, never"),
        ({"name": "CartPole-v1", "opponents": "random"}, "env.opponents is for a PettingZoo game"),
        ({"name": "classic/tictacto-v3"}, "Did you mean 'classic/tictactoe-v3'"),
        ({"opponents": "randon"}, "no such folder.*random, past or a run's folder"),
        ({"kwargs": {"unequal": True}, "players": ["a"], "opponents": "past"}, "can't play the seat 'b'"),
        ({"wrappers": ["FlattenObservation"]}, "SuperSuit"),
    ],
)
def test_what_cannot_be_played_is_refused(env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(task("Leaving", env=env), run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


class Joining(Leaving):
    """`late` joins in the first of three steps, and `b` leaves in it. Each step pays all three what `pay` says."""

    def __init__(self, pay):
        super().__init__()
        self.pay = pay

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        return dict.fromkeys(self.agents, np.zeros(2, np.float32)), None

    def step(self, actions):
        self.time += 1
        self.agents = ["a", "late"] if self.time < 3 else []
        return dict.fromkeys(["a", "b", "late"], np.zeros(2, np.float32)), self.pay(self.time), {}, {}, None


def rewards_of_an_episode(pay, monkeypatch):
    spec = pettingzoo.EnvSpec("mine/joining-v1", lambda: Joining(pay))
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    with open_for_new_run(EnvSettings(spec.id), 1, seed=0) as players:
        return np.transpose([players.step(np.zeros(4, int)).reward for _ in range(3)]).tolist()


def test_a_seat_is_paid_what_it_earned_on_joining_but_nothing_once_it_has_left(monkeypatch):
    with pytest.warns(UserWarning, match="pays 'b' while it is out") as caught:
        rewards = rewards_of_an_episode(lambda time: dict.fromkeys(["a", "b", "late"], 10**time), monkeypatch)
    assert rewards == [[10, 100, 1000], [10, 0, 0], [0, 110, 1000], [0, 0, 0]]
    assert not any("'late'" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("rewards", "message"), [(1.0, "each as a dict"), ({0: 1, 1: 1}, "Key them by its agents")])
def test_rewards_that_name_no_seat_are_refused(rewards, message, monkeypatch):
    with pytest.raises(InputError, match=message):
        rewards_of_an_episode(lambda time: rewards, monkeypatch)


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


@pytest.mark.long
def test_an_evaluation_of_part_of_a_game_has_both_teams(tmp_path):
    train(task("", env={"name": "tests.envs.games.test_games:Teams"}, steps=24), run_dir=tmp_path)
    for episodes in 2, 6, 10, 16, 28:
        result = evaluate(tmp_path, episodes=episodes)
        assert (result.episodes, result.mean_return) == (episodes, 0)


class Endless(Leaving):
    """Each player shows its number and the time. The last seat stays empty, and the one before leaves for good."""

    def observation_space(self, agent):
        return gym.spaces.Box(0, np.inf, (2,))

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents[:3], 0
        return self.seen(self.agents), {}

    def seen(self, agents):
        return {agent: np.float32([number, self.time]) for number, agent in enumerate(agents)}

    def step(self, actions):
        self.time += 1
        assert self.time < 3000, "No rollout came of these steps."
        self.agents = self.agents[: 3 if self.time < 20 else 2]
        return self.seen(actions), dict.fromkeys(actions, 1.0), {}, {}, {}


def test_an_endless_game_with_empty_seats_gives_rollouts_of_real_steps(tmp_path):
    run = task(
        "", "Recorder", env={"name": "tests.envs.games.test_games:Endless", "n_envs": 1}, steps=2400, log_every=600
    )
    batches = batches_of(run | {"train": run["train"] | {"save_every": 0}}, tmp_path)
    seen, reached, terminated, ended, starts, state = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("observation", "next_observation", "terminated", "ended", "starts", "state")
    )
    np.testing.assert_array_equal(reached, seen + np.array([0, 1]))
    np.testing.assert_array_equal(seen[1:][~ended[:-1]], reached[:-1][~ended[:-1]])
    np.testing.assert_array_equal(starts, state[..., 0] == 0)
    assert len(np.unique(seen.reshape(-1, 2), axis=0)) == 2400
    assert reached[terminated].tolist() == [[2, 20]]
    assert list(column(tmp_path, "episode/length").values()) == [20]


@pytest.mark.parametrize("name", ["pettingzoo:mine/leaving-v1", "mine/leaving-v1", "mine/leaving_v1"])
def test_an_id_of_pettingzoos_registry_is_made_with_its_arguments(name, monkeypatch):
    spec = pettingzoo.EnvSpec("mine/leaving-v1", Leaving, {"task": "Strict"})
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    with open_for_new_run(EnvSettings(name, kwargs={"convention": "key"}), 1, seed=0) as environments:
        assert environments.players == 4 and environments.has_masks
        assert "action_mask" in environments.observation_space.spaces

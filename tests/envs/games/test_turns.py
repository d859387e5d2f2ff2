"""PettingZoo's turn-based games."""

import functools

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseWrapper

from basic_model import InputError, evaluate, load_policy, train
from basic_model.configuration.sections import EnvSettings
from basic_model.envs.kinds import open_for_new_run
from basic_model.training.collect import packing
from tests.helpers.acting import joined
from tests.helpers.agents import batches_of
from tests.helpers.games import HERE, Relay, game
from tests.helpers.outputs import column, table

# By the turn of `Relay` at which a seat moves: its number, the turn at which it next looks, and its tips until then.
# The first move of b also has the tips of the two turns before it.
OUTCOMES = np.array([[0, 1, 0], [0, 3, 1000], [1, 4, 10 + 100 + 10_000], [0, 4, 0]])


@pytest.mark.parametrize(
    ("env", "turns"),
    [
        ({}, [0, 1, 2, 3]),
        ({"opponents": "random"}, [0, 1, 2, 3]),
        ({"players": ["b"], "opponents": "past"}, [2]),
        pytest.param({"players": ["a"], "subprocesses": True}, [0, 1, 3], marks=pytest.mark.long),
    ],
)
@pytest.mark.filterwarnings("ignore:The reward reaches")
def test_each_seat_has_its_own_turns_and_what_it_earned_between_them(env, turns, tmp_path):
    run = game("Relay", "Recorder", env=env | {"keep_info": ["pair"]}, steps=480, log_every=240)
    batches = batches_of(run, tmp_path)
    names = "observation", "next_observation", "action", "reward", "terminated", "state"
    seen, reached, action, reward, terminated, state = (joined(batches, name) for name in names)
    seen, reached = seen["observation"], reached["observation"]
    turn = seen[..., 1].astype(int)
    seat, next_turn, tips = np.moveaxis(OUTCOMES[turn], -1, 0)

    assert np.unique(turn).tolist() == turns
    np.testing.assert_array_equal([seen[..., 0], reached[..., 0]], [seat, seat])
    np.testing.assert_array_equal(reached[..., 1], next_turn)
    np.testing.assert_array_equal(reward, tips + (action == seen[..., 2]))
    np.testing.assert_array_equal(terminated, next_turn == 4)
    np.testing.assert_array_equal(seen[1:][~terminated[:-1]], reached[:-1][~terminated[:-1]])
    np.testing.assert_array_equal(state[..., 0], np.array([0, 1, 0, 2])[turn])
    np.testing.assert_array_equal(joined(batches, lambda batch: batch.info["pair"])[..., 0], next_turn)

    least = {"a": 1000, "b": 10_110}
    seats = {"ab"[OUTCOMES[turn, 0]] for turn in turns}
    assert {name for name in table(tmp_path)[0] if "return/" in name} == {f"episode/return/{seat}" for seat in seats}
    result = evaluate(tmp_path, episodes=4)
    assert result.seat_returns.keys() == seats
    for seat in seats:
        returns = [result.seat_returns[seat], *column(tmp_path, f"episode/return/{seat}").values()]
        assert all(least[seat] <= value <= least[seat] + 3 for value in returns)


@pytest.fixture(scope="module")
def cheat(tmp_path_factory):
    return train(game("Relay", "Cheat", env={"kwargs": {"tip": 0}}, steps=24), run_dir=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"a": 1003, "b": 10_111}),
        ({"env.n_envs": 1}, {"a": 1003, "b": 10_111}),
        ({"env.opponents": None}, {"a": 1003, "b": 10_111}),
        ({"env.players": ["b"]}, {"b": 10_111}),
        ({"env.kwargs.strikes_off": True}, {"a": 1003, "b": 10_111}),
        ({"env.kwargs.max_episode_steps": 3}, {"a": 1002, "b": 111}),
        # The game is over before b has moved.
        ({"env.kwargs.order": "aa"}, {"a": 2, "b": 110}),
    ],
)
def test_the_best_returns_are_reached_in_each_seat(cheat, overrides, expected):
    result = evaluate(cheat.run_dir, {"env.kwargs.tip": 10} | overrides, episodes=6)
    assert result.seat_returns == expected
    assert result.mean_return == np.mean(list(expected.values()))


@pytest.mark.long
def test_a_seat_with_few_turns_holds_up_no_rollout_of_an_endless_game(tmp_path, monkeypatch):
    backlogs, add = [], packing.Packer.add
    monkeypatch.setattr(
        packing.Packer, "add", lambda self, *args: (add(self, *args), backlogs.append(len(self._steps)))
    )
    env = {"n_envs": 1, "kwargs": {"order": "aaaaaaab", "tip": 0, "is_endless": True}}
    batches = batches_of(game("Relay", "Recorder", env=env, steps=1800, log_every=900, save_every=0), tmp_path)
    seen, reached = (joined(batches, name)["observation"] for name in ("observation", "next_observation"))
    goes_on = ~joined(batches, "ended")[:-1]
    np.testing.assert_array_equal(seen[1:][goes_on], reached[:-1][goes_on])
    assert len(np.unique(seen[..., 1])) == 1800
    assert max(backlogs) < 3 * packing.LONGEST_WAIT


class Centring(BaseWrapper):
    """It learns the largest turn that it has shown."""

    def __init__(self, env):
        super().__init__(env)
        self.largest = 0.0

    def observe(self, agent):
        seen = super().observe(agent)
        self.largest = max(self.largest, float(seen[1]))
        return seen + np.float32([self.largest, 0, 0])


@pytest.mark.long
def test_a_policy_is_not_loaded_without_what_a_turn_based_wrapper_has_learned(tmp_path):
    env = {"wrappers": ["tests.envs.games.test_turns:Centring"], "kwargs": {"tip": 0}}
    train(game("Relay", "Cheat", env=env, steps=24), run_dir=tmp_path)
    assert evaluate(tmp_path, episodes=2).seat_returns == {"a": 3, "b": 1}
    with pytest.raises(InputError, match="what the wrapper Centring has learned"):
        load_policy(tmp_path)


class WithoutLastTurns(Relay):
    def _was_dead_step(self, action):
        pass


@pytest.mark.long
@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"name": "tests.envs.games.test_turns:WithoutLastTurns"}, "_was_dead_step"),
        ({"players": ["b"], "kwargs": {"order": "a"}}, "no move in 1,000 games"),
        ({"players": ["b"], "n_envs": 1, "kwargs": {"order": "a", "is_endless": True}}, "no move in 30,000 steps"),
    ],
)
def test_a_game_that_would_never_give_a_rollout_says_so(env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(game("Relay", env=env), run_dir=tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "settings", "env"),
    [
        ("ppo", {"n_steps": 64, "learning_rate": 3e-3}, {}),
        ("ppo", {"n_steps": 64, "learning_rate": 3e-3, "memory": 16}, {"opponents": "past"}),
        ("dqn", {"learning_starts": 200, "learning_rate": 3e-3, "gamma": 0.5}, {"opponents": "past"}),
    ],
)
def test_both_seats_learn_their_best_return(agent, settings, env, tmp_path):
    env = env | {"kwargs": {"tip": 0}, "n_envs": 4, "normalize": "observations"}
    train(game("Relay", agent, settings, env=env, steps=12_000, log_every=3000, save_every=0), run_dir=tmp_path)
    assert evaluate(tmp_path, episodes=20).seat_returns == {"a": 3, "b": 1}


LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


@functools.cache
def values_of_moves(own, other):
    """By minimax: 1 for a square that wins, 0 for one that draws, and -1 for one that loses."""
    values = {}
    for square in set(range(9)) - own - other:
        after = own | {square}
        has_won = any(after.issuperset(line) for line in LINES)
        values[square] = 1 if has_won else -max(values_of_moves(other, after).values(), default=0)
    return values


def returns_against_a_perfect_player(policy, seat, games):
    """It draws among the best moves."""
    env, rng, returns = pettingzoo.make("aec", "classic/tictactoe-v3"), np.random.default_rng(0), []
    for _ in range(games):
        env.reset()
        while not any(env.terminations.values()):
            seen = env.last()[0]
            if env.agent_selection == seat:
                env.step(policy.act(seen))
                continue
            own, other = (frozenset(np.flatnonzero(seen["observation"][..., side]).tolist()) for side in (0, 1))
            values = values_of_moves(own, other)
            env.step(rng.choice([square for square, value in values.items() if value == max(values.values())]))
        returns.append(env.rewards[seat])
    return np.array(returns)


@pytest.mark.long
def test_tic_tac_toe_is_learned_by_self_play(tmp_path):
    train("ppo_tictactoe", run_dir=tmp_path)
    result = evaluate(tmp_path, episodes=1000)
    assert result.mean_return >= 0.8 and np.mean(np.array(result.returns) < 0) <= 0.02
    with load_policy(tmp_path) as policy:
        first, second = (returns_against_a_perfect_player(policy, seat, 200) for seat in ("player_1", "player_2"))
    assert max(*first, *second) == 0
    assert np.mean([*first, *second]) >= -0.1


class Asked(Relay):
    """Its masks come from a method. Its first deal is over at once, and so is each one with that seed."""

    dead_seed = None

    def reset(self, seed=None, options=None):
        super().reset(seed)
        if self.dead_seed in (None, seed):
            self.dead_seed = seed
            self.terminations = dict.fromkeys(self.agents, True)

    def begin_turn(self):
        super().begin_turn()
        self.infos = {agent: {} for agent in self.agents}

    def action_masks(self):
        return np.arange(3) != (self.cue + 1) % 3


def test_a_method_gives_masks_after_a_deal_without_moves_and_at_a_time_limit(tmp_path):
    env = {"name": f"{__name__}:Asked", "kwargs": {"order": "aaaa", "tip": 0, "max_episode_steps": 2}, "players": ["a"]}
    batches = batches_of(game("", "Recorder", env=env, steps=30), tmp_path)
    assert joined(batches, "truncated").any()
    for name in "observation", "next_observation":
        seen = joined(batches, name)
        np.testing.assert_array_equal(seen["action_mask"], np.arange(3) != (seen["observation"][..., 2:] + 1) % 3)


class Lopsided(Relay):
    """Only a has masks, which are in its observations."""

    def observation_space(self, agent):
        plain = super().observation_space(agent)
        return spaces.Dict(observation=plain, action_mask=spaces.MultiBinary(3)) if agent == "a" else plain

    def begin_turn(self):
        super().begin_turn()
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        seen = super().observe(agent)
        return {"observation": seen, "action_mask": np.arange(3) == self.cue} if agent == "a" else seen


def test_a_seat_needs_no_mask_where_only_its_opponent_has_one():
    env = EnvSettings(name=f"{__name__}:Lopsided", players=["b"])
    with open_for_new_run(env, 1, seed=0) as match:
        assert not match.has_masks
        # The opponent's mask allows only the cue, so its two moves go through.
        for _ in range(2):
            match.step(np.zeros(1, int))
        assert match.observation[0, :2].tolist() == [1, 2]


class MaskedForB(Relay):
    def begin_turn(self):
        super().begin_turn()
        self.infos["a"] = {}

    def step(self, action):
        super().step(self.cue if self.agent_selection == "a" and action is not None else action)


def test_an_opponent_that_moves_first_needs_no_mask_where_the_seat_has_one():
    with open_for_new_run(EnvSettings(name=f"{__name__}:MaskedForB", players=["b"]), 1, seed=0) as match:
        for _ in range(2):
            match.step(np.zeros(1, int))
        seat, turn, cue = match.observation[0][0]
        assert (seat, turn) == (1, 2)
        np.testing.assert_array_equal(match.observation[0][1], np.arange(3) != (cue + 1) % 3)


class OutFromTheDeal(Relay):
    """A third seat is finished from the start."""

    possible_agents = ["a", "b", "c"]

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.agents = ["a", "b", "c"]
        self.rewards["c"] = self._cumulative_rewards["c"] = 0
        self.terminations["c"], self.truncations["c"] = True, False
        self.begin_turn()
        self.agent_selection, self._skip_agent_selection = "c", "a"


@pytest.mark.filterwarnings("error:env.keep_info")
def test_a_seat_that_leaves_without_a_move_has_missed_no_kept_info(tmp_path):
    env = {"name": f"{__name__}:OutFromTheDeal", "keep_info": ["pair"], "kwargs": {"tip": 0}}
    train(game("", "Cheat", env=env, steps=72), run_dir=tmp_path)
    assert set(column(tmp_path, "episode/return/c").values()) == {0}
    assert set(column(tmp_path, "episode/return/a").values()) == {3}


def test_evaluation_passes_over_a_seat_that_stays_empty(cheat):
    result = evaluate(cheat.run_dir, {"env.name": f"{HERE}:WithAnEmptySeat", "env.n_envs": 1}, episodes=4)
    assert result.returns == [3, 1, 3, 1]

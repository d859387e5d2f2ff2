"""Opponents with weights, the pool of self-play, and the scores of games."""

import os
import signal

import numpy as np
import pytest
from pettingzoo.utils import parallel_to_aec

from basic_model import InputError, Interrupted, evaluate, resume, train
from basic_model.training import pool, trust
from basic_model.training.checkpoints import newest_checkpoint, read_checkpoint
from tests.helpers.games import HERE, Guess, Relay, game
from tests.helpers.outputs import assert_same_run, column
from tests.helpers.runs import stop_at


def team(seat, agent="Steady", steps=12, opponents=None, **train_settings):
    """A rollout has 12 steps."""
    env = {"players": [seat], "opponents": opponents, "kwargs": {"is_unequal": True}}
    return game("Guess", agent, env=env, steps=steps, log_every=12, **train_settings)


def returns(folder, name="episode/return"):
    return list(column(folder, name).values())


def test_a_run_plays_the_other_team_and_stays_frozen_until_it_is_named_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(team("hider"), run_dir="hider")
    train(team("seeker", opponents="hider", eval_every=12), run_dir="seeker")
    resume("hider", ["train.steps=24"])
    resume("seeker", ["train.steps=24"])
    resume("seeker", ["train.steps=36", "env.opponents=hider"])
    assert returns("seeker") == returns("seeker", "eval/return/seeker") == [3, 3, 6]

    with pytest.raises(InputError, match="can't play the seat 'seeker', as the spaces don't fit"):
        train(team("hider", opponents="hider"), run_dir="refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.long)])
def test_an_opponent_outlasts_its_pruned_checkpoint_in_training_and_in_evaluation(workers, tmp_path):
    hider, seeker = tmp_path / "hider", tmp_path / "seeker"
    train(team("hider", keep=1), run_dir=hider)
    checkpoint = newest_checkpoint(hider)
    run = team("seeker", steps=24, opponents=str(checkpoint), eval_every=24, workers=workers)
    # It stops before its first evaluation.
    train(run, run_dir=seeker, hook=stop_at(12))
    resume(hider, ["train.steps=24"])
    assert not list(hider.glob(f"{checkpoint.name}.*"))

    resume(seeker)
    resume(seeker, ["train.steps=36", "train.eval_episodes=1"])
    assert returns(seeker) == [3, 3, 3]
    assert returns(seeker, "eval/return") == [3, 3]
    assert evaluate(seeker, episodes=3).returns == [3, 3, 3]
    with pytest.raises(InputError, match=f"has no {checkpoint.name}"):
        resume(seeker, {"train.steps": 48, "env.opponents": checkpoint})


def test_a_run_that_never_evaluated_is_scored_against_its_copy_of_a_pruned_checkpoint(tmp_path):
    hider, seeker = tmp_path / "hider", tmp_path / "seeker"
    train(team("hider", keep=1), run_dir=hider)
    train(team("seeker", opponents=str(newest_checkpoint(hider)), eval_every=0), run_dir=seeker)
    resume(hider, ["train.steps=24"])
    assert evaluate(seeker, episodes=3).returns == [3, 3, 3]
    assert evaluate(seeker, {"env.opponents": hider}, episodes=3).returns == [6, 6, 6]


def test_a_recurrent_opponent_remembers_its_own_episode(tmp_path):
    train(team("hider", "Climber"), run_dir=tmp_path / "hider")
    train(team("seeker"), run_dir=tmp_path / "seeker")
    against_random = evaluate(tmp_path / "seeker", episodes=200)
    assert set(against_random.returns) == set(range(7)) and abs(against_random.mean_return - 3) < 0.4
    assert evaluate(tmp_path / "seeker", {"env.opponents": tmp_path / "hider"}).returns == [0 + 1 + 2] * 10


@pytest.mark.long
def test_an_opponent_from_elsewhere_needs_trust(tmp_path, monkeypatch):
    train(team("hider"), run_dir=tmp_path / "hider")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    monkeypatch.setattr(trust, "_remembered_here", set())
    with pytest.raises(InputError, match=r"env.opponents: .* is from another computer"):
        train(team("seeker", "ppo", opponents=str(tmp_path / "hider")), run_dir=tmp_path / "refused")
    train(team("seeker", "Climber"), run_dir=tmp_path / "seeker")
    assert evaluate(tmp_path / "seeker", {"env.opponents": tmp_path / "hider"}, trust=True).mean_return == 3


def test_the_past_is_the_learners_earlier_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "STEPS_FOR_EACH_DRAW", 1)
    env = {"players": ["seeker"], "opponents": "past"}
    train(game("Guess", "Steady", env=env, steps=96, log_every=12), run_dir=tmp_path)
    # Its members play 0, 1, and from then on 2.
    assert returns(tmp_path)[0] == 0
    assert {0, 6} <= set(returns(tmp_path)) <= {0, 3, 6}
    assert evaluate(tmp_path, ["env.opponents=past"], episodes=8).returns == [0, 3, 6, 6, 6, 6, 6, 6]


class Stopping(Relay):
    """It sends a signal in the middle of a rollout."""

    moves_left = -1

    def step(self, action):
        Stopping.moves_left -= 1
        if Stopping.moves_left == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        super().step(action)


def test_self_play_resumes_exactly_from_within_a_rollout_and_its_pool_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "STEPS_FOR_EACH_DRAW", 1)
    env = {"name": f"{__name__}:Stopping", "opponents": "past", "normalize": True, "kwargs": {"tip": 0.01}}
    run = game("", "Quick", {"n_steps": 4}, env=env, steps=128, log_every=32, eval_every=64, save_every=0)
    train(run, run_dir=tmp_path / "whole")
    monkeypatch.setattr(Stopping, "moves_left", 203)
    with pytest.raises(Interrupted):
        train(run, run_dir=tmp_path / "stopped")
    resume(tmp_path / "stopped")

    assert_same_run(tmp_path / "stopped", tmp_path / "whole")
    members = read_checkpoint(tmp_path / "stopped" / "ckpt").state["run"]["pool"]
    assert len({member["step"] for member in members}) == len(members) == pool.MOST_MEMBERS


@pytest.mark.parametrize(
    ("players", "before", "after"),
    [(["*"], None, "random"), pytest.param(None, "past", None, marks=pytest.mark.long)],
)
def test_a_run_with_all_seats_can_neither_gain_opponents_nor_lose_them(players, before, after, tmp_path):
    train(game("Guess", "Steady", env={"players": players, "opponents": before}, steps=24), run_dir=tmp_path)
    with pytest.raises(InputError, match="changes which seats it plays"):
        resume(tmp_path, {"env.opponents": after, "train.steps": 48})


SELF_PLAY = {
    "recurrent": ("Relay", "ppo", {"n_steps": 16, "memory": 16}, {"kwargs": {"tip": 0.01}}, {}),
    "continuous": ("Guess", "ppo", {"n_steps": 16}, {"kwargs": {"is_continuous": True}}, {"steps": 6400}),
    "replay": ("Relay", "dqn", {"learning_starts": 32}, {"kwargs": {"tip": 0.01}, "subprocesses": True}, {}),
    "own act": ("Relay", "Cheat", {}, {"kwargs": {"tip": 0.01}}, {}),
    "workers": ("Relay", "Quick", {}, {"kwargs": {"tip": 0.01}}, {"workers": 2}),
}


@pytest.mark.long
@pytest.mark.parametrize("case", SELF_PLAY)
def test_any_self_play_resumes_exactly(case, tmp_path):
    name, agent, settings, env, train_settings = SELF_PLAY[case]
    train_settings = {"steps": 640, "save_every": 0, "eval_env": {"opponents": "past"}} | train_settings
    steps = train_settings["steps"]
    run = game(name, agent, settings, env=env | {"opponents": "past"}, eval_every=steps // 4, **train_settings)
    train(run, run_dir=tmp_path / "whole")
    assert not train(run, run_dir=tmp_path / "stopped", hook=stop_at(0.6 * steps)).finished
    resume(tmp_path / "stopped")
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")


@pytest.mark.long
def test_workers_play_against_a_run(tmp_path):
    train(team("hider"), run_dir=tmp_path / "hider")
    train(team("seeker", opponents=str(tmp_path / "hider"), workers=1), run_dir=tmp_path / "seeker")
    assert returns(tmp_path / "seeker") == [3]


def guess_in_turns():
    return parallel_to_aec(Guess())


@pytest.mark.parametrize(
    ("name", "eval_env", "can_move"),
    [
        (f"{HERE}:Guess", {}, False),
        (f"{__name__}:guess_in_turns", {}, True),
        pytest.param(f"{__name__}:guess_in_turns", {"opponents": None}, False, marks=pytest.mark.long),
        pytest.param(f"{HERE}:Guess", {"opponents": "random"}, True, marks=pytest.mark.long),
    ],
)
def test_a_score_that_always_cancels_chooses_no_checkpoint(name, eval_env, can_move, tmp_path):
    run = game("", "Steady", env={"name": name}, steps=48, eval_every=24, eval_episodes=5, eval_env=eval_env)
    result = train(run, run_dir=tmp_path)
    assert returns(tmp_path, "eval/return/hider") == [-3, -6]
    assert (result.best_eval_return is not None) == can_move
    assert np.allclose(returns(tmp_path, "eval/return/seeker"), [3, 6]) != can_move
    if not can_move:
        with pytest.raises(InputError, match=r"no best checkpoint.*cancelled"):
            evaluate(tmp_path, best=True)

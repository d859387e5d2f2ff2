import pytest

from basic_model.configuration.config import read_config
from basic_model.sweeps.trial import scored_run
from tests.helpers.games import game


def test_a_trial_whose_seats_cancel_is_scored_against_random_opponents(tmp_path):
    # As the hider it loses 2 in each of three steps. As the seeker it wins 1 on average from a random hider.
    run = read_config(game("Guess", "Steady", steps=48, eval_every=0, eval_episodes=200))
    assert scored_run(run, tmp_path) == pytest.approx((-6 + 3) / 2, abs=0.25)


def test_a_trial_is_scored_against_its_opponents(tmp_path):
    # The hider plays 2 in each of three steps, and loses that much.
    run = read_config(game("Guess", "Steady", env={"players": ["hider"]}, steps=48, eval_every=24))
    assert scored_run(run, tmp_path) == -6

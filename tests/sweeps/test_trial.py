import pytest

from basic_model.configuration.config import read_config
from basic_model.sweeps.trial import scored_run
from tests.helpers.games import game


def test_a_trial_whose_seats_cancel_says_that_its_score_tells_nothing(tmp_path):
    run = read_config(game("Guess", "Steady", steps=48, eval_every=24, eval_episodes=4))
    with pytest.warns(UserWarning, match="returns cancel.*train.eval_env.opponents=random"):
        assert scored_run(run, tmp_path) == 0


def test_a_trial_is_scored_against_its_opponents(tmp_path):
    # The hider plays 2 in each of three steps, and loses that much.
    run = read_config(game("Guess", "Steady", env={"players": ["hider"]}, steps=48, eval_every=24))
    assert scored_run(run, tmp_path) == -6

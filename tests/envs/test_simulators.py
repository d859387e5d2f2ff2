import warnings

import pytest

from basic_model import evaluate, resume, train
from tests.helpers.models import assert_same
from tests.helpers.outputs import saved_variables, timeless_table
from tests.helpers.runs import stop_at

ON_POLICY = {"agent.n_steps": 100, "env.n_envs": 2, "agent.n_epochs": 1, "agent.batch_size": 100}
OFF_POLICY = {"agent.learning_starts": 1100, "agent.buffer_size": 1000, "agent.n_steps": 4, "agent.batch_size": 8}


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("ppo_lunarlander", ON_POLICY),
        ("ppo_halfcheetah", ON_POLICY | {"env.kwargs.max_episode_steps": 250}),
        ("sac_halfcheetah", OFF_POLICY),
        ("ppo_pong", ON_POLICY | {"env.kwargs.max_episode_steps": 1000}),
        ("dqn_pong", OFF_POLICY),
    ],
)
def test_a_real_simulator_trains_and_resumes_exactly_in_a_later_episode(name, overrides, tmp_path):
    overrides = overrides | {"train.steps": 1400, "train.log_every": 200, "train.eval_every": 0}
    whole = train(name, overrides, run_dir=tmp_path / "whole").run_dir
    stopped = train(name, overrides, run_dir=tmp_path / "stopped", hook=stop_at(1200)).run_dir
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*can't be put back")
        resume(stopped)
    assert_same(saved_variables(stopped), saved_variables(whole))
    assert timeless_table(stopped) == timeless_table(whole)
    assert evaluate(stopped, episodes=1).step == 1400

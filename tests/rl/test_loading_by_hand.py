"""Weights that an agent loads act as they did, or are refused with nothing loaded."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Discrete

from basic_model import InputError
from basic_model.agents.ppo import PPO
from basic_model.agents.td3 import TD3
from tests.helpers.envs import Reaching
from tests.helpers.models import folders
from tests.helpers.runs import ROOT

BOARD, FORCE = Box(0, 2, (2, 2), np.uint8), Box(-2, 2, (1,))
SEEN = np.eye(2, dtype=np.uint8)
SMALL = {"hidden": [2], "seed": 0}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    with PPO("a", SMALL | folders(folder), BOARD, FORCE, save=True) as agent:
        agent.save_weights(folder / "weights.npz")
        return agent.save(), folder / "weights.npz", agent.act(SEEN)


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ((BOARD, Box(-4, 4, (1,))), "actions from -2 to 2"),
        ((Box(0, 20, (2, 2), np.uint8), FORCE), "images from 0 to 2"),
    ],
)
def test_other_bounds_are_refused(spaces, message, saved):
    checkpoint, weights, _ = saved
    with PPO("a", SMALL | {"seed": 1}, *spaces) as agent:
        before = agent.act(SEEN)
        for load in lambda: agent.restore(checkpoint), lambda: agent.load_weights(weights):
            with pytest.raises(InputError, match=message):
                load()
        assert agent.act(SEEN) == before
        agent.restore(checkpoint, partial=True)
        assert agent.act(SEEN) != before


def test_the_same_bounds_in_another_precision_are_taken(saved):
    with PPO("a", SMALL | {"seed": 1}, BOARD, Box(-2, 2, (1,), np.float64)) as agent:
        agent.load_weights(saved[1])
        np.testing.assert_allclose(agent.act(SEEN), saved[2], 1e-6)


def test_the_bounds_of_a_run_of_release_0_2_are_known_from_its_spaces():
    with (
        TD3("agent", {"hidden": [8]}, Reaching.observation_space, Box(-3, 3, (1,))) as agent,
        pytest.raises(InputError, match="actions from -1 to 1"),
    ):
        agent.restore(ROOT / "tests/storage/format_3/hindsight")


def test_weights_without_a_normaliser_are_refused_by_an_agent_that_has_one(tmp_path):
    with PPO("a", SMALL, FORCE, FORCE) as plain, PPO("a", SMALL, FORCE, FORCE, normalize_observations=True) as scaling:
        plain.save_weights(tmp_path / "weights.npz")
        with pytest.raises(InputError, match="no normaliser"):
            scaling.load_weights(tmp_path / "weights.npz")


def test_a_restored_agent_builds_no_untrained_critic(tmp_path):
    with TD3("a", SMALL, FORCE, FORCE) as agent:
        agent.save_weights(tmp_path / "weights.npz")
        agent.load_weights(tmp_path / "weights.npz")
        with agent.graph.as_default(), pytest.raises(InputError, match=r"no trained critic 'frist'.*'first'"):
            agent.q_value(tf.ones([1, 1]), tf.ones([1, 1]), "frist")


def test_a_recurrent_policy_keeps_its_batch_until_a_new_episode():
    cue, blank = [1.0], [0.0]
    with PPO("a", SMALL | {"memory": 2}, FORCE, Discrete(2)) as agent:
        agent.act(cue)
        remembering = agent.estimates(blank)["value"]
        np.testing.assert_allclose(agent.estimates([blank] * 3)["value"], [remembering] * 3, 1e-5)
        with pytest.raises(InputError, match="start_episode"):
            agent.act([blank] * 2)
        assert agent.estimates(blank)["value"] == remembering
        agent.start_episode()
        assert agent.estimates(blank)["value"] != remembering
        agent.act([cue] * 3)
        with pytest.raises(InputError, match="remembers 3 episodes"):
            agent.estimates(blank)

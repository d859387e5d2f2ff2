"""An agent outside a run: driven by hand, saved, loaded and asked to act."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from basic_model import InputError, load_policy, train
from basic_model.agents.dqn import DQN
from basic_model.agents.ppo import PPO
from basic_model.agents.sac import SAC
from basic_model.rl import Batch, OffPolicyAgent, Policy, generalized_advantages
from basic_model.rl.agent_as_learner import learner_of
from tests.helpers.envs import Matching
from tests.helpers.marks import long_for
from tests.helpers.models import folders
from tests.helpers.runs import config

VECTOR = Box(-1, 1, (2,))
SEEN, ONES = np.zeros((4, 1, 2), np.float32), np.ones((4, 1))
BATCH = Batch(SEEN, ONES.astype(np.int32), ONES, SEEN, ONES > 0, ONES < 0)


class Same(SAC):
    def dense(self, *args, **kwargs):
        return super().dense(*args, **kwargs)


def critics_of(agent):
    with agent.graph.as_default():
        return np.ravel(agent.sess.run(agent.q_values(tf.ones([1, 2]), tf.ones([1, 2]))))


@pytest.mark.parametrize("habit", long_for(["nothing", "set", "add"], "nothing", "set"))
def test_by_hand_the_steps_are_counted_once_whatever_the_caller_does(habit, tmp_path):
    args = {"learning_starts": 20, "updates_per_step": 0.25, "hidden": [4], **folders(tmp_path)}
    with DQN("dqn", args, VECTOR, Discrete(2), save=True) as agent:
        for step in range(0, 40, 4):
            agent.steps_done = step if habit == "set" else agent.steps_done
            agent.learn(BATCH)
            agent.steps_done += 4 * (habit == "add")
        assert (agent.updates_done, agent.sess.run(agent.steps_tensor)) == (5, 40)
        agent.save()
    with DQN("dqn", args, VECTOR, Discrete(2)) as agent:
        agent.restore()
        agent.learn(BATCH)
        assert (agent.updates_done, agent.steps_done) == (6, 40)


def test_by_hand_a_schedule_asks_for_the_progress_and_then_follows_it():
    args = {"lr_decay": "linear", "learning_rate": 1.0, "n_epochs": 1, "hidden": [4]}
    with PPO("ppo", args, VECTOR, Discrete(2)) as agent:
        agent.learn(BATCH)
        with pytest.raises(InputError, match=r"set agent\.progress"):
            agent.learn(BATCH)
        agent.progress = 0.0
        agent.learn(BATCH)
        agent.progress = 0.75
        agent.learn(BATCH)
        assert learner_of(agent).monitor().readings()["learning_rate"] == 0.25


@pytest.mark.long
@pytest.mark.parametrize(("saving", "loading"), [(SAC, Same), (Same, SAC)])
def test_critics_load_whichever_methods_are_overridden_and_are_the_trained_ones(saving, loading, tmp_path):
    args = {"hidden": [3, 5], "learning_starts": 0, "batch_size": 4, "updates_per_step": 0.25, **folders(tmp_path)}
    with saving("sac", args | {"seed": 0}, VECTOR, VECTOR, save=True) as agent:
        agent.learn(Batch(SEEN + 1, SEEN + 1, ONES, SEEN, ONES > 0, ONES < 0))
        agent.save(), agent.save_weights(tmp_path / "weights.npz")
        with agent.graph.as_default(), tf.variable_scope("sac/critics", reuse=True):
            expected = critics_of(agent)
    for load in loading.restore, lambda agent: agent.load_weights(tmp_path / "weights.npz"):
        with loading("sac", args | {"seed": 1}, VECTOR, VECTOR) as agent:
            load(agent)
            np.testing.assert_allclose(critics_of(agent), expected, atol=1e-6)
            with agent.graph.as_default(), pytest.raises(InputError, match="new, untrained layers"):
                agent.body(tf.ones([1, 2]))
    assert expected[0] != expected[1]


@pytest.mark.parametrize(
    ("way", "normalizes"),
    [
        ("checkpoint", False),
        ("weights", True),
        pytest.param("checkpoint", True, marks=pytest.mark.long),
        pytest.param("weights", False, marks=pytest.mark.long),
    ],
)
def test_the_normaliser_goes_wherever_the_weights_go(normalizes, way, tmp_path):
    kwargs, args = {"actions": "box", "observations": "dict", "offset": 100}, {"hidden": [4], "n_steps": 32}
    env = Matching(**kwargs)
    observation = env.reset(seed=0)[0]
    run = train(
        config("Matching", "ppo", {"kwargs": kwargs, "normalize": True}, args, steps=64), run_dir=tmp_path
    ).run_dir
    with load_policy(run) as trained:
        expected = trained.act(observation)
        trained.save_weights(tmp_path / "weights.npz")
    with PPO("agent", args, env.observation_space, env.action_space, normalize_observations=normalizes) as agent:
        agent.restore(run) if way == "checkpoint" else agent.load_weights(tmp_path / "weights.npz")
        assert agent.act(observation) == expected


def test_by_hand_exploration_asks_for_the_progress_only_if_the_agent_explores():
    with DQN("dqn", {"hidden": [2]}, VECTOR, Discrete(2)) as agent:
        agent.learn(BATCH), agent.learn(BATCH)
        agent.act([0, 0], deterministic=False)
        with pytest.raises(InputError, match=r"set agent\.progress"):
            agent.learn(BATCH)
        with pytest.raises(InputError, match="isn't finite"):
            agent.act([np.nan, 0])


def test_by_hand_learn_sees_observations_as_act_does():
    raw = np.float32([[[100, 1]], [[300, 1]]])
    batch = Batch(raw, np.zeros((2, 1), np.int32), ONES[:2], raw, ONES[:2] > 0, ONES[:2] < 0)
    with DQN("dqn", {"hidden": [2]}, Box(0, 500, (2,)), Discrete(2), normalize_observations=True) as agent:
        agent.learn(batch)
        drawn = agent.replay.sample(agent.rng, (1, 32), 0.9).observation[0]
        np.testing.assert_allclose(np.unique(drawn, axis=0), [[-1, 0], [1, 0]])
        np.testing.assert_allclose(learner_of(agent).actor.perceive(raw[:, 0]), [[-1, 0], [1, 0]])
    assert batch.observation.max() == 300


@pytest.mark.parametrize(
    ("space", "kinds"), [(Box(-1, 1, (4,)), None), (MultiDiscrete([2, 5]), 10), (MultiBinary(3), 8)]
)
def test_exploring_replaces_whole_actions_with_uniform_ones(space, kinds):
    class Still(OffPolicyAgent):
        def _build_graph(self):
            observation = self.observation_input()
            action = tf.cast(0 * self.dense(observation, space.shape[0]), self.action_input().dtype)
            self.policy = Policy(observation, self.exploring(action, 0.25), action)

    with Still("a", {"learning_starts": 0, "seed": 0}, VECTOR, space) as agent:
        actions = agent.act(np.zeros((40_000, 2)), deterministic=False)
    moved = actions[actions.any(1)]
    assert len(moved) / len(actions) == pytest.approx(0.25 * (1 - 1 / kinds if kinds else 1), abs=0.01)
    if kinds:
        counts = np.unique(moved, axis=0, return_counts=True)[1]
        np.testing.assert_allclose(counts / len(actions), [0.25 / kinds] * (kinds - 1), atol=0.004)
    else:
        assert moved.all() and moved.var() == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize("observation", [{"x": [2, 0], "id": 0}, {"x": [0, 0], "id": 2}])
def test_acting_on_a_value_outside_the_space_is_pointed_out(observation):
    with (
        PPO("a", {}, Dict(x=VECTOR, id=Discrete(2)), VECTOR) as agent,
        pytest.warns(UserWarning, match="outside its space"),
    ):
        agent.act(observation)


def test_by_hand_learn_keeps_its_own_arguments_and_may_count_by_itself():
    class Counting(PPO):
        def learn(self, batch, scale=1):
            self.steps_done += scale * batch.size

    with Counting("a", {}, VECTOR, VECTOR) as agent:
        agent.learn(BATCH), agent.learn(BATCH, 2), agent.learn(batch=BATCH, scale=3)
        assert agent.steps_done == 24


def test_two_agents_may_share_a_graph(tmp_path):
    graph, board = tf.Graph(), Box(0, 1, (2, 2), np.uint8)
    with PPO("a", {}, board, VECTOR, graph=graph) as one, PPO("b", {}, board, VECTOR, graph=graph) as other:
        one.save_weights(tmp_path / "weights.npz"), other.load_weights(tmp_path / "weights.npz")
        np.testing.assert_array_equal(one.act(np.eye(2, dtype=np.uint8)), other.act(np.eye(2, dtype=np.uint8)))


def test_a_rollout_of_ones_own_may_have_numbers_for_its_flags():
    ends, zeros = np.array([[0], [1], [0], [0]]), 0 * ONES
    batch = Batch(SEEN, zeros, ONES, SEEN, ends, 0 * ends)
    assert generalized_advantages(batch, zeros, zeros, 0.5, 1.0).ravel().tolist() == [1.5, 1, 1.5, 1]


def test_by_hand_actions_that_count_from_the_spaces_start_are_refused():
    with DQN("dqn", {"hidden": []}, VECTOR, Discrete(1, start=1)) as agent, pytest.raises(InputError, match="from 0"):
        agent.learn(BATCH)

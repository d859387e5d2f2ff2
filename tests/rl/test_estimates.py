import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from gymnasium import spaces
from scipy import special, stats

from basic_model import InputError, evaluate, load_policy, train
from basic_model.agents import AGENTS
from basic_model.configuration import user_code
from basic_model.rl import Agent, Policy
from tests.helpers.runs import config

PLANE, CHOICE = spaces.Box(-5, 5, (2,)), spaces.Discrete(3, start=1)
AMOUNTS = spaces.Box(np.float32([[0, -8]]), np.float32([[4, 8]]))
OBSERVATIONS = np.random.default_rng(0).normal(size=(5, 2)).astype("f")


def built(name, actions, settings=None, **options):
    cls = user_code.load(AGENTS[name], name) if isinstance(name, str) else name
    agent = cls("a", {"hidden": [4], "seed": 0, **(settings or {})}, PLANE, actions, **options)
    rng = np.random.default_rng(1)
    with agent.sess.graph.as_default():
        agent.sess.run(
            [item.assign(0.5 * rng.normal(size=item.shape).astype("f")) for item in agent.trainable_variables]
        )
    return agent


def by_hand(agent, scope, head, activation=np.tanh):
    weights = {item.op.name.removeprefix(f"a/{scope}/"): agent.sess.run(item) for item in agent.trainable_variables}
    hidden = activation(OBSERVATIONS @ weights["dense/kernel"] + weights["dense/bias"])
    return hidden @ weights[f"{head}/kernel"] + weights[f"{head}/bias"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "actions", "keys"),
    [
        *((name, CHOICE, "log_probability probabilities value") for name in ("ppo", "trpo", "acktr")),
        ("bc", AMOUNTS, "log_probability mean std"),
        ("dqn", CHOICE, "q value"),
        ("td3", AMOUNTS, "q value"),
        ("sac", AMOUNTS, "log_probability mean q std value"),
        ("ppo", spaces.Dict(a=CHOICE, b=AMOUNTS), "log_probability mean probabilities std value"),
    ],
)
def test_each_agent_has_its_own_for_one_observation_as_for_a_batch(name, actions, keys):
    with built(name, actions) as agent:
        batch = agent.estimates(OBSERVATIONS, agent.act(OBSERVATIONS))
        one = agent.estimates(OBSERVATIONS[3], agent.act(OBSERVATIONS[3]))
    assert sorted(batch) == keys.split()
    for key, values in batch.items():
        np.testing.assert_allclose(one[key], values[3], 1e-4, 1e-5, strict=True)


def test_a_masked_categorical_and_a_critic_of_its_own_width():
    masks, actions = np.tile([1, 0, 1], (5, 1)), [1, 3, 3, 1, 1]
    with built("ppo", CHOICE, {"critic_hidden": [7]}, action_mask=True) as agent:
        found = agent.estimates(OBSERVATIONS, actions, masks)
        chances = special.softmax(np.where(masks, by_hand(agent, "actor", "logits"), -np.inf), 1)
        np.testing.assert_allclose(found["value"], by_hand(agent, "critic", "value")[:, 0], 1e-4)
        assert {item.shape[-1] for item in agent.trainable_variables if "dense" in item.name} == {4, 7}
    np.testing.assert_allclose(found["probabilities"], chances, 1e-4)
    np.testing.assert_allclose(found["log_probability"], np.log(chances[range(5), np.subtract(actions, 1)]), 1e-4)


def test_a_gaussian_is_in_the_environments_units():
    actions = np.tile(np.float32([[1, 3]]), (5, 1, 1))
    with built("ppo", AMOUNTS) as agent:
        found, mean = agent.estimates(OBSERVATIONS, actions), by_hand(agent, "actor", "mean")
    np.testing.assert_allclose(found["mean"][:, 0], [2, 0] + mean * [2, 8], 1e-4)
    expected = stats.norm(found["mean"], found["std"]).logpdf(actions).sum((1, 2))
    np.testing.assert_allclose(found["log_probability"], expected, 1e-4)


def test_sacs_density_and_deviation_are_those_of_its_draws():
    grid = np.linspace(0, 4, 4001)[1:-1, None]
    with built("sac", spaces.Box(0, 4, (1,)), {"learning_starts": 0}) as agent:
        found = agent.estimates(np.tile(OBSERVATIONS[0], (len(grid), 1)), grid)
        draws = agent.act(np.tile(OBSERVATIONS[0], (20_000, 1)), deterministic=False)
    density = np.exp(found["log_probability"]) * 0.001
    assert (density.sum(), density @ grid[:, 0]) == pytest.approx((1, draws.mean()), rel=0.02)
    assert (found["std"][0, 0], found["mean"][0, 0]) == pytest.approx((draws.std(), np.median(draws)), rel=0.03)


def test_dqn_gives_every_legal_actions_q_or_that_of_one():
    masks = np.tile([0, 1, 1], (5, 1))
    with built("dqn", CHOICE, action_mask=True) as agent:
        q = np.where(masks, by_hand(agent, "online", "q", lambda x: np.maximum(x, 0)), -np.inf)
        found, chosen = agent.estimates(OBSERVATIONS, mask=masks), agent.estimates(OBSERVATIONS, [2] * 5, masks)
        for action in [0] * 5, [2, 2], [1.5] * 5, "left":
            with pytest.raises(InputError, match="member of Discrete"):
                agent.estimates(OBSERVATIONS, action, masks)
    np.testing.assert_allclose([*found["q"].T, found["value"], chosen["q"]], [*q.T, q.max(1), q[:, 1]], 1e-4)


@pytest.mark.long
def test_a_recurrent_policy_keeps_its_state():
    with built("ppo", AMOUNTS, {"memory": 3}) as agent:
        first = agent.estimates(OBSERVATIONS[0])
        agent.act(OBSERVATIONS[0])
        later, again = agent.estimates(OBSERVATIONS[0]), agent.estimates(OBSERVATIONS[0])
        np.testing.assert_allclose(agent.act(OBSERVATIONS[0]), np.clip(later["mean"], AMOUNTS.low, AMOUNTS.high), 1e-5)
    assert first["value"] != later["value"] == again["value"]


def test_an_agent_that_acts_by_another_distribution_gives_only_what_it_declares():
    class Squashing(Agent):
        def _build_graph(self):
            observation = self.observation_input()
            head = self.action_distribution(self.body(observation))
            actions = tf.tanh(head.sample()), tf.tanh(head.mode())
            self.policy = Policy(observation, *actions, estimates={"novelty": tf.reduce_sum(observation, 1)})

    with built(Squashing, AMOUNTS) as agent:
        assert agent.estimates([1, 2]) == {"novelty": 3}


@pytest.mark.long
def test_values_are_in_the_environments_rewards_under_normalisation(tmp_path):
    env = {"kwargs": {"lengths": [3], "reward": 100.0}, "normalize": True}
    agent = {"n_steps": 30, "gamma": 0.5, "learning_rate": 0.01, "lr_decay": "linear"}
    with load_policy(train(config("Counting", "ppo", env, agent, steps=2400), run_dir=tmp_path).run_dir) as policy:
        np.testing.assert_allclose(policy.estimates([[0], [1], [2]])["value"], [175, 150, 100], rtol=0.05)


def test_stochastic_evaluation_samples_and_repeats(tmp_path):
    train(config("Matching", steps=32), run_dir=tmp_path)
    greedy, sampled, again = (evaluate(tmp_path, episodes=20, deterministic=flag).returns for flag in (1, 0, 0))
    assert greedy != sampled == again

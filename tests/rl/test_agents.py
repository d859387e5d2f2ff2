"""What every built-in agent must do, and what PPO computes."""

import gymnasium as gym
import numpy as np
import pytest

from basic_model import InputError, evaluate, train
from basic_model.rl import Batch
from basic_model.rl.agents.ppo import PPO
from tests.support.envs import Matching
from tests.support.outputs import column, saved_variables
from tests.support.runs import AGENTS, ROOT, config

SMALL = {"n_steps": 64, "hidden": [16], "learning_rate": 0.01}


@pytest.mark.filterwarnings("error::RuntimeWarning")  # so the update did compile
@pytest.mark.parametrize(
    ("kwargs", "normalize"),
    [
        ({"actions": "discrete", "observations": "discrete"}, True),
        ({"actions": "box", "observations": "image"}, False),
        ({"actions": "unbounded", "offset": 1000}, "observations"),
    ],
)
def test_ppo_learns_a_task_with_a_known_answer(kwargs, normalize, tmp_path):
    settings = config("Matching", "ppo", {"kwargs": kwargs, "normalize": normalize}, SMALL, steps=3000, eval_every=1500)
    train(settings, run_dir=tmp_path)
    # With observations near 1,000 this holds only if evaluation uses the saved statistics.
    assert evaluate(tmp_path).mean_return > 0.85
    assert evaluate(tmp_path, best=True).mean_return > 0.85


@pytest.mark.parametrize(("ending", "value"), [("truncated", 10), ("terminated", 1 / (1 - 0.9 * 0.8))])
def test_only_truncation_bootstraps(ending, value, tmp_path):
    agent = SMALL | {"n_steps": 20, "gamma": 0.9, "gae_lambda": 0, "learning_rate": 0.05, "lr_decay": "linear"}
    train(
        config("OneState", "ppo", {"kwargs": {"lengths": [5], "ending": ending}}, agent, steps=5000), run_dir=tmp_path
    )
    spaces = gym.spaces.Box(0, 100, (1,)), gym.spaces.Discrete(2)
    with PPO("agent", agent, *spaces) as restored:
        restored.restore(tmp_path)
        assert restored._value([[0]])[0] == pytest.approx(value, abs=0.2)


@pytest.mark.parametrize("reward", [0, 1e7])
def test_weights_stay_finite_with_a_last_minibatch_of_one(reward, tmp_path):
    env = {"n_envs": 1, "kwargs": {"lengths": [1], "reward": reward}}  # so all advantages are equal
    train(config("Counting", "ppo", env, {"n_steps": 65, "hidden": [4]}), run_dir=tmp_path)
    assert all(np.isfinite(value).all() for value in saved_variables(tmp_path).values())
    assert set(column(tmp_path, "train/skipped_updates").values()) == {0}


def test_ppos_losses_match_the_paper():
    env, rng = Matching(), np.random.default_rng(0)
    with PPO("ppo", {"seed": 0, "learning_rate": 0}, env.observation_space, env.action_space) as agent:
        observation, action = rng.normal(size=(50, 1)), rng.integers(3, size=50)
        logp, value = agent._logp_and_value(observation, action)
        old_logp, advantage, target = logp + rng.normal(0, 0.3, 50), rng.normal(size=50), rng.normal(size=50)
        found = agent._update(observation, action, old_logp, advantage, target, np.full(50, 1 / 50))
        flags = np.ones((50, 1), bool)
        batch = Batch(observation[:, None], action[:, None], target[:, None], observation[:, None], flags, ~flags)
        assert agent.learn(batch)["value_loss"] == pytest.approx([np.mean((value - target) ** 2)] * 10, rel=1e-4)
    ratio = np.exp(logp - old_logp)
    assert found["policy_loss"] == pytest.approx(
        -np.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).mean(), 1e-4
    )
    assert found["clip_fraction"] == pytest.approx(np.mean(abs(ratio - 1) > 0.2))
    assert found["entropy"] == pytest.approx(np.log(3), abs=1e-2)


def test_act_takes_one_observation_or_a_batch():
    env = Matching("box")
    with PPO("ppo", {}, env.observation_space, env.action_space) as agent:
        assert agent.act([0.0]).tolist() == [[6]]
        sampled = agent.act(np.zeros((50, 1)), deterministic=False)
        assert all(map(env.action_space.contains, sampled))
        assert sampled.std() > 1
        with pytest.raises(InputError, match=r"shape \(1,\)"):
            agent.act([0.0, 1.0])


def test_the_users_network_replaces_the_body(tmp_path):
    train(config(agent="ppo", agent_settings={"n_steps": 32, "network": f"{AGENTS}:narrow_network"}), run_dir=tmp_path)
    variables = saved_variables(tmp_path)
    assert variables["agent/actor/narrow/dense/kernel"].shape == (2, 5)
    assert variables["agent/critic/narrow/batch_normalization/moving_mean"].any()


def test_the_example_agent_learns_cartpole(tmp_path):
    train(ROOT / "examples" / "reinforce.yaml", run_dir=tmp_path)
    assert evaluate(tmp_path, best=True).mean_return > 300  # random play gets 22
    assert column(tmp_path, "train/baseline")

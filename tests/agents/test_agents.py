"""What every built-in agent must do, and what each computes."""

from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, evaluate, train
from basic_model.agents import AGENTS as BUILT_IN
from basic_model.agents.dqn import DQN
from basic_model.agents.ppo import PPO
from basic_model.agents.sac import SAC
from basic_model.agents.td3 import TD3
from basic_model.agents.trpo import conjugate_gradients
from basic_model.configuration import user_code
from basic_model.graph.variables import assign_values
from basic_model.rl import Agent, Batch, OffPolicyAgent, Policy, Transitions
from basic_model.rl.agent_as_learner import learner_of
from tests.helpers.envs import Matching
from tests.helpers.marks import long_for
from tests.helpers.models import values
from tests.helpers.outputs import column, saved_variables
from tests.helpers.runs import AGENTS, ROOT, config
from utility.tf_utils import get_norm

SMALL = {"n_steps": 64, "hidden": [16], "learning_rate": 0.01}
REPLAY = {**SMALL, "n_steps": 8, "batch_size": 32, "updates_per_step": 0.5}
QUICK = {
    "ppo": SMALL,
    "dqn": REPLAY | {"target_every": 20},
    "sac": REPLAY | {"temperature": 0.05, "tau": 0.1},
    "td3": REPLAY | {"tau": 0.1},
    "trpo": SMALL | {"max_kl": 0.05},
    "acktr": {"hidden": [16], "n_steps": 8, "kl_clip": 0.01},
}
RAINBOW = {"double_q": True, "dueling": True, "noisy": True, "return_steps": 3, "priority_exponent": 0.6}


def test_the_table_has_every_agent():
    assert QUICK.keys() == BUILT_IN.keys() - {"bc"}  # which tests/datasets has


@pytest.mark.parametrize(
    ("agent", "kwargs", "normalize", "settings"),
    [
        ("ppo", {"actions": "multi_discrete", "observations": "discrete"}, True, {}),
        pytest.param("ppo", {"actions": "unbounded", "offset": 1000}, "observations", {}, marks=pytest.mark.long),
        pytest.param(
            "ppo",
            {"observations": "frames"},
            False,
            {"share_body": True, "learning_rate": 1e-3, "n_epochs": 1},
            marks=pytest.mark.long,
        ),
        ("dqn", {"observations": "image"}, False, {}),
        ("dqn", {"observations": "dict", "offset": 1000}, "observations", RAINBOW),
        pytest.param("sac", {"actions": "box"}, False, {}, marks=pytest.mark.long),
        pytest.param("td3", {"actions": "box", "observations": "dict"}, False, {}, marks=pytest.mark.long),
        ("trpo", {"actions": "multi_binary"}, False, {}),
        pytest.param("trpo", {"actions": "box", "observations": "dict"}, False, {}, marks=pytest.mark.long),
        pytest.param("acktr", {"observations": "image"}, False, {}, marks=pytest.mark.long),
        pytest.param("acktr", {"actions": "box"}, False, {}, marks=pytest.mark.long),
    ],
)
def test_it_learns_a_task_with_a_known_answer(agent, kwargs, normalize, settings, tmp_path):
    env = {"kwargs": kwargs, "normalize": normalize}
    train(
        config("Matching", agent, env, QUICK[agent] | settings, steps=3000, eval_every=1500, save_every=0),
        run_dir=tmp_path,
    )
    # With observations near 1,000 this holds only if evaluation uses the saved statistics.
    assert evaluate(tmp_path, best=True).mean_return > 0.85


@pytest.mark.long
def test_only_a_recurrent_ppo_solves_a_memory_task(tmp_path):
    scores = {}
    for memory in 0, 8:
        agent = SMALL | {"memory": memory, "sequence_length": 8, "n_steps": 128, "batch_size": 128}
        run = train(config("Remembering", "ppo", None, agent, steps=8000, save_every=0), run_dir=tmp_path / str(memory))
        scores[memory] = evaluate(run.run_dir, episodes=100).mean_return
    assert scores[0] < 0.3
    assert scores[8] == 1


@pytest.mark.parametrize(("ending", "value"), [("truncated", 10), ("terminated", 1 / (1 - 0.9 * 0.8))])
@pytest.mark.parametrize("name", long_for(QUICK, "sac", "td3", "trpo", "acktr"))
def test_only_truncation_bootstraps(name, ending, value):
    """One state, a reward of 1 and episodes of five steps, straight into `learn`."""
    actions = gym.spaces.Box(-1, 1, (1,)) if name in ("sac", "td3") else gym.spaces.Discrete(1)
    args = QUICK[name] | {"gamma": 0.9, "seed": 0, "lr_decay": "linear"}
    args |= {"gae_lambda": 0} if name in ("ppo", "trpo", "acktr") else {"learning_starts": 0}
    args |= {"temperature": 1e-9} if name == "sac" else {}
    scale = 0.1 if name == "dqn" else 1.0  # Huber's loss finds the mean only of errors below 1
    zeros, ends = np.zeros((20, 1, 1), np.float32), (np.arange(20) % 5 == 4)[:, None]
    action = zeros if actions.shape else np.zeros((20, 1), np.int32)
    batch = Batch(
        zeros, action, np.full((20, 1), scale), zeros, ends & (ending == "terminated"), ends & (ending == "truncated")
    )
    with user_code.load(BUILT_IN[name], "")("agent", args, gym.spaces.Box(0, 1, (1,)), actions) as agent:
        for index in range(300):
            learner_of(agent).set_progress(index / 300, 20 * index)
            if actions.shape:
                batch.action = agent.rng.uniform(-1, 1, action.shape)
            agent.learn(batch)
        assert value_of_the_state(agent) / scale == pytest.approx(value, abs=0.4)


def value_of_the_state(agent):
    if hasattr(agent, "_value"):
        return agent._value([[0]])[0]
    nothing = agent.replay.sample(agent.rng, (1, 8), 0.0)
    nothing.reward[:] = 0  # so that the error is the value
    return agent.update(nothing)["error"].mean()


@pytest.mark.parametrize("name", long_for(QUICK, "sac", "td3", "trpo", "acktr", "dqn"))
def test_weights_stay_finite_with_huge_equal_rewards_and_a_last_minibatch_of_one(name, tmp_path):
    env = {"n_envs": 1, "kwargs": {"actions": "box" if name in ("sac", "td3") else "discrete"}}
    env["wrappers"] = [{"name": "ClipReward", "kwargs": {"min_reward": 1e7}}]
    agent = {"n_steps": 129, "hidden": [4]} | ({} if name == "acktr" else {"batch_size": 64})
    train(config("Matching", name, env, agent), run_dir=tmp_path)
    assert all(np.isfinite(value).all() for value in saved_variables(tmp_path).values())
    assert set(column(tmp_path, "train/skipped_updates").values()) == {0}


@pytest.mark.parametrize(
    ("name", "actions", "message"),
    [
        ("sac", "unbounded", "finite bounds"),
        ("td3", "discrete", "only a Box.*Use dqn"),
        ("dqn", "multi_binary", "only Discrete"),
    ],
)
def test_an_unsupported_action_space_is_refused(name, actions, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(config("Matching", name, {"kwargs": {"actions": actions}}), run_dir=tmp_path)


def test_warm_up_and_policy_actions_are_stored_on_one_scale():
    env = Matching("box")
    with TD3("td3", {"hidden": [4], "action_noise": 0}, env.observation_space, env.action_space) as agent:
        warm_up = learner_of(agent).actor.decide(np.zeros((999, 1)), None, greedy=False)[0]
        assert (warm_up.min(), warm_up.max()) == pytest.approx((-1, 1), abs=0.02)
        assert agent.act(np.zeros((999, 1)), deterministic=False).min() == pytest.approx(2, abs=0.1)
        learner_of(agent).set_progress(0, 100)
        assert agent.act([0.0], deterministic=False) == agent.act([0.0]) == 6


@pytest.mark.parametrize("threads", [0, 1, 2])
def test_the_chance_of_a_random_action_follows_its_schedule(threads):
    env, zeros = Matching(), np.zeros((20_000, 1))
    args = {"learning_starts": 0, "final_exploration": 0.1, "exploration_fraction": 0.5, "seed": 0, "threads": threads}
    with DQN("dqn", args, env.observation_space, env.action_space) as agent:
        for progress, chance in (None, 1), (0.25, 0.55), (0.9, 0.1):
            if progress:
                learner_of(agent).set_progress(progress, 100)
            others = agent.act(zeros, deterministic=False) != agent.act(zeros)
            assert others.mean() == pytest.approx(chance * 2 / 3, abs=0.01)


def test_one_thread_runs_conds_loops_and_python_as_several_do():
    class Unusual(Agent):
        def _build_graph(self):
            observation, xs = self.observation_input(), tf.placeholder(tf.float32, [None, None, 2])
            self.policy = Policy(observation, *[self.action_distribution(observation).mode()] * 2)
            y = tf.reduce_sum(self.lstm(xs, 2)[0])
            loss = tf.cond(y > 0, lambda: y, lambda: -y)
            doubled = tf.py_func(lambda value: 2 * value, [loss], tf.float32)
            self.train = self.function([xs], doubled, [self._optimization_op(loss)[-1]])

    env, losses = Matching(), []
    for threads in 0, 1:
        with Unusual("agent", {"seed": 0, "threads": threads}, env.observation_space, env.action_space) as agent:
            losses.append([agent.train(np.ones((2, 3, 2))) for _ in range(3)])
    assert losses[0] == losses[1] == sorted(set(losses[1]), reverse=True)


def test_stacked_critics_start_apart_and_each_is_its_own_network():
    class Ensemble(OffPolicyAgent):
        def _build_graph(self):
            observation, action = self.observation_input(), self.action_input()
            self.policy = Policy(observation, observation, observation)
            self.f = self.function([observation, action], self.q_values(observation, action, 3))

    env, (observation, action) = Matching("box"), np.random.default_rng(0).standard_normal((2, 5, 1))
    args = {"hidden": [6], "initializer": "orthogonal", "seed": 0}
    with Ensemble("a", args, env.observation_space, env.action_space) as agent:
        kernel, bias, last, last_bias = agent.trainable_variables
        assign_values(
            agent.sess, [(item, np.arange(3).reshape(3, 1, 1) + np.zeros(item.shape)) for item in (bias, last_bias)]
        )
        (kernel, last), found = agent.sess.run([kernel, last]), agent.f(observation, action)
    for index in range(3):
        hidden = np.maximum(np.hstack([observation, action]) @ kernel[index] + index, 0)
        np.testing.assert_allclose(found[index], hidden @ last[index, :, 0] + index, atol=1e-5)
        np.testing.assert_allclose(kernel[index] @ kernel[index].T, 2 * np.eye(2), atol=1e-5)
        assert not np.allclose(kernel[index], kernel[index - 1])


@pytest.mark.parametrize(
    ("args", "observations", "stacked"),
    [
        ({"precision": "bfloat16"}, gym.spaces.Dict(a=gym.spaces.Discrete(3), b=gym.spaces.Box(0, 1, [2])), True),
        ({"weight_norm": True}, gym.spaces.Box(0, 1, [2]), False),
        pytest.param({}, gym.spaces.Box(0, 255, [36, 36], np.uint8), False, marks=pytest.mark.long),
    ],
)
def test_critics_stay_separate_where_a_stack_would_not_do(args, observations, stacked):
    with SAC("sac", {"hidden": [4], **args}, observations, gym.spaces.Box(-1, 1, [1])) as agent:
        scopes = {item.op.name.split("/")[2] for item in agent.trainable_variables if "/critics/" in item.op.name}
    assert scopes == ({"critic"} if stacked else {"critic_0", "critic_1"})


def test_a_subclasss_own_body_is_used_in_the_critics_too():
    class Wider(SAC):
        def body(self, observation, action=None):
            return self.dense(super().body(observation, action), 7, name="extra")

    env = Matching("box")
    with Wider("sac", {"hidden": [4]}, env.observation_space, env.action_space) as agent:
        assert {f"sac/critics/critic_{index}/extra/kernel" for index in (0, 1)} <= values(agent).keys()


@pytest.mark.long
def test_the_impala_network_takes_uint8_images_and_learns_in_every_kernel():
    spaces = gym.spaces.Box(0, 255, [12, 12, 3], np.uint8), gym.spaces.Discrete(2)
    images, ones = np.random.default_rng(0).integers(256, size=(1, 4, 12, 12, 3), dtype=np.uint8), np.ones((1, 4))
    with DQN("dqn", {"network": "impala", "hidden": [], "seed": 0}, *spaces) as agent:
        assert agent.policy.observation.dtype == tf.uint8
        before = values(agent)
        agent.update(Transitions(images, ones, ones, ones, images, ones, ones))
        after = values(agent)
    kernels = [name for name in before if name.startswith("dqn/online/impala/") and name.endswith("kernel")]
    assert len(kernels) >= 15  # three stages of five convolutions (Espeholt et al. 2018)
    assert all((after[name] != before[name]).any() for name in kernels)


def test_the_target_is_copied_at_its_rate_though_the_batch_does_not_divide_it():
    env, copies = Matching(), []
    with DQN("dqn", {"target_every": 10}, env.observation_space, env.action_space) as agent:
        agent._copy_to_target, agent._update = lambda: copies.append(agent.steps_done), Mock()
        for step in range(0, 50, 4):
            learner_of(agent).set_progress(0, step)
            agent.update(None)
    assert copies == [0, 12, 20, 32, 40]


@pytest.mark.long
def test_a_copy_of_a_network_starts_with_its_weights_but_does_not_follow_by_itself():
    env = Matching("box")
    with TD3("td3", {"hidden": [4], "policy_delay": 9}, env.observation_space, env.action_space) as agent:
        before, ones = values(agent), np.ones((1, 5, 1))
        agent.update(Transitions(ones, ones, ones[..., 0], ones[..., 0], ones, ones[..., 0], ones))
        after = values(agent)
    targets = [name for name in before if "target_" in name]
    assert len(targets) == 12
    for name in targets:
        np.testing.assert_array_equal(after[name], before[name.replace("target_", "")])
    assert (after["td3/critics/first/q/bias"] != before["td3/critics/first/q/bias"]).all()


@pytest.mark.parametrize(("metrics", "message"), [(None, "must return each"), ({"error": [0.5]}, "their mean")])
def test_priorities_need_an_error_for_each_transition(metrics, message):
    env, zeros, args = Matching(), np.zeros((4, 1, 1)), {"priority_exponent": 1, "learning_starts": 0}
    flags = np.zeros((4, 1), bool)
    with DQN("dqn", args, env.observation_space, env.action_space) as agent, pytest.raises(InputError, match=message):
        agent.update = lambda _: metrics
        agent.learn(Batch(zeros, flags.astype(int), zeros[..., 0], zeros, flags, flags))


def test_dqns_error_matches_numpy_with_double_q():
    spaces, rng = (gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(3)), np.random.default_rng(0)
    with DQN("dqn", {"hidden": [], "double_q": True, "seed": 0}, *spaces) as agent:
        (kernel,) = (item for item in agent.global_variables if item.op.name == "dqn/target/q/kernel")
        assign_values(agent.sess, [(kernel, rng.normal(size=(2, 3)))])
        weights = values(agent)
        now, then, action = rng.normal(size=(9, 2)), rng.normal(size=(9, 2)), rng.integers(3, size=9)
        found = agent._update(Transitions(now, action, np.ones(9), np.full(9, 0.5), then, np.ones(9), None))
    online, target, rows = weights["dqn/online/q/kernel"], weights["dqn/target/q/kernel"], np.arange(9)
    goal = 1 + 0.5 * (then @ target)[rows, (then @ online).argmax(1)]
    np.testing.assert_allclose(found["error"], abs((now @ online)[rows, action] - goal), atol=1e-5)


def test_conjugate_gradients_solve_a_system():
    matrix, b = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]]), np.array([1.0, 2, 3])
    np.testing.assert_allclose(conjugate_gradients(lambda v: matrix @ v, b, 15), np.linalg.solve(matrix, b))


def test_ppos_losses_match_the_paper():
    env, rng = Matching(), np.random.default_rng(0)
    with PPO("ppo", {"seed": 0, "learning_rate": 0}, env.observation_space, env.action_space) as agent:
        observation, action = rng.normal(size=(50, 1)), rng.integers(3, size=50)
        logp, value = agent._review(observation, action)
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


def test_log_std_sets_the_first_deviation_on_the_scale_of_the_bounds():
    env = Matching("box")  # from 2 to 10
    with PPO("ppo", {"log_std": -2, "seed": 0}, env.observation_space, env.action_space) as agent:
        assert agent.act(np.zeros((9999, 1)), deterministic=False).std() == pytest.approx(4 * np.exp(-2), rel=0.03)


@pytest.mark.parametrize("algorithm", long_for(["ppo", "dqn"], "ppo"))
def test_a_network_with_kerass_batch_norm_is_told_what_to_use(algorithm, tmp_path, monkeypatch):
    def start(network):
        train(
            config(
                agent=algorithm,
                agent_settings={"n_steps": 2, "network": network},
                env_settings={"name": "CartPole-v1"},
                steps=1,
            )
        )

    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"as a Python value.*get_norm"):
        start(lambda agent, x: tf.keras.layers.BatchNormalization()(x, training=agent.training))
    with pytest.raises(InputError, match="moving averages are never updated"):
        start(lambda agent, x: tf.keras.layers.BatchNormalization()(x))
    start(lambda agent, x: tf.keras.layers.BatchNormalization(trainable=False)(x))
    start(lambda agent, x: get_norm("batch")(x, training=agent.training))


def keras_network(agent, x):
    return tf.keras.layers.Dropout(0.5)(tf.keras.layers.Dense(3)(x), training=True)


@pytest.mark.filterwarnings("ignore:repeat runs call by call")
def test_a_run_with_unnamed_keras_layers_loads_whatever_was_built_before(tmp_path):
    settings = config(agent="ppo", agent_settings={"n_steps": 2, "network": f"{__file__}:keras_network"}, steps=4)
    earlier = tf.keras.layers.Dense(1).name
    train(settings, run_dir=tmp_path)
    assert evaluate(tmp_path, episodes=1).mean_length > 0
    assert tf.keras.layers.Dense(1).name != earlier


@pytest.mark.long
def test_the_users_network_replaces_the_body(tmp_path):
    train(config(agent="ppo", agent_settings={"n_steps": 32, "network": f"{AGENTS}:narrow_network"}), run_dir=tmp_path)
    variables = saved_variables(tmp_path)
    assert variables["agent/actor/narrow/dense/kernel"].shape == (2, 5)
    assert variables["agent/critic/narrow/batch_normalization/moving_mean"].any()


@pytest.mark.long
def test_the_example_agent_learns_cartpole(tmp_path):
    train(ROOT / "examples" / "reinforce.yaml", run_dir=tmp_path)
    assert evaluate(tmp_path, best=True).mean_return > 300  # random play gets 22
    assert column(tmp_path, "train/baseline")


@pytest.mark.long
def test_the_example_of_replay_swings_the_pendulum_up(tmp_path):
    assert train(ROOT / "examples" / "ddpg.yaml", run_dir=tmp_path).best_eval_return > -400  # random play gets -1,200


def test_ppo_learns_the_same_from_what_a_shared_cnn_recorded_while_acting_as_from_a_second_pass():
    class Reviewing(PPO):
        pass

    images, rng, found = gym.spaces.Box(0, 255, [36, 36, 2], np.uint8), np.random.default_rng(0), []
    frames, reward, ended = rng.integers(0, 256, (5, 2, 36, 36, 2), np.uint8), rng.random((4, 2)), np.eye(4, 2) > 0
    settings = {"seed": 0, "share_body": True, "hidden": [], "n_epochs": 2, "batch_size": 4}
    for cls, n_recorded in (PPO, 2), (Reviewing, 0):
        with cls("agent", settings, images, gym.spaces.Discrete(3)) as agent:
            action, extras, _ = learner_of(agent).actor.decide(Batch.flat(frames[:-1]), None, greedy=False)
            assert len(extras) == n_recorded
            recorded = {name: item.reshape(4, 2) for name, item in zip(agent.policy.extras, extras, strict=True)}
            batch = Batch(frames[:-1], action.reshape(4, 2), reward, frames[1:], ended, ~ended & ended, recorded)
            found.append(agent.learn(batch))
            assert not batch.extras  # so learning from it again takes the new weights' values
    for name, metric in found[0].items():
        np.testing.assert_allclose(metric, found[1][name], atol=1e-5, err_msg=name)

"""The agents with a memory or with quantiles, PQN and CrossQ: each resumes exactly, and exports."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Discrete

from basic_model import InputError, evaluate, export, load_policy, resume, train
from basic_model.agents.dqn import DQN
from basic_model.rl import Batch, Memory, Network, OffPolicyAgent, Policy
from tests.helpers.marks import long_for
from tests.helpers.outputs import column, saved_variables
from tests.helpers.runs import config, stop_at, task

REPLAY = {"hidden": [4], "n_steps": 4, "batch_size": 3, "buffer_size": 60, "learning_starts": 10, "return_steps": 2}
MEMORY = {**REPLAY, "memory": 3, "sequence_length": 2, "burn_in": 1}
RAINBOW = {"double_q": True, "dueling": True, "noisy": True, "priority_exponent": 0.6, "target_every": 20}
VARIANTS = {
    "dqn with everything": ("dqn", {**MEMORY, **RAINBOW, "quantiles": 3}),
    "dqn with quantiles": ("dqn", {**REPLAY, "quantiles": 3, "target_every": 20}),
    "sac with memory": ("sac", MEMORY),
    "pqn": ("pqn", {"hidden": [4], "n_steps": 4, "batch_size": 5}),
    "crossq": ("crossq", {**REPLAY, "critic_hidden": [4], "renorm_warm_up": 5}),
}


@pytest.mark.parametrize(
    "is_compiled", [pytest.param(False, id="gymnasium"), pytest.param(True, id="compiled", marks=pytest.mark.long)]
)
@pytest.mark.parametrize("variant", long_for(VARIANTS, *VARIANTS.keys() - {"pqn"}))
def test_it_resumes_exactly_and_exports(variant, is_compiled, tmp_path):
    name, agent = VARIANTS[variant]
    has_choices = name in ("dqn", "pqn")
    env = {"name": "CartPole-v1" if has_choices else "Pendulum-v1", "kwargs": {"max_episode_steps": 7}}
    if is_compiled:
        env = {"name": "tests.helpers.graph_envs:Drift", "kwargs": {"choices": has_choices}}
    settings = config("", name, {**env, "normalize": True}, agent, steps=96, log_every=48, save_every=0, threads=1)
    whole = train(settings, run_dir=tmp_path / "whole").run_dir
    cut = train(settings, run_dir=tmp_path / "cut", hook=stop_at(48)).run_dir
    resume(cut)
    np.testing.assert_equal(saved_variables(cut), saved_variables(whole))
    assert set(column(whole, "train/skipped_updates").values()) == {0}

    exported = tf.saved_model.load(str(export(cut, tmp_path / "export"))).signatures["serving_default"]
    with load_policy(cut) as policy:
        policy.observation_space.seed(0)
        state = {} if policy.policy.state is None else {"state": tf.zeros([1, policy.policy.state.shape[1]])}
        for _ in range(3):
            observation = policy.observation_space.sample()
            outputs = exported(observation=tf.constant(observation[None]), **state)
            state = {"state": outputs["next_state"]} if state else {}
            np.testing.assert_allclose(outputs["action"][0], policy.act(observation), atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("memory", [8, 0])
def test_dqn_needs_its_memory_to_name_a_sign_that_is_gone(memory, tmp_path):
    agent = {"hidden": [8], "learning_rate": 0.01, "n_steps": 16, "batch_size": 16, "target_every": 50}
    agent |= {"memory": memory, "sequence_length": 4, "burn_in": 1} if memory else {}
    train(config("Remembering", "dqn", {}, agent, steps=2400, save_every=0, threads=1), run_dir=tmp_path)
    assert (evaluate(tmp_path, episodes=40).mean_return == 1) == bool(memory)


@pytest.mark.long
@pytest.mark.parametrize(("name", "agent"), [VARIANTS["dqn with everything"], VARIANTS["pqn"]])
def test_it_keeps_to_an_action_mask(name, agent, tmp_path):
    # The environment raises on an illegal action.
    train(task("Strict", name, agent, env={"action_mask": True}, steps=96), run_dir=tmp_path)
    assert evaluate(tmp_path).mean_length == 3


@pytest.mark.long
@pytest.mark.parametrize("variant", ["sac with memory", "crossq"])
def test_it_takes_nests(variant, tmp_path):
    train(task("Nested", *VARIANTS[variant], kwargs={"actions": "amounts"}, steps=64), run_dir=tmp_path)
    assert set(column(tmp_path, "train/skipped_updates").values()) == {0}


def test_the_actor_and_the_critic_have_rates_of_their_own(tmp_path):
    agent = {**REPLAY, "actor_lr": 1e-5, "critic_lr": 1e-2}
    rows = []
    train(config("", "sac", {"name": "Pendulum-v1"}, agent, steps=16), run_dir=tmp_path, hook=rows.append)
    rates = [rows[-1][f"train/{name}_lr"] for name in ("actor", "critic", "temperature")]
    assert rates == pytest.approx([1e-5, 1e-2, 3e-4])


@pytest.mark.parametrize(
    ("name", "agent", "message"),
    [
        ("ppo", {"actor_lr": 1e-5}, "no optimizer named 'actor', so its rate is agent.learning_rate"),
        ("sac", {"alpha_lr": 1e-5}, "add `alpha_lr: .*` to the agent's Settings"),
        ("sac", {"actr_lr": 1e-5}, "Did you mean.*actor_lr"),
        ("dqn", {"burn_in": 3}, "agent.memory is 0"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(name, agent, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(config("Matching", name, {}, agent), run_dir=tmp_path)


def test_a_memory_gives_a_replayed_sequence_the_values_that_it_gave_step_by_step():
    """The rewards are 0 and so is gamma, so the TD errors are the Q-values of the actions that were taken."""
    args = {"hidden": [4], "memory": 3, "sequence_length": 3, "burn_in": 2, "gamma": 0, "seed": 0}
    rng = np.random.default_rng(0)
    observation, action = rng.normal(size=(13, 1, 2)).astype(np.float32), rng.integers(3, size=(12, 1), dtype=np.int32)
    ended = np.arange(12)[:, None] % 5 == 4
    with DQN("dqn", args, Box(-9, 9, [2]), Discrete(3)) as agent:
        policy, state, states, q = agent.policy, np.zeros((1, 9)), [], []
        for time in range(12):
            states.append(state)
            fed = {policy.observation: observation[time], policy.state: state, policy.action: action[time]}
            values, state = agent.sess.run([policy.scores, policy.next_state], fed)
            q.append(values[0, action[time, 0]])
            state = state * ~ended[time]
        steps = observation[:-1], action, np.zeros((12, 1)), observation[1:], ended, np.zeros_like(ended)
        agent.replay.add(Batch(*steps, state=np.array(states)))
        sample = agent.replay.sample_sequences(rng, (1, 40), 0.0, 3, 2)
        errors = agent.update(sample)["error"]
    counts = sample.weight > 0
    times = (sample.observation[counts][:, None] == observation[:-1, 0]).all(-1).argmax(1)
    assert set(times) == set(range(2, 12))
    np.testing.assert_allclose(errors[counts], np.abs(q)[times], atol=1e-5)


@pytest.mark.parametrize(
    ("names", "message"), [(["one", "one"], "would share one stored state"), (["one"], "'a/state'.*as `state`")]
)
def test_a_memory_that_would_get_the_wrong_state_is_refused(names, message):
    class Forgetful(OffPolicyAgent):
        def _build_graph(self):
            memory, observation = Memory(self, 2, ["one"]), self.observation_input()
            outputs = [Network(f"net{index}", memory)(observation, name) for index, name in enumerate(names)]
            action = tf.argmax(outputs[0][:, :2], 1, output_type=tf.int32)
            self.policy = Policy(observation, action, action)

    with pytest.raises(InputError, match=message):
        Forgetful("a", {}, Box(-1, 1, [2]), Discrete(2))

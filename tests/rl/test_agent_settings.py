"""Settings say which of them have no effect, what is amiss with them, and what they cost."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from basic_model import InputError, train
from basic_model.agents import AGENTS as BUILT_IN
from basic_model.agents.dqn import DQN, DQNSettings
from basic_model.agents.ppo import PPO
from basic_model.configuration import user_code
from basic_model.rl import RunFacts
from basic_model.rl.learner import Learner
from basic_model.spaces import actions_of, observations_of
from basic_model.storage import migrations
from tests.helpers.runs import config

VECTOR = Box(-1, 1, (2,))


def facts(steps=1000, observations=VECTOR, actions=VECTOR):
    return RunFacts(steps, None, 2, observations_of(observations), actions_of(actions))


def settings_of(name, **values):
    return user_code.load(BUILT_IN[name], name).Settings(**values)


@pytest.mark.parametrize(
    ("name", "values", "idle", "switch"),
    [
        ("ppo", {"n_epochs": 1}, "target_kl", "agent.n_epochs"),
        ("ppo", {"n_steps": 8}, "batch_size", None),
        ("dqn", {"noisy": True}, "final_exploration", "agent.noisy"),
        ("td3", {"target_noise": 0}, "target_noise_clip", None),
        ("bc", {"n_steps": 8}, "batch_size", None),
        ("trpo", {"optimizer": "sgd"}, "beta1", "agent.optimizer"),
        ("acktr", {"network": "nature"}, "network", "env.name"),
    ],
)
def test_a_setting_is_idle_only_where_another_has_switched_it_off(name, values, idle, switch):
    run = replace(facts(), settings_read={"network"})
    before, after = ({item.name: item for item in settings_of(name, **v).idle_settings(run)} for v in ({}, values))
    assert idle not in before
    assert after[idle].switched_off_by[:1] == ((switch,) if switch else ())


@pytest.mark.parametrize(
    ("name", "values", "updates"),
    [
        ("ppo", {"n_steps": 100, "batch_size": 64, "n_epochs": 3}, 5 * 3 * 4),
        ("dqn", {"n_steps": 1, "learning_starts": 200, "updates_per_step": 0.5}, 400),
    ],
)
def test_a_warm_up_that_outlasts_the_runs_updates_is_refused(name, values, updates):
    args = {**values, "hidden": [], "warmup_step": updates + 1}
    with user_code.load(BUILT_IN[name], name)("a", args, VECTOR, Discrete(2)) as agent:
        (advice,) = Learner(agent).advice(facts())
        assert not Learner(agent).advice(facts(steps=1200))
    assert advice.is_refusal
    assert f"only about {updates}." in advice.message


def test_the_replay_buffers_need_counts_a_stacked_frame_once():
    run = facts(10**7, Box(0, 255, (4, 84, 84), np.uint8), Discrete(2))
    (need,) = (need for need in settings_of("dqn", buffer_size=10**6).memory_needs(run) if need.fills_gradually)
    assert (need.size, need.keys) == (10**6 * 84 * 84, ("agent.buffer_size",))


def test_what_an_agent_reads_as_it_is_built_is_not_idle_and_its_python_may_read_anything():
    class Reading(DQN):
        def _build_graph(self):
            super()._build_graph()
            self.mixing = self.settings.momentum

    with Reading("a", {"hidden": []}, VECTOR, Discrete(2)) as agent:
        idle = {item.name: item for item in Learner(agent).idle_settings(facts())}
        assert "momentum" not in idle
        assert idle["rms_decay"].switched_off_by
        agent.update = lambda transitions: None
        assert not any(item.switched_off_by for item in Learner(agent).idle_settings(facts()))


def test_a_redeclared_setting_is_a_new_default_unless_it_is_among_the_own_settings():
    class Remembering(DQN):
        @dataclass(kw_only=True)
        class Settings(DQNSettings):
            memory: int = 3

    with Remembering("a", {"hidden": []}, VECTOR, Discrete(2)) as agent:
        assert agent.policy.state is not None
    with pytest.raises(InputError, match="memory must be at most"):
        Remembering("a", {"memory": 10**6}, VECTOR, Discrete(2))
    with Remembering("a", {"hidden": [], "memory": 10**6, "own_settings": ["memory"]}, VECTOR, Discrete(2)) as agent:
        assert agent.policy.state is None
        assert agent.settings.memory == 10**6


def test_an_earlier_config_keeps_the_new_defaults_of_the_settings_that_its_release_had():
    class Stopping(PPO):
        @dataclass(kw_only=True)
        class Settings(PPO.Settings):
            memory: int = 3
            critic_hidden: tuple[int, ...] = (8,)
            target_kl: float = 0.1

        def is_over(self, kl):
            return kl > self.settings.target_kl

    assert migrations.with_own_settings({}, Stopping) == {"own_settings": ["target_kl"]}
    assert migrations.with_own_settings({"own_settings": []}, Stopping) == {"own_settings": []}


def test_sequences_must_divide_a_rollout():
    with pytest.raises(InputError, match=r"multiple of agent\.sequence_length"):
        PPO("a", {"memory": 2, "n_steps": 20}, VECTOR, VECTOR)


def test_where_no_critic_has_a_body_the_setting_is_told_to_be_idle(tmp_path):
    with pytest.warns(UserWarning, match="agent.critic_hidden has no effect"):
        train(config(agent="dqn", agent_settings={"critic_hidden": [4]}, steps=8), run_dir=tmp_path)

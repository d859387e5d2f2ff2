"""`target_kl` and `critic_hidden`, and subclasses that had settings of those names before we did."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from basic_model import train
from basic_model.agents import AGENTS
from basic_model.agents.dqn import DQN, DQNSettings
from basic_model.agents.ppo import PPO, PPOSettings
from basic_model.agents.sac import SAC
from basic_model.configuration import user_code
from basic_model.rl import ActorCritic, Policy, ReplayBuffer
from tests.helpers.marks import long_for
from tests.helpers.outputs import column, saved_variables
from tests.helpers.runs import config

BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.long
def test_epochs_stop_only_past_the_target(tmp_path):
    settings = config(agent="ppo", agent_settings={"n_steps": 16, "batch_size": 12, "n_epochs": 4}, steps=64)
    runs = {
        target: train(settings, {"agent.target_kl": target}, run_dir=tmp_path / str(target)).run_dir
        for target in (None, 10, 1e-12)
    }
    assert [column(runs[target], "train/epochs") for target in runs] == [{}, {64: 4}, {64: 1}]
    np.testing.assert_equal(saved_variables(runs[10]), saved_variables(runs[None]))


@pytest.mark.parametrize("name", long_for(["ppo", "trpo", "acktr", "sac", "td3"], "acktr", "td3"))
def test_the_critic_has_its_own_widths(name):
    with user_code.load(AGENTS[name], name)("a", {"hidden": [5], "critic_hidden": [7, 9]}, BOX, BOX) as agent:
        shapes = {
            item.name: item.shape[-1] for item in agent.trainable_variables if item.shape.rank and item.shape[-1] > 4
        }
    assert {width for key, width in shapes.items() if "critic" in key} == {7, 9}
    assert {width for key, width in shapes.items() if "critic" not in key} == {5}


def test_where_no_critic_has_a_body_the_setting_is_told_to_be_idle(tmp_path):
    with pytest.warns(UserWarning, match="agent.critic_hidden has no effect"):
        train(config(agent="dqn", agent_settings={"critic_hidden": [4]}, steps=8), run_dir=tmp_path)


def test_a_setting_that_a_subclass_declares_and_reads_stays_its_own():
    class Relabelling(DQN):
        @dataclass(kw_only=True)
        class Settings(DQNSettings):
            hindsight: str = "future"

        def strategy(self):
            return self.settings.hindsight

    class Wide(PPO):
        @dataclass(kw_only=True)
        class Settings(PPOSettings):
            critic_hidden: tuple[int, ...] = (7,)

    with Relabelling("a", {}, BOX, spaces.Discrete(2)) as agent:
        assert type(agent.replay) is ReplayBuffer
    with Wide("a", {}, BOX, BOX) as agent:
        assert any(item.shape == [7] for item in agent.trainable_variables)


def test_subclasses_that_build_their_own_graph_still_learn(tmp_path):
    class OwnPPO(PPO):
        _reward_scale = 5.0

        def _build_graph(self):
            self._length, observation, action = 1, self.observation_input(), self.action_input()
            distribution, value, _ = ActorCritic(self)(observation)
            self.policy = Policy(observation, distribution.sample(), distribution.mode())
            self._value = self.function([observation], self._reward_scale * value)
            self._review = self.function([observation, action], [distribution.logp(action)[:, 0], value])
            self._update = SimpleNamespace(repeat=lambda *inputs: {"inputs": len(inputs)})

    class OwnSAC(SAC):
        def _build_graph(self):
            self._size, observation = self.require_bounded_box(), self.observation_input()
            self.policy = Policy(observation, *self._actor_outputs(observation)[::2])

    train(config(agent_settings={"n_steps": 4}, steps=8), {"agent.algorithm": OwnPPO}, run_dir=tmp_path)
    assert column(tmp_path, "train/inputs") == {8: 6}
    with OwnSAC("a", {}, BOX, BOX) as agent:
        assert agent.act([0, 0]) in BOX

"""Small games whose every transition is known, and agents whose play is."""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from basic_model.rl import Agent, Policy
from tests.helpers.runs import config

HERE = "tests.helpers.games"


def game(name, agent="Quick", agent_settings=None, *, env=None, **train):
    run = config("", agent, {"name": f"{HERE}:{name}", **(env or {})}, agent_settings, threads=1, **train)
    if agent in globals():
        run["agent"]["algorithm"] = f"{HERE}:{agent}"
    return run


class Relay(AECEnv):
    """The seats move in the `order`. Naming the cue earns 1. Each move also pays the other seat `tip` × 10^turn.

    A seat sees [its number, the turn, the cue], in an array that all seats share. The move after the cue is illegal.
    """

    metadata, possible_agents = {}, ["a", "b"]

    def __init__(self, order="aaba", tip=10.0, is_endless=False, strikes_off=False):
        self.order, self.tip, self.is_endless, self.strikes_off = order, tip, is_endless, strikes_off
        self.seen = np.zeros(3, np.float32)

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.turn = np.random.default_rng(seed), ["a", "b"], 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.begin_turn()

    def begin_turn(self):
        self.cue = int(self.rng.integers(3))
        self.agent_selection = self.order[self.turn % len(self.order)]
        mask = np.arange(3) != (self.cue + 1) % 3
        self.infos = {agent: {"action_mask": mask, "pair": [self.turn, 1]} for agent in self.agents}

    def observe(self, agent):
        self.seen[:] = self.possible_agents.index(agent), self.turn, self.cue
        return self.seen

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        assert action != (self.cue + 1) % 3, "That move is illegal."
        self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, self.tip * 10 ** (self.turn % len(self.order)))
        self.rewards[mover] = float(action == self.cue)
        self._accumulate_rewards()
        self.turn += 1
        self.begin_turn()
        if self.turn == len(self.order) and not self.is_endless:
            self.terminations = dict.fromkeys(self.agents, True)
            self.agents = [] if self.strikes_off else self.agents


class WithAnEmptySeat(Relay):
    possible_agents = ["a", "b", "c"]


class Guess(ParallelEnv):
    """Over three steps, `seeker` earns what `hider` has chosen, and `hider` loses it. Both see the time.

    With `is_unequal`, the hider sees it twice.
    """

    metadata, possible_agents, render_mode = {}, ["seeker", "hider"], None

    def __init__(self, is_unequal=False, is_continuous=False):
        self.sizes, self.is_continuous = {"seeker": 1, "hider": 1 + is_unequal}, is_continuous

    def observation_space(self, agent):
        return spaces.Box(0, 3, (self.sizes[agent],))

    def action_space(self, agent):
        return spaces.Box(0, 2, ()) if self.is_continuous else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.observations(), {agent: {} for agent in self.agents}

    def observations(self):
        return {agent: np.full(size, self.time, np.float32) for agent, size in self.sizes.items()}

    def step(self, actions):
        assert all(self.action_space(agent).contains(np.asarray(action)) for agent, action in actions.items())
        self.time += 1
        ended = dict.fromkeys(self.agents, self.time == 3)
        self.agents = self.agents if self.time < 3 else []
        rewards = {"seeker": float(actions["hider"]), "hider": -float(actions["hider"])}
        return self.observations(), rewards, ended, dict.fromkeys(ended, False), {agent: {} for agent in ended}


class Steady(Agent):
    """It always plays the number of rollouts that it has learned from, up to 2."""

    @dataclass
    class Settings:
        n_steps: int = 6

    def _build_graph(self):
        observation = self.observation_input()
        count = tf.get_variable("count", (), initializer=tf.zeros_initializer())
        action = tf.fill(tf.shape(observation)[:1], tf.cast(tf.minimum(count, 2), tf.int32))
        self.policy = Policy(observation, action, action)
        self.count_one = self.function([], [], [count.assign_add(1.0)])

    def learn(self, batch):
        self.count_one()


class Climber(Steady):
    """It is recurrent, and plays 0, 1 and 2 in each episode."""

    def _build_graph(self):
        observation, state = self.observation_input(), tf.placeholder(tf.float32, [None, 1])
        action = tf.cast(state[:, 0], tf.int32) % 3
        self.policy = Policy(observation, action, action, {}, state, state + 1)
        self.count_one = lambda: None


class Cheat(Agent):
    """Its own `act` names the cue of `Relay`."""

    Settings = Steady.Settings

    def _build_graph(self):
        observation = self.observation_input()
        distribution = self.action_distribution(self.body(observation))
        self.policy = Policy(observation, distribution.sample(), distribution.mode())

    def act(self, observation):
        return observation[..., 2].astype(int)

    def learn(self, batch):
        pass

"""An environment and an agent for measuring rollout workers."""

import time
from typing import Any

import gymnasium as gym

from basic_model.rl import Agent, Batch, Policy


class Waiting(gym.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return self.env.step(action)


class Idle(Agent):
    """It learns nothing, so that a round is all the time there is."""

    def _build_graph(self) -> None:
        observation = self.observation_input()
        distribution = self.action_distribution(self.body(observation))
        self.policy = Policy(observation, distribution.sample(), distribution.mode())

    def learn(self, batch: Batch) -> None:
        pass

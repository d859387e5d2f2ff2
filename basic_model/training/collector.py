"""Collectors: where the training loop gets its experience."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from basic_model.envs.environments import Environments, Episode
from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch
from basic_model.support.stateful import Stateful


class Collector(Stateful, ABC):
    n_envs: int

    @abstractmethod
    def start(self) -> None:
        """Begin a new run."""

    @abstractmethod
    def resume(self, step: int) -> None:
        """Go on from the state that was just restored."""

    @abstractmethod
    def collect(self, n_steps: int, should_stop: Callable[[], bool]) -> tuple[Batch, list[Episode]] | None:
        """The next `n_steps` of every environment, and the episodes that ended in them.

        None if it stopped early. The steps taken so far are then part of its state, or are taken again.
        """

    def log(self) -> None:
        """Write its own statistics, as a row of the logs is due."""


@Stateful.infer_class_state
class LocalCollector(Collector):
    """Steps the environments in this process."""

    environments: Environments
    policy_state: np.ndarray | None
    steps_taken: list[list[Any]]
    first_starts: list[bool]  # whether each environment began an episode with the first of those

    def __init__(self, environments: Environments, actor: Actor, seed: int) -> None:
        self.environments, self.n_envs = environments, len(environments.members)
        self.policy_state = actor.initial_state(len(environments.members))
        self.steps_taken, self.first_starts = [], []
        self._actor, self._seed = actor, seed

    def start(self, restart_at: int | None = None) -> None:
        """In place of failed ones, environments start on seeds of that step."""
        self.environments.start(self._seed, restart_at)
        if self._actor.normalizer:
            self._actor.normalizer.update(self.environments.observations())

    def resume(self, step: int) -> None:
        if not self.environments.replay(self._seed, step):
            self.policy_state = self._actor.initial_state(len(self.environments.members))
            self.steps_taken = []

    def collect(self, n_steps: int, should_stop: Callable[[], bool]) -> tuple[Batch, list[Episode]] | None:
        actor, environments = self._actor, self.environments
        observation = actor.perceive(environments.observations())
        if not self.steps_taken:
            self.first_starts = [not member.length for member in environments.members]
        while len(self.steps_taken) < n_steps:
            if should_stop():
                return None
            state = self.policy_state
            action, extras, self.policy_state = actor.decide(observation, state, greedy=False)
            reached, current, outcomes = environments.step(actor.actions.to_env(action))
            if actor.normalizer:
                actor.normalizer.update(current)
            next_observation = actor.perceive(reached)
            self.steps_taken.append([observation, action, next_observation, outcomes, state, *extras])
            observation = next_observation if current is reached else actor.perceive(current)
            if self.policy_state is not None and current is not reached:
                self.policy_state = self.policy_state.copy()  # TensorFlow may share the array with an input
                self.policy_state[np.reshape(outcomes, (-1, 3))[:, 1:].any(1)] = 0
        episodes, environments.finished = environments.finished, []
        return self._take_batch(), episodes

    def _take_batch(self) -> Batch:
        columns, self.steps_taken = zip(*self.steps_taken, strict=True), []
        observation, action, next_observation, outcomes, state, *extras = map(np.array, columns)
        flags, starts = outcomes.astype(bool), np.empty((len(outcomes), self.n_envs), bool)
        terminated, truncated = flags[:, 1::3].copy(), flags[:, 2::3].copy()
        starts[0], starts[1:] = self.first_starts, (terminated | truncated)[:-1]
        return Batch(
            observation,
            action,
            outcomes[:, ::3].copy(),
            next_observation,
            terminated,
            truncated,
            dict(zip(self._actor.policy.extras, extras, strict=True)),
            None if self.policy_state is None else state,
            starts,
        )

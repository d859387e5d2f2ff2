"""Collecting from environments that this process has opened."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from basic_model.envs.calls import Call
from basic_model.envs.environments import Environments
from basic_model.envs.games.match import Match
from basic_model.envs.wrapper_state import WrapperState
from basic_model.rl.actor import Actor
from basic_model.support.seeds import Stream, derived_seed, environment_seeds
from basic_model.training.collect.collector import Collector
from basic_model.training.config import RunConfig


class LostEpisodesWarning(UserWarning):
    """A resumed run couldn't put its environments back, so they have started new episodes."""


class LocalCollector(Collector, ABC):
    """Seeds, restarts and calls its environments. A subclass steps them, from Python or in a compiled loop.

    `first_index` is the number of its first environment among those of all workers.
    """

    def __init__(self, environments: Environments, actor: Actor, config: RunConfig, first_index: int = 0) -> None:
        self.n_envs = environments.count
        self._environments = environments
        self._actor = actor
        self._seed = config.train.seed
        self._first_index = first_index

    def start(self) -> None:
        self._reset(self._seed)
        self._update_normalizer()

    def resume(self, step: int) -> None:
        if reason := self._why_episodes_are_lost():
            warnings.warn(
                f"The environments can't be put back where they were: {reason}. All start new episodes on fresh seeds, "
                "so this run will differ from an uninterrupted one.",
                LostEpisodesWarning,
                stacklevel=1,
            )
            self.start_afresh(step)

    def restart_episodes(self) -> None:
        self._reset(self._seed)

    def start_afresh(self, key: int) -> None:
        """Give up the episodes under way, and begin others on seeds that depend on `key`."""
        self._reset(derived_seed(self._seed, Stream.RESTARTS, key))

    def call_envs(self, call: Call, only_first: bool = False) -> list[Any]:
        return self._environments.call(call, only_first)

    def count_changes(self) -> int:
        return self._environments.changing_calls

    def wrapper_state(self) -> WrapperState:
        return self._environments.wrapper_state()

    def set_wrapper_state(self, state: WrapperState) -> None:
        self._environments.set_wrapper_state(state, frozen=False)

    def set_opponents(self, member: Mapping[str, Any] | None) -> None:
        if isinstance(self._environments, Match):
            self._environments.opponents.take_weights(member)

    def pending_observations(self) -> np.ndarray:
        """The observations that the policy will act on next, but for those of copies that sit out that step."""
        observation = self._environments.observation
        idle = self._environments.idle
        return observation if idle is None else observation[~idle]

    @abstractmethod
    def _forget_episodes(self) -> None:
        """Clear what it keeps of the episodes under way, as the environments have been reset."""

    def _why_episodes_are_lost(self) -> str | None:
        return self._environments.lost

    def _reset(self, seed: int) -> None:
        environments = self._environments
        seeds = environment_seeds(seed, self.n_envs, self._first_index)
        # Looking for action masks has made the run's first reset already.
        if seeds != environments.early_reset_seeds:
            environments.reset(seeds)
        environments.early_reset_seeds = None
        self._forget_episodes()

    def _update_normalizer(self) -> None:
        if self._actor.normalizer:
            self._actor.normalizer.update(self.pending_observations())

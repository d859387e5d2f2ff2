"""Keeping an agent's time when a loop of the user's own, and no run, calls `learn`."""

import warnings
from typing import Any, Protocol

from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch
from basic_model.rl.clock import Clock
from basic_model.rl.learner import Metrics


class _Timed(Protocol):
    progress: float
    steps_done: int

    def learn(self, batch: Batch) -> Metrics | None: ...


class HandDriver:
    """A rollout is added to `steps_done` only at the next call, and only if the caller hasn't set that meanwhile."""

    def __init__(self, agent: _Timed, clock: Clock, actor: Actor) -> None:
        self.is_needed = True
        self._agent, self._clock, self._actor = agent, clock, actor
        self.start_at(agent.progress, agent.steps_done)

    def start_at(self, progress: float, steps_done: int) -> None:
        self._agent.progress, self._agent.steps_done = self._seen = progress, steps_done
        self._first_progress, self._uncounted = progress, 0

    def keep_time(self) -> None:
        """Pass on to the graph what the caller has set."""
        agent = self._agent
        if self.is_needed and (agent.progress, agent.steps_done) != self._seen:
            if agent.steps_done != self._seen[1]:
                self._uncounted = 0
            self._seen = agent.progress, agent.steps_done
            self._clock.set(agent.progress, agent.steps_done + self._uncounted)

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """The class's `learn`, whose arguments are the subclass's own affair. It may count the steps itself."""
        agent = self._agent
        if not self.is_needed:
            return type(agent).learn(agent, *args, **kwargs)
        self.keep_time()
        self._say_what_is_missing()
        agent.steps_done = before = agent.steps_done + self._uncounted
        metrics = type(agent).learn(agent, *args, **kwargs)
        size = next((item.size for item in [*args, *kwargs.values()] if isinstance(item, Batch)), 0)
        self._seen, self._uncounted = (agent.progress, agent.steps_done), size if agent.steps_done == before else 0
        self._clock.set(agent.progress, agent.steps_done + self._uncounted)
        return metrics

    def _say_what_is_missing(self) -> None:
        if self._uncounted and self._clock.is_progress_read and self._agent.progress == self._first_progress != 1:
            warnings.warn(
                "learn is called outside a run, so the schedules of the learning rate and of exploration stand "
                "still. Before each call, set agent.progress to the share of your training that is done, from 0 to 1.",
                stacklevel=3,
            )
        if self._actor.normalizer:
            warnings.warn(
                "Only a run gathers the statistics of normalize_observations, so `act` scales observations in another "
                "way than the rollouts that learn is given. Leave that option out, and normalise them yourself.",
                stacklevel=3,
            )

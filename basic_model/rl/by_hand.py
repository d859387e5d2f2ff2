"""Doing a run's part, of keeping time and normalising, when a loop of the user's own calls `learn`."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch
from basic_model.rl.clock import Clock
from basic_model.rl.learner import Metrics
from basic_model.rl.scaling import Scaling
from basic_model.support.errors import InputError


class _Timed(Protocol):
    progress: float
    steps_done: int

    def learn(self, batch: Batch) -> Metrics | None: ...


class HandDriver:
    """A rollout is added to `steps_done` only at the next call, and only if the caller hasn't set that meanwhile."""

    def __init__(self, agent: _Timed, clock: Clock, actor: Actor) -> None:
        self.is_needed = True
        self._has_explored = False
        self._agent, self._clock, self._actor = agent, clock, actor
        self.start_at(agent.progress, agent.steps_done)

    def start_at(self, progress: float, steps_done: int) -> None:
        # A float of its own, so that `is` tells whether the caller has set the progress, even to the same value.
        self._unset_progress = float(str(progress))
        self._agent.progress, self._agent.steps_done = self._seen = self._unset_progress, steps_done
        self._uncounted = 0

    def note_exploring(self) -> None:
        self._has_explored = True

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
        self._require_progress()
        batch = next((item for item in [*args, *kwargs.values()] if isinstance(item, Batch)), None)
        if batch:
            self._check_actions(batch)
        args = tuple(map(self._normalized, args))
        kwargs = {name: self._normalized(value) for name, value in kwargs.items()}
        agent.steps_done = before = agent.steps_done + self._uncounted
        metrics = type(agent).learn(agent, *args, **kwargs)
        size = batch.size if batch else 0
        self._seen, self._uncounted = (agent.progress, agent.steps_done), size if agent.steps_done == before else 0
        self._clock.set(agent.progress, agent.steps_done + self._uncounted)
        return metrics

    def _require_progress(self) -> None:
        """The first rollout is right without it, and the caller may set it after each."""
        is_unset = self._agent.progress is self._unset_progress and self._agent.progress != 1
        if self._uncounted and is_unset and self._clock.is_progress_needed(self._has_explored):
            raise InputError(
                "This agent has a schedule, as of its learning rate or its exploration, and outside a run it can't "
                "know how long you will train. Before each call of learn, set agent.progress to the share of your "
                "training that is done, from 0 to 1."
            )

    def _check_actions(self, batch: Batch) -> None:
        actions = self._actor.actions
        if not actions.counts or np.size(batch.action) != batch.size * actions.size:
            return
        outside = actions.outside(np.reshape(batch.action, (-1, *actions.shape)))
        if outside.size:
            raise InputError(
                f"The rollout has the action {outside.flat[0]}, which isn't one of the policy's for "
                f"{actions.space!s:.200}. In a Batch, discrete actions count from 0, whatever the space starts at."
            )

    def _normalized(self, argument: Any) -> Any:
        """A rollout of the observations that `act` is given, as the policy sees them. Anything else stays."""
        normalizer = self._actor.normalizer
        if not normalizer or not isinstance(argument, Batch) or argument.scaling:
            return argument
        normalizer.update(argument.flat(argument.observation))
        before, after = normalizer(argument.observation), normalizer(argument.next_observation)
        originals = {
            "observation": (before.copy(), argument.observation),
            "next_observation": (after.copy(), argument.next_observation),
        }
        scaling = Scaling(normalizer.moments(), None, originals)
        return replace(argument, observation=before, next_observation=after, scaling=scaling)

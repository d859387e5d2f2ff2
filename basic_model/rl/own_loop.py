"""`OwnLoop`: does around `learn` what a run would do, when a training loop of the user's own calls it."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch, normalized
from basic_model.rl.clock import Clock
from basic_model.support.errors import InputError


class _Timed(Protocol):
    progress: float
    steps_done: int


class OwnLoop:
    """Counts an agent's steps, passes its time on to the graph, and normalises its rollouts.

    A rollout is added to `steps_done` only at the next call, and only if the caller hasn't set that meanwhile.
    """

    def __init__(self, agent: _Timed, clock: Clock, actor: Actor) -> None:
        # It is off while a run does all this, and within a call of `learn`, which may call its parent's.
        self.is_on = True
        self.has_explored = False
        self._agent = agent
        self._clock = clock
        self._actor = actor
        self.start_at(agent.progress, agent.steps_done)

    def start_at(self, progress: float, steps_done: int) -> None:
        # A float object of its own, so that `is` tells whether the caller has set the progress, even to this value.
        self._unset_progress = float(str(progress))
        self._agent.progress = self._unset_progress
        self._agent.steps_done = steps_done
        self._seen_time = progress, steps_done
        self._uncounted_steps = 0

    def keep_time(self) -> None:
        """Pass on to the graph any `progress` or `steps_done` that the caller has set."""
        agent = self._agent
        if not self.is_on or (agent.progress, agent.steps_done) == self._seen_time:
            return
        if agent.steps_done != self._seen_time[1]:
            self._uncounted_steps = 0
        self._set_clock()

    def learn(self, learn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call an agent's `learn`. A subclass may have given it further arguments, and may count the steps itself."""
        agent = self._agent
        self.keep_time()
        self._require_progress()
        rollouts = [item for item in [*args, *kwargs.values()] if isinstance(item, Batch)]
        for rollout in rollouts:
            self._check_actions(rollout)
        args = tuple(map(self._normalized, args))
        kwargs = {name: self._normalized(value) for name, value in kwargs.items()}

        agent.steps_done += self._uncounted_steps
        steps_before = agent.steps_done
        self._uncounted_steps = 0
        self.is_on = False
        try:
            metrics = learn(*args, **kwargs)
        finally:
            self.is_on = True
        if rollouts and agent.steps_done == steps_before:
            self._uncounted_steps = rollouts[0].size
        self._set_clock()
        return metrics

    def _set_clock(self) -> None:
        progress, steps_done = self._seen_time = self._agent.progress, self._agent.steps_done
        self._clock.set(progress, steps_done + self._uncounted_steps)

    def _require_progress(self) -> None:
        """Refuse to learn from a second rollout if a schedule follows `progress`, and the caller has never set it."""
        is_unset = self._agent.progress is self._unset_progress and self._agent.progress != 1
        if self._uncounted_steps and is_unset and self._clock.is_progress_needed(self.has_explored):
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
        """A rollout of the environment's own observations as the policy sees them. Any other argument stays."""
        normalizer = self._actor.normalizer
        if not normalizer or not isinstance(argument, Batch) or argument.scaling:
            return argument
        raw = {"observation": argument.observation, "next_observation": argument.next_observation}
        normalizer.update(argument.flat(argument.observation))
        scaled: dict[str, Any] = {name: normalizer(observations) for name, observations in raw.items()}
        return normalized(replace(argument, **scaled), raw, normalizer.moments(), None)


def also_in_own_loops(learn: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a class's `learn`, so that it goes through its agent's `OwnLoop` unless a run calls it."""
    if hasattr(learn, "is_in_own_loops"):
        return learn

    @functools.wraps(learn)
    def timed(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        own_loop = agent._own_loop  # noqa: SLF001
        if own_loop.is_on:
            return own_loop.learn(functools.partial(learn, agent), *args, **kwargs)
        return learn(agent, *args, **kwargs)

    vars(timed)["is_in_own_loops"] = True
    return timed

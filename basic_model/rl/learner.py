"""`Learner`: all that a run, an evaluation, a worker or an export asks of an agent."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import tensorflow.compat.v1 as tf

from basic_model.execution import Function, is_tracing
from basic_model.optim.pipeline import READINGS
from basic_model.rl.agent import Agent
from basic_model.rl.agent_settings import AgentSettings
from basic_model.rl.batch import Batch
from basic_model.rl.costs import Advice, IdleSetting, RunFacts
from basic_model.rl.learning import InlinedLearning, Metrics
from basic_model.rl.networks.reviewer import set_recorded_aside
from basic_model.rl.own_attributes import OwnAttributes
from basic_model.rl.replay.buffer import ReplayBuffer
from basic_model.rl.value_function import ValueFunction
from basic_model.rl.weights import Weights
from basic_model.storage.checkpoint import Snapshot
from basic_model.storage.contents import Contents
from basic_model.storage.logger import Logger
from basic_model.support.arrays import Array


class Learner:
    """An agent as a run sees it. This is an object apart, as a subclass may give an Agent any attribute."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.session = agent.sess
        self.actor = agent._policy_actor
        self.blueprint = agent._blueprint
        self.weights = Weights(agent, agent._ownership, self.actor.policy)
        self.settings_read = agent._settings_read
        # An `act` in Python may read and change any of the agent's attributes.
        self.attributes = OwnAttributes(agent) if self.actor.override else None

    @property
    def n_steps(self) -> int:
        return self.agent._setting("n_steps")

    @property
    def gamma(self) -> float:
        return self.agent._setting("gamma")

    @property
    def replay(self) -> ReplayBuffer | None:
        return vars(self.agent)["replay"] if type(self.agent).learns_from_replay else None

    def acting_variables(self) -> list[tf.Variable]:
        """The variables that a worker needs. An `act` in Python may use any network."""
        return self.weights.of_networks() if self.actor.override else self.weights.of_policy()

    @contextmanager
    def evaluating(self, seed: int) -> Iterator[None]:
        """In this block the agent acts on any averaged weights, with draws from `seed`. Training isn't affected."""
        with self.weights.evaluating(seed), self.attributes.set_aside(seed) if self.attributes else nullcontext():
            yield

    def join_run(self, request_save: Callable[[], None]) -> None:
        """Hand the agent over to a run, which then sets its progress and makes the saves that it asks for."""
        self.agent._request_save = request_save
        self.agent._own_loop.is_on = False

    def use_reward_scale(self, reward_scale: Callable[[], float]) -> None:
        """Take a way to ask what rewards are divided by, so that `estimates` can undo that."""
        self.agent._policy_player.reward_scale = reward_scale

    def set_progress(self, progress: Array, step: Array) -> None:
        """Set the agent's progress and step before a rollout: as numbers, or inside a program as tensors."""
        if is_tracing():
            self.agent._run_clock.store(progress, step)
        else:
            self.agent.progress, self.agent.steps_done = progress, step
            self.agent._run_clock.set(progress, step)

    def learn(self, batch: Batch) -> Metrics | None:
        set_recorded_aside(batch, may_change=not self.agent._is_learning_declared())
        return self.agent.learn(batch)

    def inlined(self, step: int, n_envs: int) -> InlinedLearning | None:
        """The same learning for the loop of a compiled run, or None if the rollout at this step needs `learn`."""
        return self.agent._inlined_learning(step, n_envs) if self.agent._is_learning_declared() else None

    def value_function(self) -> ValueFunction | None:
        """Its critic, for the logs, if its policy declares one. This adds ops to its graph, but no weights."""
        agent = self.agent
        with agent._owning(), tf.variable_scope(agent.name, reuse=True), tf.name_scope("diagnostics"):
            return ValueFunction.of_policy(self.actor, agent._own_function)

    def idle_settings(self, run: RunFacts) -> list[IdleSetting]:
        """The settings that have no effect in this run. Learning in Python may read any, so then none is refused."""
        if not isinstance(self.agent.settings, AgentSettings):
            return []
        found = list(self.agent.settings.idle_settings(self._as_built(run)))
        return found if self.agent._is_learning_declared() else [IdleSetting(item.name, item.reason) for item in found]

    def advice(self, run: RunFacts) -> list[Advice]:
        """The settings that have another effect than was probably meant."""
        # A subclass may have a setting of this method's name.
        if not isinstance(self.agent.settings, AgentSettings) or not callable(self.agent.settings.advice):
            return []
        found = list(self.agent.settings.advice(self._as_built(run)))
        return found if self.agent._is_learning_declared() else [Advice(item.name, item.message) for item in found]

    def contents(self) -> Contents:
        """The agent's part of a checkpoint."""
        return self.agent._checkpoint_contents()

    def load(self, snapshot: Snapshot, contents: Contents) -> None:
        self.agent._load_snapshot(snapshot, contents)

    def summaries(self) -> list[tf.Tensor]:
        return self.agent._own_summaries()

    def functions(self) -> list[Function]:
        return self.agent._functions_made()

    def open_logs(
        self, folder: Path, step: Callable[[], int], shown: Collection[tuple[str, int]]
    ) -> tuple[Logger, tf.summary.FileWriter]:
        """The logs, for the run to write to and to close. The agent may add to them, as its `logger` and `writer`."""
        self.agent._open_logs(folder)
        self.agent._follow_run(step, shown)
        return self.agent.logger, self.agent.writer

    def _as_built(self, run: RunFacts) -> RunFacts:
        rollouts = math.ceil(max(run.steps, run.schedule_steps or 0) / (self.n_steps * run.n_envs))
        updates = self.agent._count_updates(rollouts, run.n_envs)
        has_optimizer = bool(self.agent._ownership.owned(READINGS))
        return replace(run, settings_read=self.settings_read, has_optimizer=has_optimizer, updates=updates)

"""Experience from Ray actors, one synchronous round a batch."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import ray

from basic_model.cluster.code_bundle import CodeBundle
from basic_model.cluster.session import ray_session
from basic_model.cluster.worker import Report, Worker
from basic_model.envs.environments import Environments, Episode
from basic_model.execution.functions import Function
from basic_model.rl.agent import Agent
from basic_model.rl.batch import Batch
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful
from basic_model.training.collector import Collector
from basic_model.training.config import Config
from basic_model.training.outcomes import TrainingError

MAX_FAILURES_IN_A_ROW = 3
_POLL_SECONDS = 0.2


@contextmanager
def open_collector(address: str | None, agent: Agent, _: Environments, config: Config) -> Iterator[Collector]:
    with ray_session(address, config.train.workers):
        collector = RayCollector(agent, config)
        try:
            yield collector
        finally:
            collector.close()


@Stateful.infer_class_state
class RayCollector(Collector):
    """A worker that is lost is put back in its state of the last round, so the run goes on as if it hadn't been.

    One whose environment raised starts new episodes, as the old ones would lead to the same place.
    """

    states: list[Any]  # each worker's, after the last round
    step: int
    returns: list[list[float]]  # each worker's, since the last row of the logs

    def __init__(self, agent: Agent, config: Config) -> None:
        count = config.train.workers
        self.n_envs, self.step = count * config.env.n_envs, 0
        self.states, self.returns = [None] * count, [[] for _ in range(count)]
        self._agent, self._code = agent, CodeBundle.of(config.data)
        variables = agent._policy_variables()
        self._weights: Any = Function([], variables, session=agent.sess) if variables else list
        self._actors: list[Any] = [None] * count
        self._speeds = [0.0] * count

    def start(self) -> None:
        self._absorb(self._ask_all(None, lambda: False) or [])

    def resume(self, step: int) -> None:
        self._ask_all(None, lambda: False)

    def collect(self, n_steps: int, should_stop: Callable[[], bool]) -> tuple[Batch, list[Episode]] | None:
        normalizer = self._agent._observation_normalizer
        weights, statistics = self._weights(), normalizer.get_state() if normalizer else None
        is_large = sum(value.nbytes for value in weights) > 100_000  # then it is sent once for each node
        reports: Any = self._ask_all(
            (ray.put(weights) if is_large else weights, statistics, n_steps, self.step), should_stop
        )
        if reports is None:
            return None
        self._absorb(reports)
        self.step += n_steps * self.n_envs
        for number, report in enumerate(reports):
            self.returns[number] += [episode["return"] for episode in report.episodes]
            self._speeds[number] = report.batch.size / report.seconds
        return _joined([report.batch for report in reports]), [item for report in reports for item in report.episodes]

    def log(self) -> None:
        for number, returns in enumerate(self.returns):
            values = {"return": np.mean(returns)} if returns else {}
            self._agent.record_stats(
                worker_no=number, global_step=self.step, steps_per_second=self._speeds[number], **values
            )
            returns.clear()

    def close(self) -> None:
        actors = [actor for actor in self._actors if actor is not None]
        ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=2)
        for actor in actors:
            ray.kill(actor)

    def _absorb(self, reports: list[Report]) -> None:
        self.states = [report.state for report in reports]
        if normalizer := self._agent._observation_normalizer:
            for report in reports:
                normalizer.merge(report.seen)

    def _ask_all(self, task: Any, should_stop: Callable[[], bool]) -> list[Report] | None:
        """Each worker's report of `collect(*task)`, or with no task of being prepared. None if it stopped early."""
        states, failures, reports = list(self.states), [0] * len(self.states), {}
        pending: dict[Any, int] = {}

        def ask(number: int) -> None:
            if self._actors[number] is not None:
                pending[self._actors[number].collect.remote(*task)] = number
                return
            # They reserve no CPU: a slow simulator mostly waits, and after a loss all must fit on the nodes left.
            actor: Any = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Worker).remote()
            self._actors[number] = actor
            pending[actor.prepare.remote(self._code, number, states[number], self.step, failures[number])] = number

        for number in range(len(states)):
            ask(number)
        while pending:
            if should_stop():
                return None
            for answer in ray.wait(list(pending), timeout=_POLL_SECONDS)[0]:
                number = pending.pop(answer)
                try:
                    reports[number] = ray.get(answer)
                except ray.exceptions.RayError as error:
                    failures[number] += 1
                    self._give_up_or_drop(number, error, failures[number])
                    states[number] = None if isinstance(error, ray.exceptions.RayTaskError) else states[number]
                    ask(number)
                    continue
                for message in reports[number].warnings:
                    warnings.warn(f"Worker {number}: {message}", stacklevel=1)
                if task is not None and reports[number].batch is None:
                    ask(number)
        return [reports[number] for number in range(len(states))]

    def _give_up_or_drop(self, number: int, error: Exception, failures: int) -> None:
        cause = getattr(error, "cause", None) if isinstance(error, ray.exceptions.RayTaskError) else None
        if isinstance(cause, InputError):
            raise InputError(str(cause)) from None
        if failures >= MAX_FAILURES_IN_A_ROW:
            raise TrainingError(f"Worker {number} failed {failures} times in a row:\n{error}\n")
        what = "was lost" if cause is None else f"raised {cause!r:.200}"
        warnings.warn(f"Worker {number} {what} at step {self.step:,}, and is being replaced.", stacklevel=1)
        ray.kill(self._actors[number])
        self._actors[number] = None


def _joined(batches: list[Batch]) -> Batch:
    def join(parts: list[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {key: join([part[key] for part in parts]) for key in parts[0]}
        return None if parts[0] is None else np.concatenate(parts, 1)

    return Batch(*(join([getattr(batch, field.name) for batch in batches]) for field in dataclasses.fields(Batch)))

"""Experience from Ray workers, in one synchronous round for each rollout."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, Self

import numpy as np
import ray

from basic_model.cluster.code_bundle import CodeBundle
from basic_model.cluster.pool import Request, WorkerPool
from basic_model.cluster.session import ray_session
from basic_model.cluster.worker import PythonState, Report, Setup
from basic_model.configuration import variables
from basic_model.envs.calls import Call, repeat
from basic_model.envs.environments import Environments, calls_in
from basic_model.envs.wrapper_state import WrapperState
from basic_model.execution import Function
from basic_model.rl.batch import Batch
from basic_model.rl.learner import Learner
from basic_model.training.building import AgentPlan
from basic_model.training.collect.collector import Collector, Rollout, ShouldStop
from basic_model.training.config import RunConfig

# Larger weights go through Ray's object store, and so are sent once for each node.
_LARGE_WEIGHTS_BYTES = 100_000


@contextmanager
def open_workers(address: str | None, learner: Learner, local: Environments, config: RunConfig) -> Iterator[Collector]:
    with ray_session(address), closing(RayCollector(learner, local, config)) as collector:
        yield collector


class RayCollector(Collector):
    """Sends the policy's weights to every worker, and lays their rollouts side by side.

    `local` is one environment in this process. It is never stepped, and only answers hindsight replay.
    """

    def __init__(self, learner: Learner, local: Environments, config: RunConfig) -> None:
        count = config.train.workers
        self.n_envs = config.total_envs
        self._learner = learner
        self._local = local
        # A worker on another machine has other environment variables, so it gets their values.
        values = variables.values_in(config.written.data)
        code = CodeBundle.of(variables.expanded(config.sections, values))
        plan = AgentPlan.of_learner(learner)
        setup = Setup(code, plan, config.found_no_masks, config.trusts_opponents, config.has_saved_opponents)
        self._pool = WorkerPool(count, setup, values)

        self._read_weights: Callable[[], dict[str, np.ndarray]] = dict
        if weights := {variable.name: variable for variable in learner.acting_variables()}:
            self._read_weights = Function([], weights, session=learner.session)
        self._wrapper_state: WrapperState = {}
        self._changes = 0
        # The calls that the workers' environments have had, and the local one hasn't yet.
        self._missed_calls: list[Call] = []
        # For each worker's own curves: its returns since the last row of the logs, and its latest speed.
        self._returns: list[list[float]] = [[] for _ in range(count)]
        self._speeds = [0.0] * count

    def start(self) -> None:
        for report in self._ask_all(()):
            if self._learner.actor.normalizer:
                self._learner.actor.normalizer.update(report.observations)

    def resume(self, step: int) -> None:
        self._pool.step = step
        self._missed_calls = calls_in(self._pool.states[0]["environments"])
        self._ask_all(())

    def collect(self, step: int, n_steps: int, should_stop: ShouldStop) -> Rollout | None:
        weights: Any = self._read_weights()
        if sum(value.nbytes for value in weights.values()) > _LARGE_WEIGHTS_BYTES:
            weights = ray.put(weights)
        normalizer = self._learner.actor.normalizer
        statistics = normalizer.state if normalizer else None
        python_state = None
        if self._learner.attributes:
            python_state = PythonState(self._learner.agent.progress, self._learner.attributes.changed())
        reports = self._ask_all(("collect", weights, statistics, python_state, n_steps, step), should_stop)
        if not reports:
            return None
        self._pool.step = step + n_steps * self.n_envs

        for number, report in enumerate(reports):
            rollout = report.answer
            self._returns[number] += [episode["return"] for episode in rollout.episodes]
            self._speeds[number] = rollout.batch.size / report.seconds
            if normalizer:
                # The rollout's first observations came with the previous report, and were counted then.
                later = Batch.flat(rollout.raw["observation"])[rollout.batch.reward.shape[1] :]
                normalizer.update(later)
                normalizer.update(report.observations)
        return _side_by_side([report.answer for report in reports])

    def restart_episodes(self) -> None:
        self._call_collectors("restart_episodes")

    def call_envs(self, call: Call, only_first: bool = False) -> list[Any]:
        if only_first:
            # The local environment answers, after it has had the calls that a curriculum has made to the workers'.
            while self._missed_calls:
                repeat(self._missed_calls.pop(0), self._local.call)
            return self._local.call(call, only_first)
        answers = self._call_collectors("call_envs", call)
        if call.is_repeated:
            self._missed_calls.append(call)
        return [answer for of_worker in answers for answer in of_worker]

    def count_changes(self) -> int:
        return self._changes

    def wrapper_state(self) -> WrapperState:
        return self._wrapper_state

    def set_wrapper_state(self, state: WrapperState) -> None:
        self._call_collectors("set_wrapper_state", state)

    def set_opponents(self, member: Mapping[str, Any] | None) -> None:
        self._call_collectors("set_opponents", member)

    def log(self, step: int) -> None:
        agent = self._learner.agent
        for number, returns in enumerate(self._returns):
            stats = {"steps_per_second": self._speeds[number]}
            if returns:
                stats["return"] = float(np.mean(returns))
            # The class's method, as a subclass may use the attribute for something else.
            type(agent).record_stats(agent, worker_no=number, global_step=step, **stats)
            returns.clear()

    def get_state(self) -> dict[str, Any]:
        return {"workers": list(self._pool.states), "returns": [list(returns) for returns in self._returns]}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        self._pool.states = list(state["workers"])
        self._returns = [list(returns) for returns in state["returns"]]
        return self

    def close(self) -> None:
        self._pool.close()

    def _ask_all(self, request: Request, should_stop: ShouldStop = lambda: False) -> list[Report]:
        reports = self._pool.ask_all(request, should_stop)
        if reports:
            self._wrapper_state = reports[0].wrapper_state
        return reports

    def _call_collectors(self, method: str, *args: Any) -> list[Any]:
        """Call a method of each worker's own collector, and list the answers."""
        reports = self._ask_all(("call", method, *args))
        self._changes += sum(report.changes for report in reports)
        for report in reports:
            if isinstance(report.answer, Exception):
                raise report.answer
        return [report.answer for report in reports]


def _side_by_side(rollouts: list[Rollout]) -> Rollout:
    def joined(parts: list[Any]) -> Any:
        if parts[0] is None:
            return None
        if isinstance(parts[0], dict):
            return {key: joined([part[key] for part in parts]) for key in parts[0]}
        return np.concatenate(parts, axis=1)

    batch = Batch(**joined([vars(rollout.batch) for rollout in rollouts]))
    episodes = [episode for rollout in rollouts for episode in rollout.episodes]
    return Rollout(batch, episodes, joined([rollout.raw for rollout in rollouts]))

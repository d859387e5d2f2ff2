"""The Ray actors of a run's workers: asking them all at once, and replacing those that fail."""

import warnings
from collections.abc import Mapping
from typing import Any

import ray

from basic_model.cluster.worker import Attempt, Report, Setup, Worker
from basic_model.configuration import variables
from basic_model.support.errors import InputError, TrainingError
from basic_model.training.collect.collector import ShouldStop

MAX_FAILURES_IN_A_ROW = 3
_POLL_SECONDS = 0.2
_CLOSING_SECONDS = 2

# The name of a method of `Worker`, and its arguments. An empty one asks only that the worker be there.
Request = tuple[Any, ...]


class WorkerPool:
    """Sends each request to all of a run's workers, and replaces those that fail.

    A lost worker is put back in its state of the last round, so the run goes on as if nothing had happened. One whose
    environment raised an error starts new episodes. `states` has each collector's state, at the run's `step`.
    """

    def __init__(self, count: int, setup: Setup, secrets: Mapping[str, str]) -> None:
        self.states: list[Any] = [None] * count
        self.step = 0
        self._setup = setup
        self._secrets = secrets
        self._actors: list[Any] = [None] * count

    def ask_all(self, request: Request, should_stop: ShouldStop = lambda: False) -> list[Report]:
        """Each worker's report. Empty if it stopped early, and `states` are then as they were."""
        attempts = [Attempt(number, self.step, state) for number, state in enumerate(self.states)]
        pending = {self._send(request, attempt): attempt for attempt in attempts}
        reports = {}
        while pending:
            if should_stop():
                return []
            for answer in ray.wait(list(pending), timeout=_POLL_SECONDS)[0]:
                attempt = pending.pop(answer)
                report = self._receive(answer, attempt)
                # A worker that has only just been made gets the request next.
                if report is None or (request and attempt.is_preparing):
                    pending[self._send(request, attempt)] = attempt
                else:
                    reports[attempt.number] = report

        in_order = [reports[attempt.number] for attempt in attempts]
        self.states = [report.state for report in in_order]
        return in_order

    def close(self) -> None:
        actors = [actor for actor in self._actors if actor is not None]
        ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=_CLOSING_SECONDS)
        for actor in actors:
            ray.kill(actor)

    def _send(self, request: Request, attempt: Attempt) -> ray.ObjectRef:
        number = attempt.number
        attempt.is_preparing = self._actors[number] is None
        if not attempt.is_preparing:
            method, *arguments = request
            return getattr(self._actors[number], method).remote(*arguments)
        # They reserve no CPU: a slow simulator mostly waits, and after a loss all must fit on the nodes that are left.
        self._actors[number] = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Worker).remote()
        return self._actors[number].prepare.remote(self._setup, attempt)

    def _receive(self, answer: ray.ObjectRef, attempt: Attempt) -> Report | None:
        """A worker's report. None if the worker has failed, and is to be replaced."""
        try:
            report: Report = ray.get(answer)
        except ray.exceptions.RayError as error:
            self._drop(attempt, error)
            return None
        for message in report.warnings:
            warnings.warn(f"Worker {attempt.number}: {message}", stacklevel=1)
        return report

    def _drop(self, attempt: Attempt, error: Exception) -> None:
        """End a worker that has failed, or end the run if another wouldn't help."""
        number = attempt.number
        attempt.failures += 1
        what = "was lost"
        if isinstance(error, ray.exceptions.RayTaskError):
            if isinstance(error.cause, InputError):
                raise InputError(str(error.cause)) from None
            attempt.has_raised = True
            what = f"raised {variables.hidden(repr(error.cause), self._secrets):.200}"
        if attempt.failures >= MAX_FAILURES_IN_A_ROW:
            raise TrainingError(f"Worker {number} failed {attempt.failures} times in a row:\n{error}\n")

        warnings.warn(f"Worker {number} {what} at step {self.step:,}, and is being replaced.", stacklevel=1)
        ray.kill(self._actors[number])
        self._actors[number] = None

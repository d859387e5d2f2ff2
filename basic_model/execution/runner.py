"""`Runner`: choosing the back end for a computation, and running it there."""

import copy
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from numpy import ndarray

from basic_model.execution import report
from basic_model.execution.backends.interface import DeclinedError, Executable, Usage, Value
from basic_model.execution.backends.table import BACKENDS, COMPILERS, Table
from basic_model.execution.computation import Computation, Loop
from basic_model.execution.feeds import Shape, as_array, check_shapes, dtypes_of
from basic_model.execution.rows import Rows
from basic_model.execution.subgraph import GRAPH_LOCK

_MOST_REMEMBERED_SHAPES = 1024


class Choice(NamedTuple):
    """The back end that has taken a computation, and why each one before it in the table has `declined`."""

    backend: str
    executable: Executable
    declined: list[DeclinedError]

    @property
    def slowdown(self) -> DeclinedError | None:
        """Why no compiler took the computation. None if one did, or if the session is the faster for it anyway."""
        if len(self.declined) < len(COMPILERS):
            return None
        return next((error for error in reversed(self.declined) if not error.is_slower), None)

    def __str__(self) -> str:
        reasons = [f"not {backend.name}: {error}" for backend, error in zip(BACKENDS, self.declined, strict=False)]
        return "; ".join([self.backend, *reasons])


class Runner:
    """Runs a computation on the first of `backends` that takes it, for each set of shapes.

    It doesn't keep a session alive. `is_frequent` is as in `Usage`.
    """

    latest: Choice

    def __init__(self, computation: Computation, backends: Table = BACKENDS, is_frequent: bool = False) -> None:
        self._computation = computation
        self._backends = [backend(computation, Usage(is_frequent, runner_for)) for backend in backends]
        self._dtypes = dtypes_of(computation)
        self._choices: dict[tuple[Shape, ...], Choice] = {}
        if report.IS_WANTED:
            self.run = partial(self._run_and_note, report.title_of(computation))  # type: ignore[method-assign]

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        """The outputs for these inputs. `latest` then tells which back end gave them.

        Acting calls this at each step, where a Python call takes as long as two ops. So the usual case is inline.

        Raises:
            InputError: A value doesn't fit. Nothing has run.
            DeclinedError: No back end of the table takes it. Nothing has changed.
        """
        arrays: list[Any] = []
        sizes = []
        for value, dtype in zip(values, self._dtypes):  # noqa: B905
            if type(value) is not ndarray or value.dtype.kind not in "fiub":
                value = self._as_array(value, len(arrays))
            elif value.dtype is not dtype:
                value = value.astype(dtype)
            arrays.append(value)
            sizes.append(value.shape)
        shapes = tuple(sizes)
        choice = first_choice = self._choices.get(shapes) or self._choose(session, shapes)
        while True:
            try:
                results = choice.executable.run(session, arrays, options, metadata)
                break
            except DeclinedError as error:
                choice = self._compile(session, shapes, [*choice.declined, copy.copy(error)])
        # The later back end has succeeded, so the inputs weren't at fault. Keep it, unless the reason may pass.
        if choice is not first_choice and not any(error.is_passing for error in choice.declined):
            self._choices[shapes] = choice
        self.latest = choice
        return results

    def _run_and_note(self, title: str, *arguments: Any) -> list[Value]:
        start = time.perf_counter()
        results = Runner.run(self, *arguments)
        seconds = time.perf_counter() - start
        report.note(title, str(self.latest), seconds)
        return results

    def _as_array(self, value: Any, position: int) -> Any:
        """Convert one input. A loop's `Rows` stay as they are, as the loop may copy out one slice at a time."""
        if type(value) is Rows and isinstance(self._computation, Loop):
            return value
        return as_array(value, self._computation.input_specs[position], self._dtypes[position])

    def _choose(self, session: tf.Session, shapes: tuple[Shape, ...]) -> Choice:
        check_shapes(self._computation, shapes)
        with GRAPH_LOCK:
            if len(self._choices) >= _MOST_REMEMBERED_SHAPES:
                self._choices.clear()
            if shapes not in self._choices:
                self._choices[shapes] = self._compile(session, shapes, [])
            return self._choices[shapes]

    def _compile(self, session: tf.Session, shapes: tuple[Shape, ...], declined: list[DeclinedError]) -> Choice:
        """Go on through the table, after the back ends that have declined."""
        with GRAPH_LOCK:
            for backend in self._backends[len(declined) :]:
                if declined and declined[-1].is_about_values and type(backend) in COMPILERS:
                    # Any compiler would meet the same values.
                    declined.append(declined[-1])
                    continue
                try:
                    return Choice(backend.name, backend.compile(session, shapes), declined)
                except DeclinedError as error:
                    # A copy has no traceback, whose frames would keep the session alive.
                    declined.append(copy.copy(error))
        raise declined[-1] from None


def runner_for(computation: Computation, n_stacked: int = 0) -> Runner:
    """The runner that all callers of this computation share, so that its ops are added to the graph once.

    With `n_stacked`, it repeats the computation for each slice of that many of its inputs.
    """
    if n_stacked not in computation.runners:
        whole = Loop(computation, n_stacked) if n_stacked else computation
        computation.runners.setdefault(n_stacked, Runner(whole))
    return computation.runners[n_stacked]

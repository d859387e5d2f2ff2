"""The session back end: a direct call for a plan, and Python for blocks, loops and branches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import Backend, Executable, Value
from basic_model.execution.backends.session.direct_call import DirectCall
from basic_model.execution.computation import Block, Branch, Computation, Loop
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Plan
from basic_model.support.arrays import ALIGNMENT, aligned_copy

_FEWEST_ALIGNED_BYTES = 2**16

Run = Callable[[Computation, list[Any]], list[Any]]


class SessionBackend(Backend):
    """Runs any computation. It never declines, and one executable serves all shapes."""

    name = "session"
    _executable: Executable | None = None

    def compile(self, session: tf.Session, shapes: Sequence[Shape]) -> Executable:
        if self._executable is not None:
            return self._executable
        if isinstance(self.computation, Plan):
            self._executable = DirectCall(self.computation, session, shapes)
        else:
            self._executable = Interpreter(self.computation, self.usage.delegate)
        return self._executable


class Interpreter:
    """Walks a computation, and delegates the plans and loops in it. So those that can be compiled still are."""

    def __init__(self, computation: Computation, delegate: Callable[[Computation], Executable]) -> None:
        self._computation = computation
        self._delegate = delegate

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        run = partial(self._run_part, session, options, metadata)
        if isinstance(self._computation, Loop):
            return _run_loop(self._computation, values, run)
        # An output may be a view of an input, of a constant or of another output.
        return [_own_copy(result) for result in run(self._computation, list(values))]

    def _run_part(
        self,
        session: tf.Session,
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
        part: Computation,
        values: list[Any],
    ) -> list[Any]:
        run = partial(self._run_part, session, options, metadata)
        if isinstance(part, Block):
            return part.evaluate(values, run)
        if isinstance(part, Branch):
            condition, *arguments = values
            return run(part.then if condition else part.otherwise, arguments)
        return self._delegate(part).run(session, values, options, metadata)


def _run_loop(loop: Loop, values: Sequence[Any], run: Run) -> list[Value]:
    stacks, carry, constants = loop.split(values)
    constants = [_aligned(constant) for constant in constants]
    length = len(stacks[0]) if loop.length is None else loop.length
    columns: list[list[Value]] = [[] for _ in loop.row_specs]
    for index in range(length):
        if loop.stops and not carry[0]:
            break
        slices = [stack[index] for stack in stacks] or [np.int32(index)]
        results = run(loop.body, [*slices, *carry, *constants])
        carry = results[: loop.n_carried]
        for column, row in zip(columns, results[loop.n_carried :], strict=True):
            column.append(row)
    return [*carry, *(_stacked(rows, spec, length) for rows, spec in zip(columns, loop.row_specs, strict=True))]


def _stacked(rows: list[Value], spec: tf.TensorSpec, length: int) -> np.ndarray:
    """`rows`, and then zeros up to `length`. If their shapes differ, it is an array of objects."""
    shapes = {np.shape(row) for row in rows}
    if len(shapes) > 1:
        return np.fromiter([*rows, *[np.zeros(0)] * (length - len(rows))], object)
    shape = shapes.pop() if shapes else _smallest_shape(spec)
    zero = b"" if spec.dtype == tf.string else 0
    stack = np.full([length, *shape], zero, spec.dtype.as_numpy_dtype)
    for index, row in enumerate(rows):
        stack[index] = row
    return stack


def _smallest_shape(spec: tf.TensorSpec) -> tuple[int, ...]:
    if spec.shape.rank is None:
        return ()
    return tuple(size or 0 for size in spec.shape.as_list())


def _aligned(array: np.ndarray) -> np.ndarray:
    """A large array in aligned memory. One copy here spares one at each step, and it may be a whole rollout."""
    if array.nbytes < _FEWEST_ALIGNED_BYTES or array.dtype == object:
        return array
    if array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0:
        return array
    return aligned_copy(array)


def _own_copy(value: Value) -> Value:
    return value.copy() if isinstance(value, np.ndarray) else value

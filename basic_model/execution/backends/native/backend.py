"""The native back end: which computations it takes, and when."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.lowering import padded_length
from basic_model.execution.backends.call_counts import COUNTS, FREQUENT, SHAPES, count_call, counts_of, name_for
from basic_model.execution.backends.holds import holds_of
from basic_model.execution.backends.interface import Backend, DeclinedError, Executable, Usage, Value
from basic_model.execution.backends.native import limits
from basic_model.execution.backends.native.call import native_call
from basic_model.execution.backends.native.tf1.stages import has_old_loop, staged_call, unrolled_repeat
from basic_model.execution.computation import Computation, Loop
from basic_model.execution.feeds import Shape, dtypes_of, slice_shapes
from basic_model.execution.plan import Glue, Plan
from basic_model.execution.subgraph import GRAPH_LOCK

# Compiling takes as long as some thousand calls, so it waits for a sign that they will come. A call must have come
# this often with the same shapes, and once more for each 10 ops. The nth set of shapes waits n times as long.
FIRST_CALLS = 32
_OPS_FOR_EACH_CALL = 10
# The most sets of shapes that are compiled for one plan, or for the slices of one `repeat`.
MOST_SHAPES = 16
# A function that is known to be frequent is compiled at once, for so many sets of shapes.
_MOST_SHAPES_AT_ONCE = 4


class NativeBackend(Backend):
    """Compiles small graphs to machine code: a program or `repeat` at once, a single call once it is frequent."""

    name = "native"

    def __init__(self, computation: Computation, usage: Usage) -> None:
        super().__init__(computation, usage)
        self._n_shapes = 0
        # For a `repeat`: its loops by the shapes of one slice, and then by their lengths.
        self._loops: dict[tuple[Shape, ...], dict[int, Executable]] = {}

    def compile(self, session: tf.Session, shapes: Sequence[Shape]) -> Executable:
        computation = self.computation
        limits.check_session(session, computation)
        # From here on, the session's `Holds` note what other threads are running.
        holds_of(session)
        n_threads = limits.threads_of(session)
        if isinstance(computation, Loop) and computation.n_stacked:
            return self._repeat(computation, shapes, n_threads)
        if not isinstance(computation, Plan) or isinstance(computation, Glue):
            limits.check_program(computation)
            return native_call(computation, shapes, n_threads)

        # Only once, as a batch whose size keeps changing comes here again and again.
        if not self._n_shapes:
            limits.check_call(computation)
        limits.check_inputs(shapes)
        make = partial(staged_call, computation, shapes, n_threads)
        self._n_shapes += 1
        if self.usage.is_frequent and self._n_shapes <= _MOST_SHAPES_AT_ONCE:
            return make()
        return _OnceFrequent(computation, shapes, make)

    def _repeat(self, loop: Loop, shapes: Sequence[Shape], n_threads: int) -> Executable:
        length = shapes[0][0]
        if length == 0:
            raise DeclinedError("its stacks are empty", is_slower=True)
        make: Callable[[Sequence[Shape], int], Executable]
        if isinstance(loop.body, Plan) and has_old_loop(loop.body):
            make = partial(unrolled_repeat, loop.body, loop.n_stacked)
        else:
            limits.check_program(loop)
            make = partial(native_call, loop)
        slices = slice_shapes(loop, shapes)
        if slices not in self._loops and len(self._loops) >= MOST_SHAPES:
            raise DeclinedError(f"its slices have had over {MOST_SHAPES} shapes, each of which takes compiling")
        loops = self._loops.get(slices, {})
        room = next((room for room in sorted(loops) if room >= length), None)
        if room is None:
            stacked = zip(slices[: loop.n_stacked], dtypes_of(loop), strict=False)
            room = padded_length(length, sum(math.prod(shape) * dtype.itemsize for shape, dtype in stacked))
            padded = [(room, *shape) for shape in slices[: loop.n_stacked]]
            loops[room] = make([*padded, *slices[loop.n_stacked :]], n_threads)
            self._loops[slices] = loops
        return loops[room]


class _OnceFrequent:
    """Declines a plan's calls on some shapes until they have come often enough, and then compiles it."""

    def __init__(self, plan: Plan, shapes: Sequence[Shape], make: Callable[[], Executable]) -> None:
        self._plan_name = name_for(item.name for item in [*plan.feeds, *plan.outputs, *plan.updates])
        self._name = f"{self._plan_name} {name_for(shapes)}"
        self._first_calls = FIRST_CALLS + len(plan.subgraph.ops) // _OPS_FOR_EACH_CALL
        self._make = make
        self._executable: Executable | None = None

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        counts = session.__dict__.get(COUNTS)
        if not counts or counts.get(self._name) != FREQUENT:
            self._count(session)
        if self._executable is None:
            with GRAPH_LOCK:
                self._executable = self._executable or self._make()
        return self._executable.run(session, values, options, metadata)

    def _count(self, session: tf.Session) -> None:
        count = count_call(session, self._name)
        counts = counts_of(session)
        n_compiled = counts.get(self._plan_name + SHAPES, 0)
        needed = self._first_calls * (n_compiled + 1)
        if n_compiled >= MOST_SHAPES:
            raise DeclinedError(f"it is compiled for {MOST_SHAPES} other shapes", is_slower=True, is_for_now=True)
        if count <= needed:
            message = f"it is compiled after {needed} calls with the same shapes"
            raise DeclinedError(message, is_slower=True, is_for_now=True)
        counts.update({self._name: FREQUENT, self._plan_name + SHAPES: n_compiled + 1})

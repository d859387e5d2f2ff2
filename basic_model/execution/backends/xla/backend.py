"""The XLA back end: which computations and shapes it takes, and running what it has compiled."""

import copy
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.limits import check_plans, is_whole_program
from basic_model.execution.backends.bridge.lowering import Lowering, bridge_said, padded_length
from basic_model.execution.backends.bridge.rewrites import REWRITES
from basic_model.execution.backends.bridge.rewrites.convolutions import has_large_convolution
from basic_model.execution.backends.bridge.static import needs_static_shapes
from basic_model.execution.backends.callables import Callables, Endpoints, adding_ops
from basic_model.execution.backends.interface import Backend, DeclinedError, Executable, Usage, Value
from basic_model.execution.backends.xla import rewrites
from basic_model.execution.computation import Computation, Loop, placeholders_for
from basic_model.execution.feeds import Shape, dtypes_of, slice_shapes
from basic_model.execution.plan import Glue, Plan, devices_of, plans_of
from basic_model.execution.rollback import Rollback
from basic_model.graph.devices import device_for_xla, gpu_in_use
from basic_model.graph.private_api import config_of

# XLA keeps each program that it has compiled until the session closes. These bound their number for a `repeat`.
MOST_SLICE_SHAPES = 8
# For each shape of slice, so many lengths besides 1 get a program of their own. Others are padded to a power of two.
MOST_OWN_LENGTHS = 3

_REWRITES = [*REWRITES, rewrites.extremes, rewrites.logarithms, rewrites.masks]
_NO_LIMIT = np.zeros(0, np.int32)

# The shapes of the inputs, with None for the length of a stack.
_Shapes = tuple[tuple[int | None, ...], ...]


class XlaBackend(Backend):
    """Compiles loops and programs with XLA.

    One op of the graph serves all shapes, and XLA compiles it for each when it first meets them. Only a computation
    that `needs_static_shapes` has an op for each set of shapes.
    """

    name = "xla"

    def __init__(self, computation: Computation, usage: Usage) -> None:
        super().__init__(computation, usage)
        # The op for each set of shapes that has been tried, or why there is none. The key None stands for any shapes.
        self._ops: dict[_Shapes | None, _XlaOp | DeclinedError] = {}
        # For a `repeat`: the lengths that have a program of their own, by the shapes of one slice.
        self._own_lengths: dict[tuple[Shape, ...], set[int]] = {}

    def compile(self, session: tf.Session, shapes: Sequence[Shape]) -> Executable:
        loop = self.computation
        if not isinstance(loop, Loop) or not loop.n_stacked:
            return self._built(session, tuple(shapes))
        length = shapes[0][0]
        if length == 0:
            raise DeclinedError("its stacks are empty", is_slower=True)
        slices = slice_shapes(loop, shapes)
        # Shapes that XLA has refused use up no place.
        ops = [op for op in self._ops.values() if isinstance(op, _XlaOp)]
        compiled = {slice_shapes(loop, fed[1:]) for op in ops for fed in list(op.compiled)}
        if slices not in compiled and len(compiled) >= MOST_SLICE_SHAPES:
            raise DeclinedError(
                f"its slices have had over {MOST_SLICE_SHAPES} shapes, and XLA would keep a program for each"
            )
        stacks = [(None, *shape) for shape in slices[: loop.n_stacked]]
        op = self._built(session, (*stacks, *slices[loop.n_stacked :]))
        own_lengths = self._own_lengths.setdefault(slices, {1})
        if len(own_lengths) <= MOST_OWN_LENGTHS:
            own_lengths.add(length)
        return _Repetition(op, loop, is_padded=length not in own_lengths)

    def _built(self, session: tf.Session, shapes: _Shapes) -> "_XlaOp":
        key = shapes if self._needs_static_shapes else None
        if key not in self._ops:
            try:
                _check(self.computation, config_of(session))
                self._ops[key] = _XlaOp(self.computation, session, key)
            except DeclinedError as error:
                self._ops[key] = copy.copy(error)
            except (ValueError, TypeError, tf.errors.OpError) as error:
                self._ops[key] = DeclinedError(bridge_said(error))
        op = self._ops[key]
        if isinstance(op, DeclinedError):
            raise copy.copy(op)
        return op

    @cached_property
    def _needs_static_shapes(self) -> bool:
        return any(map(needs_static_shapes, plans_of(self.computation)))


def _check(computation: Computation, config: tf.ConfigProto) -> None:
    """Raises `DeclinedError` for what XLA would get wrong, or be slower at."""
    if isinstance(computation, Plan) and not is_whole_program(computation):
        raise DeclinedError("a single call gains too little to pay for compiling", is_slower=True)
    calls = [plan for plan in plans_of(computation) if not isinstance(plan, Glue)]
    if any(has_large_convolution(plan.subgraph) and not gpu_in_use(config, devices_of(plan)) for plan in calls):
        raise DeclinedError("on a CPU, XLA takes many times as long over convolutions", is_slower=True)
    devices = map(tf.DeviceSpec.from_string, {op.device for plan in calls for op in plan.subgraph.ops})
    if len({device.device_index for device in devices if device.device_type == "GPU"} - {None}) > 1:
        raise DeclinedError("it spans several GPUs, and a compiled loop would use one")
    check_plans(computation)


class _XlaOp:
    """A computation as one compiled op of the graph. The loop of a `repeat` takes `limits` before its inputs."""

    def __init__(self, computation: Computation, session: tf.Session, shapes: _Shapes | None) -> None:
        # The shapes of the inputs for which it has been compiled.
        self.compiled: set[tuple[Shape, ...]] = set()
        self._requirements: list[str] = []
        # XLA may give one constant to every call. That is harmless for glue, whose results stay within its program.
        self._copies_results = not isinstance(computation, Glue)
        config = config_of(session)
        with adding_ops(session, "xla"), tf.device(device_for_xla(config, devices_of(computation))):
            feeds = inputs = placeholders_for(computation.input_specs)
            for tensor, shape in zip(inputs, shapes or (), strict=False):
                tensor.set_shape(shape)
            limits = None
            if isinstance(computation, Loop) and computation.n_stacked:
                limits = tf.placeholder(tf.int32, [None])
                feeds = [limits, *inputs]

            def lower() -> list[tf.Tensor]:
                lowering = Lowering(_REWRITES, self._requirements)
                rollback = Rollback(plans_of(computation))
                # Without requirements, these old values go unused and cost nothing.
                before = lowering.outputs(rollback.read, []) if rollback.handles else []
                outputs = lowering.outputs(computation, inputs, limits)
                if self._requirements and rollback.handles:
                    lowering.outputs(rollback.store_if, [lowering.unmet > 0, *before])
                return [*outputs, lowering.unmet]

            *fetches, unmet = tf.function(lower, jit_compile=True, autograph=False)()
        if self._requirements:
            fetches.append(unmet)
        self._callables = Callables(session, Endpoints(feeds, fetches, [unmet.op]), on_calling_thread=True)

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Any]:
        shapes = tuple([value.shape for value in values])
        try:
            if shapes in self.compiled:
                results = self._callables.run(session, values, options, metadata)
            else:
                # Compiling leaves its thread's heap in fragments, which would slow every later call by some percent.
                results = _in_new_thread(partial(self._callables.run, session, values, options, metadata))
                self.compiled.add(shapes)
        except (tf.errors.DeadlineExceededError, tf.errors.CancelledError):
            # It may have made its updates, so it must not run again.
            raise
        except tf.errors.OpError as error:
            # Compiled code raises nothing, so this came before it, and no variable has changed.
            raise DeclinedError(bridge_said(error)) from None
        if self._requirements and (unmet := int(results.pop())):
            raise DeclinedError(self._requirements[unmet - 1], is_about_values=True)
        if self._copies_results:
            return [result.copy() for result in results]
        return results


class _Repetition:
    """Runs the loop of a `repeat` on stacks of one shape. With padding it still makes only the real steps."""

    def __init__(self, op: _XlaOp, loop: Loop, is_padded: bool) -> None:
        self._op = op
        self._n_stacked = loop.n_stacked
        self._dtypes = dtypes_of(loop)
        self._is_padded = is_padded

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        # This takes `Rows` out of their source.
        arrays = list(map(np.asarray, values, self._dtypes))
        if not self._is_padded:
            return self._op.run(session, [_NO_LIMIT, *arrays], options, metadata)
        stacks, constants = arrays[: self._n_stacked], arrays[self._n_stacked :]
        length = len(stacks[0])
        positions = range(padded_length(length, sum(stack[:1].nbytes for stack in stacks)))
        padded = [stack.take(positions, 0, mode="clip") for stack in stacks]
        results = self._op.run(session, [np.array([length], np.int32), *padded, *constants], options, metadata)
        return [result[:length].copy() for result in results]


def _in_new_thread(call: Callable[[], list[Any]]) -> list[Any]:
    """Make a call in a thread of its own. A ThreadPoolExecutor would refuse once the main thread has ended."""
    outcome: Future[list[Any]] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        return outcome.result()
    finally:
        thread.join()

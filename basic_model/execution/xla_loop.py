"""Running a plan once for each slice of some stacks, in one XLA-compiled loop."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import Callables, Endpoints
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Plan, reads_of, stores_of
from basic_model.execution.xla_rewrites import for_xla
from basic_model.execution.xla_rewrites.editor import Editor
from basic_model.graph.devices import device_for_xla
from basic_model.graph.private_api import functional_cond

Result = TypeVar("Result")
_State = tuple[tf.Tensor, tf.Tensor, list[tf.TensorArray]]  # the index, the number of an unmet requirement, the outputs

_NO_LIMIT = np.zeros(0, np.int32)


class UnmetRequirementError(Exception):
    """The loop met values for which XLA differs from the ordinary kernels, and has put the variables back."""

    def __init__(self, reason: str, outputs: Any = None) -> None:
        super().__init__(reason)
        self.outputs = outputs


class XlaLoop:
    """The first `n_stacked` of the plan's feeds are stacked, and the others stay the same."""

    def __init__(self, plan: Plan, n_stacked: int) -> None:
        self._plan, self._n_stacked = plan, n_stacked
        self._callables = Callables(self._endpoints, on_calling_thread=True)
        self._compiled: set[tuple[tuple[Shape, ...], bool]] = set()
        self._requirements: Sequence[str] = ()

    def run(
        self,
        session: tf.Session,
        arrays: Sequence[np.ndarray],
        limit: int | None,
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
    ) -> list[np.ndarray]:
        """The outputs for the first `limit` slices, or for all. New shapes compile it again, but new limits don't."""
        program = tuple([array.shape for array in arrays]), limit is None
        limits = _NO_LIMIT if limit is None else np.array([limit], np.int32)
        run = partial(self._callables.get(session, options), limits, *arrays, run_metadata=metadata)
        # Compiling leaves its thread's heap in fragments, which would slow every later call by some percent.
        results: list[Any] = run() if program in self._compiled else in_new_thread(run)
        self._compiled.add(program)
        if self._requirements and (unmet := int(results.pop())):
            raise UnmetRequirementError(self._requirements[unmet - 1])
        if limit is not None:
            results = [result[:limit] for result in results]
        return [result.copy() for result in results]  # XLA may give one constant to every call

    def _endpoints(self, config: tf.ConfigProto) -> Endpoints:
        feeds, rewrite = self._plan.feeds, for_xla(self._plan, config)
        with tf.name_scope("repeat"), tf.device(device_for_xla(config, self._plan.devices)):
            limits = tf.placeholder(tf.int32, [None])
            stacks = {
                feed: tf.placeholder(feed.dtype, tf.TensorShape([None]).concatenate(feed.shape))
                for feed in feeds[: self._n_stacked]
            }
            loop = tf.function(lambda: _loop(self._plan, stacks, limits, rewrite), jit_compile=True, autograph=False)
            done, *fetches = loop()
        self._requirements = rewrite.requirements
        return Endpoints([limits, *stacks.values(), *feeds[self._n_stacked :]], fetches, [done.op])


def _loop(plan: Plan, stacks: dict[tf.Tensor, tf.Tensor], limits: tf.Tensor, rewrite: Editor) -> list[tf.Tensor]:
    """The count of steps, the stacked outputs, and, if there are requirements, the number of an unmet one or 0."""

    def body(index: tf.Tensor, unmet: tf.Tensor, arrays: list[tf.TensorArray]) -> _State:
        built = plan.build({feed: tf.gather(stack, index) for feed, stack in stacks.items()}, rewrite)
        if built.added:
            unmet = tf.where_v2(unmet > 0, unmet, built.added[0])
        with tf.control_dependencies(built.updates):
            return index + 1, unmet, [array.write(index, x) for array, x in zip(arrays, built.outputs, strict=True)]

    length = tf.shape(stacks[plan.feeds[0]])[:1]
    steps = tf.reduce_min(tf.concat([length, limits], 0))  # without a limit, XLA makes this a constant
    handles = plan.written_variables()
    before = reads_of(handles)
    start = 0, 0, [tf.TensorArray(output.dtype, length[0]) for output in plan.outputs]
    done, unmet, arrays = tf.while_loop(lambda index, *_: index < steps, body, start, return_same_structure=True)
    results = [done, *(array.stack() for array in arrays)]
    if not rewrite.requirements:  # `before` goes unused, and costs nothing
        return results

    def put_back() -> tf.Tensor:
        stores_of(handles, before)
        return unmet

    return [*results, functional_cond(unmet > 0, put_back, lambda: unmet) if handles else unmet]


def xla_said(message: str) -> str:
    return f"XLA said: {' '.join(message.split()):.400}"


def in_new_thread(call: Callable[[], Result]) -> Result:
    """A ThreadPoolExecutor would refuse a worker thread that outlives the program's main one."""
    outcome: Future[Result] = Future()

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

"""Running a plan once for each slice of some stacks, in one XLA-compiled loop."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import Callables, Endpoints, Value
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Plan
from basic_model.execution.xla_rewrites import for_xla

Result = TypeVar("Result")


class XlaLoop:
    """The first `n_stacked` of the plan's feeds are stacked, and the others stay the same."""

    def __init__(self, plan: Plan, n_stacked: int) -> None:
        self._callables = Callables(partial(_endpoints, plan, n_stacked), on_calling_thread=True)
        self._compiled: set[tuple[Shape, ...]] = set()

    def run(
        self,
        session: tf.Session,
        arrays: Sequence[np.ndarray],
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
    ) -> list[Value]:
        shapes = tuple([array.shape for array in arrays])
        run = partial(self._callables.get(session, options), *arrays, run_metadata=metadata)
        # Compiling leaves its thread's heap in fragments, which would slow every later call by some percent.
        results = run() if shapes in self._compiled else _in_new_thread(run)
        self._compiled.add(shapes)
        return results


def _endpoints(plan: Plan, n_stacked: int, config: tf.ConfigProto) -> Endpoints:
    rewrite = for_xla(plan, has_threads=config.intra_op_parallelism_threads != 1)

    def body(index: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.TensorArray]]:
        outputs, updates = plan.build({feed: tf.gather(stack, index) for feed, stack in stacks.items()}, rewrite)
        with tf.control_dependencies(updates):
            return index + 1, [array.write(index, value) for array, value in zip(arrays, outputs, strict=True)]

    @tf.function(jit_compile=True, autograph=False)
    def loop() -> list[tf.Tensor]:
        length = tf.shape(stacks[plan.feeds[0]])[0]
        arrays = [tf.TensorArray(output.dtype, length) for output in plan.outputs]
        done, arrays = tf.while_loop(lambda index, _: index < length, body, (0, arrays), return_same_structure=True)
        return [done, *(array.stack() for array in arrays)]

    with tf.name_scope("repeat"):
        stacks = {
            feed: tf.placeholder(feed.dtype, tf.TensorShape([None]).concatenate(feed.shape))
            for feed in plan.feeds[:n_stacked]
        }
        done, *stacked = loop()
    return Endpoints([*stacks.values(), *plan.feeds[n_stacked:]], stacked, [done.op])


def _in_new_thread(call: Callable[[], Result]) -> Result:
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

"""`repeat`: the XLA loop where that works, and else one direct call for each slice."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import Value
from basic_model.execution.direct_call import DirectCall
from basic_model.execution.feeds import Feeds
from basic_model.execution.plan import Plan
from basic_model.execution.xla_limits import is_faster_uncompiled, why_not_compilable
from basic_model.execution.xla_loop import XlaLoop


class Repetition:
    """The first `n_stacked` of the plan's feeds are stacked. `reason` says why it runs call by call."""

    def __init__(self, plan: Plan, n_stacked: int, call: DirectCall) -> None:
        self._plan, self._n_stacked, self._call = plan, n_stacked, call
        self._feeds, self._loop = Feeds(plan.feeds), XlaLoop(plan, n_stacked)
        self._prefers_calls = is_faster_uncompiled(plan.subgraph)
        self.reason = None if self._prefers_calls else why_not_compilable(plan.subgraph)

    def run(
        self,
        session: tf.Session,
        values: Sequence[npt.ArrayLike],
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
    ) -> list[Value]:
        arrays = self._feeds.arrays(values)
        self._feeds.check_stacks(arrays, self._n_stacked)
        if not len(arrays[0]):
            return [_empty_stack(output) for output in self._plan.outputs]
        reason = self.reason
        if reason is None and not self._prefers_calls:
            try:
                return self._loop.run(session, arrays, options, metadata)
            except (tf.errors.OpError, ValueError, TypeError) as error:  # from compiling, so no variable has changed
                reason = f"XLA said: {' '.join(getattr(error, 'message', str(error)).split()):.400}"
        stacks, constants = arrays[: self._n_stacked], arrays[self._n_stacked :]
        rows = [self._call.run(session, [*row, *constants], options, metadata) for row in zip(*stacks, strict=True)]
        self.reason = reason  # only now: had the calls failed too, the fault was in the input
        return [_stack(column) for column in zip(*rows, strict=True)]


def _empty_stack(output: tf.Tensor) -> np.ndarray:
    sizes = [size or 0 for size in output.shape.as_list()] if output.shape.rank else []
    return np.zeros([0, *sizes], output.dtype.as_numpy_dtype)


def _stack(values: Sequence[Value]) -> np.ndarray:
    if isinstance(values[0], bytes):  # NumPy's own string type drops trailing zero bytes
        return np.array(values, object)
    if len({np.shape(value) for value in values}) > 1:
        return np.fromiter(values, object)
    return np.stack(values)

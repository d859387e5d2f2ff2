"""`repeat`: the XLA loop where that gives the same, and else one direct call for each slice."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import Value
from basic_model.execution.direct_call import DirectCall
from basic_model.execution.feeds import Feeds, Shape
from basic_model.execution.plan import Plan
from basic_model.execution.xla_limits import is_faster_uncompiled, why_not_compilable
from basic_model.execution.xla_loop import UnmetRequirementError, XlaLoop
from basic_model.execution.xla_rewrites.node import UncompilableError

# XLA keeps each program that it has compiled until the session closes. These bound their number.
MOST_SLICE_SHAPES = 8
MOST_OWN_LENGTHS = 3  # for each of those, besides the length 1. All others share one padded loop.
_MOST_PADDED_SLICES = 64
_MOST_PADDED_BYTES = 2**20


class Repetition:
    """The first `n_stacked` of the plan's feeds are stacked, and the others stay the same."""

    def __init__(self, plan: Plan, n_stacked: int, call: DirectCall) -> None:
        self._plan, self._n_stacked, self._call = plan, n_stacked, call
        self._feeds, self._loop = Feeds(plan.feeds), XlaLoop(plan, n_stacked)
        self._prefers_calls = is_faster_uncompiled(plan.subgraph)
        self._is_examined = False  # most functions are never repeated
        self._reason: str | None = None
        self._own_lengths: dict[tuple[Shape, ...], set[int]] = {}  # both by the shapes of one slice
        self._refusals: dict[tuple[Shape, ...], str] = {}

    def run(
        self,
        session: tf.Session,
        values: Sequence[npt.ArrayLike],
        options: tf.RunOptions | None,
        metadata: tf.RunMetadata | None,
    ) -> tuple[list[np.ndarray], str | None]:
        """The stacked outputs, and the reason to give if it went call by call."""
        arrays = self._feeds.arrays(values)
        stacks, constants = arrays[: self._n_stacked], arrays[self._n_stacked :]
        shapes = tuple([stack.shape[1:] for stack in stacks] + [constant.shape for constant in constants])
        length = self._feeds.common_length(stacks)
        if not length:
            return [_empty_stack(output) for output in self._plan.outputs], None
        if shapes not in self._own_lengths:
            self._feeds.check(shapes, self._n_stacked)
        parts: list[list[np.ndarray]] = []
        done, refusal, reason = 0, None, None if self._prefers_calls else self._why_not(shapes)
        try:
            while done < length and not (reason or self._prefers_calls):
                piece, limit = self._next_piece(stacks, done, shapes)
                parts.append(self._loop.run(session, [*piece, *constants], limit, options, metadata))
                done += limit or length
        except UnmetRequirementError as error:
            reason = str(error)
        except (tf.errors.DeadlineExceededError, tf.errors.CancelledError):  # the loop may have made its updates
            raise
        except tf.errors.OpError as error:  # from compiling, so no variable has changed
            reason = refusal = _xla_said(error.message)
        except (ValueError, TypeError, UncompilableError) as error:  # from building, whatever the shapes
            reason = self._reason = str(error) if isinstance(error, UncompilableError) else _xla_said(str(error))
        if done == length:
            return parts[0] if len(parts) == 1 else [np.concatenate(part) for part in zip(*parts, strict=True)], None
        rows = [list(row) for part in parts for row in zip(*part, strict=True)]
        try:
            for row in zip(*(stack[done:] for stack in stacks), strict=True):
                rows.append(self._call.run(session, [*row, *constants], options, metadata))
        except tf.errors.OpError:
            if refusal and not parts:  # the fault was in the input, which shouldn't use up a place
                self._own_lengths.pop(shapes, None)
            raise
        if refusal:
            self._refusals[shapes] = refusal
        return [_stack(column) for column in zip(*rows, strict=True)], reason

    def _why_not(self, shapes: tuple[Shape, ...]) -> str | None:
        if not self._is_examined:
            self._reason, self._is_examined = why_not_compilable(self._plan.subgraph), True
        if shapes not in self._own_lengths and len(self._own_lengths) >= MOST_SLICE_SHAPES:
            return f"its slices have had over {MOST_SLICE_SHAPES} shapes, and XLA would keep a program for each"
        return self._reason or self._refusals.get(shapes)

    def _next_piece(
        self, stacks: Sequence[np.ndarray], done: int, shapes: tuple[Shape, ...]
    ) -> tuple[Sequence[np.ndarray], int | None]:
        """The whole of `stacks` and None, or a padded piece and how many of its slices count."""
        length, own = len(stacks[0]), self._own_lengths.setdefault(shapes, {1})
        if length in own or len(own) <= MOST_OWN_LENGTHS:
            own.add(length)
            return stacks, None
        fitting = _MOST_PADDED_BYTES * length // max(sum(stack.nbytes for stack in stacks), 1)
        size = min(max(fitting, 2), _MOST_PADDED_SLICES)
        return [stack.take(range(done, done + size), 0, mode="clip") for stack in stacks], min(size, length - done)


def _xla_said(message: str) -> str:
    return f"XLA said: {' '.join(message.split()):.400}"


def _empty_stack(output: tf.Tensor) -> np.ndarray:
    sizes = [size or 0 for size in output.shape.as_list()] if output.shape.rank else []
    return np.zeros([0, *sizes], output.dtype.as_numpy_dtype)


def _stack(values: Sequence[Value]) -> np.ndarray:
    if isinstance(values[0], bytes):  # NumPy's own string type drops trailing zero bytes
        return np.array(values, object)
    if len({np.shape(value) for value in values}) > 1:
        return np.fromiter(values, object)
    return np.stack(values)

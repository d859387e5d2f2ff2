"""`repeat`: the XLA loop where that gives the same, and else one direct call for each slice."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.execution.callables import Value
from basic_model.execution.direct_call import DirectCall
from basic_model.execution.feeds import Feeds, Shape
from basic_model.execution.plan import Plan
from basic_model.execution.xla_limits import has_convolution, why_not_compilable
from basic_model.execution.xla_loop import UnmetRequirementError, XlaLoop, xla_said
from basic_model.execution.xla_rewrites.node import UncompilableError
from basic_model.graph.private_api import config_of

# XLA keeps each program that it has compiled until the session closes. These bound their number.
MOST_SLICE_SHAPES = 8
MOST_OWN_LENGTHS = 3  # for each of those, besides the length 1. All others share one padded loop.
_MOST_PADDED_SLICES = 64
_MOST_PADDED_BYTES = 2**20


class _Progress(NamedTuple):
    parts: list[list[np.ndarray]]  # the outputs of each piece of the stacks
    done: int  # slices
    reason: str | None = None  # why no more
    is_refusal: bool = False  # whether XLA refused these shapes


class Repetition:
    """The first `n_stacked` of the plan's feeds are stacked, and the others stay the same."""

    def __init__(self, plan: Plan, n_stacked: int, call: DirectCall) -> None:
        self._plan, self._n_stacked, self._call = plan, n_stacked, call
        self._feeds, self._loop = Feeds(plan.feeds), XlaLoop(plan, n_stacked)
        self._prefers_calls = False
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
        if not self._is_examined:
            self._examine(session)
        arrays = self._feeds.arrays(values, keep_rows=self._prefers_calls or bool(self._reason))
        stacks, constants = arrays[: self._n_stacked], arrays[self._n_stacked :]
        shapes = tuple([stack.shape[1:] for stack in stacks] + [constant.shape for constant in constants])
        length = self._feeds.common_length(stacks)
        if not length:
            return [_empty_stack(output) for output in self._plan.outputs], None
        if shapes not in self._own_lengths:
            self._feeds.check(shapes, self._n_stacked)
        loop = partial(self._loop.run, session, options=options, metadata=metadata)
        parts, done, reason, is_refusal = self._loop_over(stacks, constants, shapes, loop)
        if done == length:
            return parts[0] if len(parts) == 1 else [np.concatenate(part) for part in zip(*parts, strict=True)], None
        rows = [list(row) for part in parts for row in zip(*part, strict=True)]
        try:
            for index in range(done, length):
                rows.append(self._call.run(session, [*(item[index] for item in stacks), *constants], options, metadata))
        except tf.errors.OpError:
            if is_refusal and not parts:  # the fault was in the input, which shouldn't use up a place
                self._own_lengths.pop(shapes, None)
            raise
        if is_refusal and reason:
            self._refusals[shapes] = reason
        return [_stack(column) for column in zip(*rows, strict=True)], reason

    def _loop_over(
        self,
        stacks: Sequence[np.ndarray],
        constants: Sequence[np.ndarray],
        shapes: tuple[Shape, ...],
        loop: Callable[[list[np.ndarray], int | None], list[np.ndarray]],
    ) -> _Progress:
        """As far as the loop can be trusted."""
        if self._prefers_calls:
            return _Progress([], 0)
        if reason := self._why_not(shapes):
            return _Progress([], 0, reason)
        parts, done, length = [], 0, len(stacks[0])
        try:
            while done < length:
                piece, limit = self._next_piece(stacks, done, shapes)
                parts.append(loop([*piece, *constants], limit))
                done += limit or length
        except UnmetRequirementError as error:
            return _Progress(parts, done, str(error))
        except (tf.errors.DeadlineExceededError, tf.errors.CancelledError):  # the loop may have made its updates
            raise
        except tf.errors.OpError as error:  # from compiling, so no variable has changed
            return _Progress(parts, done, xla_said(error.message), is_refusal=True)
        except (ValueError, TypeError, UncompilableError) as error:  # from building, whatever the shapes
            self._reason = str(error) if isinstance(error, UncompilableError) else xla_said(str(error))
            return _Progress(parts, done, self._reason)
        return _Progress(parts, done)

    def _examine(self, session: tf.Session) -> None:
        self._prefers_calls = has_convolution(self._plan.subgraph) and not self._plan.gpu(config_of(session))
        self._reason, self._is_examined = why_not_compilable(self._plan.subgraph), True

    def _why_not(self, shapes: tuple[Shape, ...]) -> str | None:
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


def _empty_stack(output: tf.Tensor) -> np.ndarray:
    sizes = [size or 0 for size in output.shape.as_list()] if output.shape.rank else []
    return np.zeros([0, *sizes], output.dtype.as_numpy_dtype)


def _stack(values: Sequence[Value]) -> np.ndarray:
    if isinstance(values[0], bytes):  # NumPy's own string type drops trailing zero bytes
        return np.array(values, object)
    if len({np.shape(value) for value in values}) > 1:
        return np.fromiter(values, object)
    return np.stack(values)

"""Calling machine code. Inputs and outputs are copied through its arena, and it works on the variables in place."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.holds import HOLDS, Hold, Holds, holds_of
from basic_model.execution.backends.interface import DeclinedError, Value
from basic_model.execution.backends.native import machine
from basic_model.execution.backends.native.cache import cached
from basic_model.execution.backends.native.compiler import Compiled, Slot, compile_for
from basic_model.execution.backends.native.helpers import run_with_helpers
from basic_model.execution.computation import Computation, Loop
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import handles_of
from basic_model.execution.variables import Use, identity_of
from basic_model.graph.private_api import is_local_session
from basic_model.support.arrays import aligned_empty

FAILED = "compiling it failed"

# NumPy's own indexing methods. The runner for old programs replaces them with slower ones.
_get_items, _set_items = np.ndarray.__getitem__, np.ndarray.__setitem__


@contextmanager
def declining_on_faults() -> Iterator[None]:
    """Turn any error of compiling into a `DeclinedError`.

    Neither a fault of ours nor a system that runs no generated code should end a run that another back end can do.
    """
    try:
        yield
    except DeclinedError:
        raise
    except Exception as error:
        raise DeclinedError(f"{FAILED}: {error!r:.300}") from error


@declining_on_faults()
def native_call(
    computation: Computation, shapes: Sequence[Shape], n_threads: int, handles: Sequence[tf.Tensor] | None = None
) -> "NativeCall":
    """Compile a computation, or take it from the cache. It runs on `handles`, by default its own variables."""
    processor = machine.host()
    compile_it = partial(compile_for, processor, computation, shapes, n_threads)
    if handles is None:
        handles = handles_of(computation)
    compiled = cached(computation, (list(shapes), processor, n_threads), compile_it)
    return NativeCall(compiled, handles, computation.n_stacked if isinstance(computation, Loop) else 0)


def declined_for_options() -> DeclinedError:
    """The error for a call with `options` or `run_metadata`, which only the session can honour."""
    return DeclinedError("it has options or metadata, which are the session's", is_slower=True, is_for_now=True)


class _Arena:
    """The memory for the calls in one session, and views of the inputs and outputs in it."""

    def __init__(self, compiled: Compiled) -> None:
        self._memory = aligned_empty(compiled.arena_size)
        self.address = self._memory.ctypes.data
        self.inputs = list(map(self._view, compiled.inputs))
        self.outputs = list(map(self._view, compiled.outputs))
        # A session gives a scalar as a NumPy number, and not as an array.
        self.getters = [view.copy if view.ndim else partial(_get_items, view, ()) for view in self.outputs]

    def cut_to(self, length: int, n_stacked: int) -> tuple[list[np.ndarray], list[Callable[[], Value]]]:
        """Set the length of a `repeat`, whose loop has room for more. Gives the inputs and getters of that length."""
        limit, *inputs = self.inputs
        limit.fill(length)
        inputs[:n_stacked] = [view[:length] for view in inputs[:n_stacked]]
        return inputs, [view[:length].copy for view in self.outputs]

    def _view(self, slot: Slot) -> np.ndarray:
        return np.ndarray(slot.shape, slot.dtype, self._memory, slot.offset, slot.strides)


class NativeCall:
    """Runs compiled code on the variables behind `handles`. `n_stacked` is as in `Loop`."""

    def __init__(self, compiled: Compiled, handles: Sequence[tf.Tensor], n_stacked: int) -> None:
        self._n_stacked = n_stacked
        self.variables = {identity_of(handle): handle for handle in handles}
        names = list(self.variables)
        self.use = Use(frozenset(names), frozenset(names[position] for position in compiled.changed_variables))
        self._compiled = compiled
        self._library = machine.Library(compiled.code)
        self._run: Callable[..., int] = self._library.run
        if compiled.n_threads > 1:
            self._run = partial(run_with_helpers, self._library.run, compiled.n_threads)
        self._arenas: weakref.WeakKeyDictionary[Holds, _Arena] = weakref.WeakKeyDictionary()

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        if options is not None or metadata is not None:
            raise declined_for_options()
        holds = session.__dict__.get(HOLDS) or holds_of(session)
        with holds.lock:
            known = holds.current.get(self)
            hold = known or self._take(session, holds)
            arena, addresses = hold.prepared
            inputs, getters = arena.inputs, arena.getters
            if self._n_stacked:
                inputs, getters = arena.cut_to(len(values[0]), self._n_stacked)
            for view, value in zip(inputs, values):  # noqa: B905
                _set_items(view, ..., value)
            unmet = self._run(arena.address, addresses, None)
            if known is None:
                holds.after_taking(session)
            if unmet:
                raise DeclinedError(self._compiled.requirements[unmet - 1], is_about_values=True)
            return [get() for get in getters]

    def _take(self, session: tf.Session, holds: Holds) -> Hold:
        # A function may be called with another session than the one for which it was compiled.
        if not is_local_session(session):
            raise DeclinedError("its session is a wrapper, or runs elsewhere", is_slower=True, is_for_now=True)
        arrays = holds.take(session, self)
        if holds not in self._arenas:
            self._arenas[holds] = _Arena(self._compiled)
        addresses = (ctypes.c_void_p * len(arrays))(*[array.address for array in arrays])
        holds.current[self] = Hold(arrays, (self._arenas[holds], addresses))
        return holds.current[self]

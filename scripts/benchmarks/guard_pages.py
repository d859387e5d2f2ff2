"""Native code with a forbidden page on both sides of each buffer and variable, so that a stray access ends the process.

A buffer touches either the page before it or the page after it. Constants lie in the code itself, and have no guards.
"""

import ctypes
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

import numpy as np

from basic_model.execution.backends import holds
from basic_model.execution.backends.native import call, compiler
from basic_model.execution.backends.native.kernels import Buffer, Routine
from basic_model.execution.backends.native.lay_out import lay_out

_NO_ACCESS = 0
_LIBC = ctypes.CDLL(None, use_errno=True)


class _Layout(int):
    """A size in bytes that also says where the guards and the buffers lie, so that it can pass for an arena's size."""

    guards: list[int]
    offsets: list[int]


@contextmanager
def guarded(at_ends: bool) -> Iterator[None]:
    """Guard the native code that is compiled and run in this block. The cache on disk must be out of use."""
    placed = holds._placed

    def lay_out_apart(routine: Routine) -> int:
        lay_out(routine)
        homes = {buffer.home for buffer in _buffers_in(routine, set())}
        buffers = [buffer for buffer in homes if buffer.kind not in ("variable", "table")]
        layout = _layout([buffer.n_bytes for buffer in buffers], at_ends)
        for buffer, offset in zip(buffers, layout.offsets, strict=True):
            buffer.offset = offset
        return layout

    def placed_apart(array: np.ndarray) -> holds.Placed:
        layout = _layout([array.nbytes], at_ends)
        copy: np.ndarray = np.ndarray(array.shape, array.dtype, _memory(layout), layout.offsets[0])
        copy[...] = array
        return placed(copy)

    with (
        mock.patch.object(compiler, "lay_out", lay_out_apart),
        mock.patch.object(call, "aligned_empty", _memory),
        mock.patch.object(holds, "_placed", placed_apart),
    ):
        yield


def _buffers_in(item: object, seen: set[int]) -> Iterator[Buffer]:
    """All the buffers among a routine's statements, kernels and elements."""
    if isinstance(item, Buffer):
        yield item
    elif id(item) not in seen:
        seen.add(id(item))
        parts = item if isinstance(item, list | tuple) else getattr(item, "__dict__", {}).values()
        for part in parts:
            yield from _buffers_in(part, seen)


def _layout(sizes: Sequence[int], at_ends: bool) -> _Layout:
    guards, offsets = [0], []
    for size in sizes:
        start = guards[-1] + mmap.PAGESIZE
        slack = -size % mmap.PAGESIZE
        offsets.append(start + slack if at_ends else start)
        guards.append(start + size + slack)
    layout = _Layout(guards[-1] + mmap.PAGESIZE)
    layout.guards, layout.offsets = guards, offsets
    return layout


def _memory(layout: _Layout) -> np.ndarray:
    memory = np.frombuffer(mmap.mmap(-1, layout), np.uint8)
    # A read of what was never written then gives NaN or -1.
    memory[:] = 0xFF
    for guard in layout.guards:
        if _LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + guard), ctypes.c_size_t(mmap.PAGESIZE), _NO_ACCESS):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    return memory

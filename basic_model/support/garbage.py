"""Keeping Python's garbage collector off TensorFlow's half a million objects, which take it 0.3 s to search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil

_GROWTH_WORTH_A_SEARCH = 1.25
_KEEPS_LEFTOVERS = ContextVar("keeps_leftovers", default=False)
_bytes_when_searched = 0


@contextmanager
def collecting_leftovers() -> Iterator[None]:
    """Free a run's graph and replay buffer after this block, and before it those that a failed run has left.

    Python's collector wouldn't start by itself: it counts objects and not their bytes, and doesn't count frozen ones.
    """
    _collect_if_grown()
    yield
    if not _KEEPS_LEFTOVERS.get():
        _collect_if_grown()


@contextmanager
def keeping_leftovers() -> Iterator[None]:
    """Skip the collection after a run with which the process ends, as exiting frees the memory sooner."""
    token = _KEEPS_LEFTOVERS.set(True)
    try:
        yield
    finally:
        _KEEPS_LEFTOVERS.reset(token)


def _collect_if_grown() -> None:
    global _bytes_when_searched
    process = psutil.Process()
    if gc.isenabled() and 0 < _GROWTH_WORTH_A_SEARCH * _bytes_when_searched < process.memory_info().rss:
        gc.collect()
        _bytes_when_searched = 0
    _bytes_when_searched = _bytes_when_searched or process.memory_info().rss


@contextmanager
def existing_objects_frozen() -> Iterator[None]:
    """In this block only new objects are searched. A freeze of the user's own is left as it is."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def collection_paused() -> Iterator[None]:
    """Turn the collector off for a block that makes many lasting objects, and hardly any garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Freezing and unfreezing moves the new objects to the oldest generation, without a search.
        with existing_objects_frozen():
            if was_enabled:
                gc.enable()

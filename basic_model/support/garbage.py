"""Keeping Python's garbage collector off TensorFlow's half a million objects, which take it 0.3 s to search."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_blocks_when_searched = 0


def collect_what_has_thawed() -> None:
    """Python searches old objects once a quarter more have joined them, but doesn't count those that were frozen.

    So without this, the graphs of a notebook's earlier runs would never be freed.
    """
    global _blocks_when_searched
    if gc.isenabled() and 0 < 1.25 * _blocks_when_searched < sys.getallocatedblocks():
        gc.collect()
        _blocks_when_searched = 0
    _blocks_when_searched = _blocks_when_searched or sys.getallocatedblocks()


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
    """For a block that makes many lasting objects and no garbage to speak of."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        with existing_objects_frozen():  # they thaw into the oldest generation, unsearched
            if was_enabled:
                gc.enable()

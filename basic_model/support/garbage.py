"""Keeping Python's garbage collector off TensorFlow's half a million objects, which take it 0.3 s to search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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

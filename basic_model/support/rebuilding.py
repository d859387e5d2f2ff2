"""Refusing a new agent for a fault that a stored run may have. That run must still open, and act as it did."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from basic_model.support.errors import InputError

_IS_REBUILDING = ContextVar("is_rebuilding", default=False)


@contextmanager
def rebuilding() -> Iterator[None]:
    """An agent that is built in this block belongs to a run that has already been started."""
    token = _IS_REBUILDING.set(True)
    try:
        yield
    finally:
        _IS_REBUILDING.reset(token)


def is_rebuilding() -> bool:
    return _IS_REBUILDING.get()


def refuse_new_agent(problem: str) -> None:
    """Raise for a new agent. That of a stored run is built as it was trained, with a warning."""
    if not is_rebuilding():
        raise InputError(problem)
    warnings.warn(f"This run is opened as it was trained, but a new one would be refused. {problem}", stacklevel=2)

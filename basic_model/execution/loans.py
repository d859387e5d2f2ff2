"""Sessions whose weights and random draws are on loan to NumPy. Any other use of one ends the loan first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

LOANS: dict[tf.Session, Callable[[], None]] = {}  # what ends each


def end_loan(session: tf.Session) -> None:
    if end := LOANS.pop(session, None):
        end()


@contextmanager
def on_loan(session: tf.Session, end: Callable[[], None]) -> Iterator[None]:
    end_loan(session)
    LOANS[session] = end
    try:
        yield
    finally:
        end_loan(session)

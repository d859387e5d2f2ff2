"""The hook through which functions and programs report their inputs. `LatestInputs` uses it."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Block
from basic_model.execution.nests import Nest, Structure
from basic_model.execution.plan import Plan


class ProgramCall(NamedTuple):
    """One call of a `Program`.

    Attributes:
        session: The session that it runs on.
        block: The computation into which the program was traced.
        build: The program's Python, with the call's constants bound.
        structure: The structure of the inputs.
        arrays: The leaves of the inputs.
    """

    session: tf.Session
    block: Block
    build: Callable[..., Nest]
    structure: Structure
    arrays: Sequence[np.ndarray]


class Watcher(Protocol):
    """An observer that is told of each call before it is made. That may be at every step, so it must be quick."""

    def note_call(self, plan: Plan, values: Sequence[Any], n_stacked: int = 0) -> None:
        """A function is called. In a `repeat`, the first `n_stacked` values are stacks."""

    def note_program(self, call: ProgramCall) -> None:
        """A program is called."""


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

"""What a back end is: it compiles a computation for given shapes, or says why not."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Computation
from basic_model.execution.feeds import Shape

# What a session gives for a tensor.
Value = np.ndarray | np.generic | bytes


class DeclinedError(Exception):
    """A back end doesn't take a computation, and has changed nothing. The message says why.

    Attributes:
        is_slower: Another back end is the better one for it, so there is nothing to warn of.
        is_about_values: The values of this call need TensorFlow's own kernels. The next call may be taken.
        is_for_now: Another back end should have this call, but the next may be taken.
    """

    def __init__(
        self, reason: str, *, is_slower: bool = False, is_about_values: bool = False, is_for_now: bool = False
    ) -> None:
        super().__init__(reason)
        self.is_slower = is_slower
        self.is_about_values = is_about_values
        self.is_for_now = is_for_now

    @property
    def is_passing(self) -> bool:
        """Whether the reason holds only for this call, so that the back end is asked again next time."""
        return self.is_about_values or self.is_for_now


class Executable(Protocol):
    """A computation, ready to run on inputs of certain shapes. It doesn't keep a session alive."""

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        """The outputs, for arrays of the right types and shapes. A loop's stacks may also be `Rows`.

        An executable that keeps variables outside the session between its calls declares them: see `holds.py`.

        Raises:
            DeclinedError: It has found only now that it can't give the right result.
        """


class Usage(NamedTuple):
    """What a back end is told besides the computation."""

    # Whether it is known that many calls will come, as of a policy.
    is_frequent: bool
    # Runs another computation, such as a part of this one, on whichever back end takes that.
    delegate: Callable[[Computation], Executable]


class Backend(ABC):
    """One way to run computations. An instance serves one computation, and does no work until it is asked to compile.

    It must give what `Session.run` gives, within rounding, and decline whatever that raises for.
    """

    name: ClassVar[str]

    def __init__(self, computation: Computation, usage: Usage) -> None:
        self.computation = computation
        self.usage = usage

    @abstractmethod
    def compile(self, session: tf.Session, shapes: Sequence[Shape]) -> Executable:
        """Prepare the computation for inputs of these shapes. It may add ops, and is called under `GRAPH_LOCK`.

        Raises:
            DeclinedError: It can't, or it would be slower than a later back end.
        """

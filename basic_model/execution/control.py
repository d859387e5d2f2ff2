"""What the Python of a `Program` can use besides functions and TensorFlow's ops: loops, conditions and requirements."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.nests import Nest
from basic_model.execution.plan import Plan
from basic_model.execution.tracing import ACTIVE, Carry, ScanBody, Trace
from basic_model.support.errors import InputError


def is_tracing() -> bool:
    """Whether this code is part of a program, and so has tensors in place of arrays."""
    return ACTIVE.get() is not None


def scan(
    body: ScanBody,
    start: Carry,
    length: int,
    *,
    limit: int | tf.Tensor | None = None,
    until: Callable[[Carry], tf.Tensor] | None = None,
) -> tuple[Carry, Nest]:
    """A loop of a program, in which functions can be called.

    With `limit` or `until` it can stop early, and then also stops after a step that has left a requirement unmet.

    Args:
        body: `body(index, carry)` gives the next carry, and a nest of outputs.
        start: The first carry: a nest, which keeps its structure, types and shapes.
        length: The most steps that it makes.
        limit: A smaller number of steps, which may be a tensor.
        until: `until(carry)` is called before each step, and ends the loop if it is true.

    Returns:
        The last carry, and the outputs stacked as `[length, ...]`. Those of steps that weren't made are zeros.
    """
    trace = _active("scan")
    if limit is None and until is None:
        return trace.scan(body, start, length, None)

    def goes_on(index: tf.Tensor, carry: Carry) -> tf.Tensor:
        answer = index < tf.cast(length if limit is None else limit, tf.int32)
        if until is not None:
            answer &= tf.logical_not(until(carry))
        return answer

    return trace.scan(body, start, length, goes_on)


def cond(condition: bool | tf.Tensor, then: Callable[[], Nest], otherwise: Callable[[], Nest]) -> Nest:
    """A choice in a program. It is like `tf.cond`, for branches that may call functions.

    Args:
        condition: A boolean scalar.
        then: Builds the branch for a true condition, and gives a nest of tensors.
        otherwise: Builds the other branch, whose nest has the same structure, types and shapes.

    Returns:
        The nest of the branch that was taken.
    """
    return _active("cond").cond(condition, then, otherwise)


def when(condition: bool | tf.Tensor, action: Callable[[], object]) -> None:
    """Do something if a condition holds, inside a program or outside.

    Args:
        condition: A boolean scalar.
        action: Calls functions for their updates. Its result is dropped.
    """

    def act() -> None:
        action()

    if is_tracing():
        cond(condition, act, lambda: None)
    elif condition:
        act()


def require(condition: tf.Tensor, fault: str) -> None:
    """Undo the program's whole call, and raise `UnmetRequirementError`, unless a condition holds.

    Args:
        condition: Booleans of any shape, which must all be true.
        fault: The error's message.
    """
    _active("require").require(condition, fault)


def call(plan: Plan, values: Sequence[Any]) -> list[tf.Tensor]:
    """Run a plan at this point of a program, on a value for each of its feeds."""
    return _active("call").call(plan, values)


def _active(name: str) -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise InputError(f"`{name}` works only in the Python of a Program.")
    return trace

"""Calls of functions as ops of one larger XLA program, in the order in which Python makes them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import tensorflow.compat.v1 as tf

from basic_model.execution.plan import Plan
from basic_model.execution.rows import Rows
from basic_model.execution.xla_limits import has_convolution, why_not_compilable
from basic_model.execution.xla_rewrites import for_xla
from basic_model.execution.xla_rewrites.node import UncompilableError
from basic_model.graph.private_api import functional_cond

Carry = TypeVar("Carry")

ACTIVE: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class SlowerInXlaError(UncompilableError):
    """The ordinary kernels are the faster way, so there is nothing to warn of."""


class Trace:
    """While it is `active`, a `Function` takes tensors, and builds its plan where it is called.

    `unmet` is the number, from 1, of the first of `requirements` that hasn't held, or 0. Each call waits for that
    tensor and makes the next, which is what keeps them in order.
    """

    def __init__(self, config: tf.ConfigProto) -> None:
        self._config = config
        self.unmet = tf.constant(0)
        self.requirements: list[str] = []
        self.written: dict[str, tf.Tensor] = {}  # the handles of the variables that it may change

    @contextmanager
    def active(self) -> Iterator[None]:
        token = ACTIVE.set(self)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def require(self, condition: tf.Tensor, fault: str) -> None:
        """Nothing that the program does counts unless all of `condition` is true."""
        self.requirements.append(fault)
        self._note(tf.where_v2(tf.reduce_all(condition), 0, len(self.requirements)))

    def require_all(self, faults: Sequence[str], added: Sequence[tf.Tensor]) -> None:
        """Take over the requirements of an `Editor`, given the tensors that it has added to a copy."""
        for number in added:
            self._note(tf.where_v2(number > 0, number + len(self.requirements), 0))
        self.requirements += faults

    def call(self, plan: Plan, values: Sequence[Any]) -> list[tf.Tensor]:
        if has_convolution(plan.subgraph) and not plan.gpu(self._config):
            raise SlowerInXlaError("it has convolutions")
        if reason := why_not_compilable(plan.subgraph):
            raise UncompilableError(reason)
        self.written |= {handle.name: handle for handle in plan.written_variables()}
        inputs = {feed: tf.cast(value, feed.dtype) for feed, value in zip(plan.feeds, values, strict=True)}
        rewrite = for_xla(plan, self._config)
        with tf.control_dependencies([self.unmet]):
            built = plan.build(inputs, rewrite)
        self.require_all(rewrite.requirements, built.added)
        with tf.control_dependencies([*built.outputs, *built.updates]):
            self.unmet = tf.identity(self.unmet)
        return built.outputs

    def repeat(self, plan: Plan, stacks: Sequence[Any], constants: Sequence[Any]) -> list[tf.Tensor]:
        def call(index: tf.Tensor, _: None) -> tuple[None, list[tf.Tensor]]:
            return None, self.call(plan, [*(_slice(stack, index) for stack in stacks), *constants])

        return self.scan(call, None, int(stacks[0].shape[0]))[1]

    def scan(
        self, body: Callable[[tf.Tensor, Carry], tuple[Carry, Any]], start: Carry, length: int, limit: Any = None
    ) -> tuple[Carry, Any]:
        """`body(index, carry)` gives the next carry, and a nest of outputs. Returns the last, and those stacked.

        With a `limit` it stops there, or after the step in which a requirement was unmet.
        """
        if length == 1 and limit is None:
            carry, outputs = body(tf.constant(0), start)
            return carry, _mapped(lambda output: tf.expand_dims(output, 0), outputs)
        first = [tf.constant(0), self.unmet, *map(tf.convert_to_tensor, leaves(start))]
        structures = []

        def step(index: tf.Tensor, unmet: tf.Tensor, *carried: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
            self.unmet = unmet
            carry, outputs = body(index, packed_like(start, carried))
            structures.append(outputs)
            carried_on = zip(leaves(carry), carried, strict=True)
            kept = [tf.ensure_shape(tf.convert_to_tensor(new, old.dtype), old.shape) for new, old in carried_on]
            return [index + 1, self.unmet, *kept], leaves(outputs)

        # A function first, as a loop must know the types of its outputs before its body is built.
        traced = tf.function(step, autograph=False).get_concrete_function(*map(tf.TensorSpec.from_tensor, first))

        def loop_body(state: list[tf.Tensor], arrays: list[tf.TensorArray]) -> tuple[list[Any], list[Any]]:
            following, outputs = traced(*state)
            return following, [array.write(state[0], output) for array, output in zip(arrays, outputs, strict=True)]

        def goes_on(state: list[tf.Tensor], _: Any) -> tf.Tensor:
            return state[0] < length if limit is None else (state[0] < limit) & tf.equal(state[1], 0)

        empty = [tf.TensorArray(item.dtype, length, element_shape=item.shape) for item in traced.structured_outputs[1]]
        (_, self.unmet, *last), arrays = tf.while_loop(goes_on, loop_body, (first, empty), return_same_structure=True)
        return packed_like(start, last), packed_like(structures[0], [array.stack() for array in arrays])

    def cond(self, condition: tf.Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """`tf.cond`, for branches that call functions."""
        before = self.unmet

        def branch(build: Callable[[], Any]) -> tuple[Any, tf.Tensor]:
            self.unmet = before
            return build(), self.unmet

        result, self.unmet = functional_cond(condition, partial(branch, then), partial(branch, otherwise))
        return result

    def _note(self, number: tf.Tensor) -> None:
        self.unmet = tf.where_v2(self.unmet > 0, self.unmet, number)


def when(condition: Any, action: Callable[[], object]) -> None:
    """`if condition: action()`, for a function without outputs. While tracing, the condition is a tensor."""
    if trace := ACTIVE.get():
        trace.cond(tf.cast(condition, tf.bool), action, list)
    elif condition:
        action()


def leaves(nest: Any) -> list[Any]:
    """Those that aren't None."""
    return [leaf for leaf in tf.nest.flatten(nest) if leaf is not None]


def packed_like(nest: Any, values: Sequence[Any]) -> Any:
    """`nest`, with `values` in place of its `leaves`."""
    remaining = iter(values)
    return _mapped(lambda _: next(remaining), nest)


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    return tf.nest.map_structure(lambda leaf: None if leaf is None else function(leaf), nest)


def _slice(stack: Any, index: tf.Tensor) -> tf.Tensor:
    if isinstance(stack, Rows):
        return tf.gather(stack.source, tf.gather(stack.numbers, index))
    return tf.gather(stack, index)

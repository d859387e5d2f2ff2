"""Turning the Python of a program into a computation, by running it once on tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.blocks import Recorder
from basic_model.execution.computation import Block, Branch, Loop, placeholders_for, specs_of
from basic_model.execution.feeds import check_shape, common_length
from basic_model.execution.nests import Nest, Structure, flatten, leaves_like, map_leaves, unflatten
from basic_model.execution.plan import Glue, Plan
from basic_model.execution.rollback import Rollback
from basic_model.execution.rows import Rows
from basic_model.support.errors import InputError

Carry = TypeVar("Carry")
ScanBody = Callable[[tf.Tensor, Carry], tuple[Carry, Nest]]
# Whether a loop goes on, given the index of the next step and its carry.
GoesOn = Callable[[tf.Tensor, Carry], tf.Tensor]

# The trace of the program whose Python is running.
ACTIVE: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Traced(NamedTuple):
    """A program, traced for inputs of given shapes.

    Attributes:
        block: Its computation. If there are `faults`, the last output is the number of an unmet requirement, from 1, or
            else 0.
        structure: The structure of its outputs.
        faults: The message of each `require`.
    """

    block: Block
    structure: Structure
    faults: list[str]


class Trace:
    """Runs the Python of a program once, to learn what it does. Its functions must be of `graph`."""

    def __init__(self, graph: tf.Graph) -> None:
        self._graph = graph
        with graph.as_default():
            self._recorder = Recorder()
        self._plans: list[Plan] = []
        self._faults: list[str] = []
        # The number, from 1, of the first requirement that hasn't held, or 0. Loops and branches pass it along.
        self._unmet: tf.Tensor = None

    @contextmanager
    def active(self) -> Iterator[None]:
        token = ACTIVE.set(self)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def program(self, build: Callable[[list[tf.Tensor]], Nest], specs: Sequence[tf.TensorSpec]) -> Traced:
        """Trace `build` for inputs of these specs."""
        structure = Structure()

        def whole(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
            nonlocal structure
            self._unmet = tf.constant(0)
            outputs, structure = flatten(map_leaves(self.as_tensor, build(inputs)))
            if not self._faults:
                return outputs
            self._roll_back_if(self._unmet > 0)
            return [*outputs, self._unmet]

        with self._graph.as_default(), self._recorder.graph.as_default(), self.active():
            body = self._recorder.body(specs, whole)
        if body.captured:
            raise InputError(
                "The ops of a program can't use a tensor or variable of the model's graph, or a tensor outside the "
                "scan or cond that made it. Get the first by calling a function, and return the second from there."
            )
        return Traced(body.block([]), structure, self._faults)

    def as_tensor(self, value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
        if not tf.is_tensor(value):
            return tf.constant(np.asarray(value, dtype and dtype.as_numpy_dtype))
        if getattr(value, "graph", None) is not self._recorder.graph:
            value = tf.identity(value)
        return tf.cast(value, dtype or value.dtype)

    def call(self, plan: Plan, values: Sequence[Any]) -> list[tf.Tensor]:
        if not isinstance(plan, Glue) and any(result.graph is not self._graph for result in plan.subgraph.results):
            raise InputError("A program can call only the functions of its own session's graph.")
        arguments = []
        for spec, value in zip(plan.input_specs, values, strict=True):
            argument = self.as_tensor(value, spec.dtype)
            check_shape(spec, argument.shape)
            arguments.append(argument)
        self._plans.append(plan)
        return self._recorder.step(plan, arguments, plan.output_specs_for(specs_of(arguments)))

    def repeat(self, plan: Plan, stacks: Sequence[Any], constants: Sequence[Any]) -> list[tf.Tensor]:
        specs = plan.input_specs[: len(stacks)]
        stacks = [
            stack if isinstance(stack, Rows) else self.as_tensor(stack, spec.dtype)
            for spec, stack in zip(specs, stacks, strict=True)
        ]

        def step(index: tf.Tensor, _: None) -> tuple[None, list[tf.Tensor]]:
            return None, self.call(plan, [*(_slice(stack, index) for stack in stacks), *constants])

        return self.scan(step, None, common_length(specs, [stack.shape for stack in stacks]), None)[1]

    def scan(self, step: ScanBody, start: Carry, length: int, goes_on: GoesOn | None) -> tuple[Carry, Nest]:
        values, carry_structure = flatten(start)
        values = [self.as_tensor(tf.convert_to_tensor(value)) for value in values]
        output_structure = Structure()

        def loop_carry(index: tf.Tensor, carry: list[tf.Tensor]) -> list[tf.Tensor]:
            """All that the loop carries: whether to go on, the unmet requirement, and then the caller's carry."""
            if goes_on is None:
                return [self._unmet, *carry]
            flag = goes_on(index, unflatten(carry_structure, carry)) & tf.equal(self._unmet, 0)
            return [flag, self._unmet, *carry]

        first = loop_carry(tf.constant(0), values)
        n_own = len(first) - len(values)

        def one_step(parameters: list[tf.Tensor]) -> list[tf.Tensor]:
            nonlocal output_structure
            index, *carried = parameters
            self._unmet = carried[n_own - 1]
            carry, outputs = step(index, unflatten(carry_structure, carried[n_own:]))
            rows, output_structure = flatten(map_leaves(self.as_tensor, outputs))
            following = self._leaves_like(carry_structure, values, carry, "The carry of a scan")
            return [*loop_carry(index + 1, following), *rows]

        body = self._recorder.body([tf.TensorSpec([], tf.int32), *specs_of(first)], one_step)
        loop = Loop(body.block(body.captured), n_carried=len(first), length=length, stops=goes_on is not None)
        results = self._recorder.step(loop, [*first, *body.captured])
        self._unmet = results[n_own - 1]
        last = unflatten(carry_structure, results[n_own : len(first)])
        return last, unflatten(output_structure, results[len(first) :])

    def cond(self, condition: bool | tf.Tensor, then: Callable[[], Nest], otherwise: Callable[[], Nest]) -> Nest:
        flag = self.as_tensor(condition, tf.bool)
        unmet_before = self._unmet
        structure = Structure()

        def first_branch(_: list[tf.Tensor]) -> list[tf.Tensor]:
            nonlocal structure
            values, structure = flatten(then())
            return [*(self.as_tensor(tf.convert_to_tensor(value)) for value in values), self._unmet]

        def second_branch(_: list[tf.Tensor]) -> list[tf.Tensor]:
            self._unmet = unmet_before
            values = self._leaves_like(structure, first.outputs[:-1], otherwise(), "The result of a cond")
            return [*values, self._unmet]

        first = self._recorder.body([], first_branch)
        second = self._recorder.body([], second_branch)
        captured = list({tensor.name: tensor for tensor in first.captured + second.captured}.values())
        branch = Branch(first.block(captured), second.block(captured))
        *results, self._unmet = self._recorder.step(branch, [flag, *captured])
        return unflatten(structure, results)

    def require(self, condition: tf.Tensor, fault: str) -> None:
        self._faults.append(fault)
        number = tf.where_v2(tf.reduce_all(condition), 0, len(self._faults))
        self._unmet = tf.where_v2(self._unmet > 0, self._unmet, number)

    def _leaves_like(self, structure: Structure, models: list[tf.Tensor], nest: Nest, what: str) -> list[tf.Tensor]:
        """The leaves of `nest`, as tensors of the types and shapes of `models`."""
        tensors = []
        try:
            for value, model in zip(leaves_like(structure, nest), models, strict=True):
                tensor = self.as_tensor(tf.convert_to_tensor(value, model.dtype))
                if not tensor.shape.is_subtype_of(model.shape):
                    tensor = tf.ensure_shape(tensor, model.shape)
                tensors.append(tensor)
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must always have one structure, and the same types and shapes: {error}") from None
        return tensors

    def _roll_back_if(self, condition: tf.Tensor) -> None:
        rollback = Rollback(self._plans)
        if rollback.handles:
            before = placeholders_for(rollback.read.output_specs)
            self._recorder.first_step(rollback.read, before)
            self._recorder.step(rollback.store_if, [condition, *before])


def _slice(stack: tf.Tensor | Rows, index: tf.Tensor) -> tf.Tensor:
    if isinstance(stack, Rows):
        return tf.gather(stack.source, tf.gather(stack.numbers, index))
    return tf.gather(stack, index)

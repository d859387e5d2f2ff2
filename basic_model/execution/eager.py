"""Running the Python of a program on eager tensors, without tracing it. That suits shapes which may not recur."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.nests import Nest, flatten, leaves_like, map_leaves, unflatten
from basic_model.execution.plan import Plan
from basic_model.execution.runner import runner_for
from basic_model.execution.tracing import Carry, GoesOn, ScanBody, Trace
from basic_model.graph.private_api import eager_mode
from basic_model.support.errors import InputError


class EagerRun(Trace):
    """Makes each call in place of recording it, so that nothing is added to the graph for new shapes."""

    def __init__(self, session: tf.Session) -> None:
        self._session = session

    def run(self, build: Callable[..., Nest], inputs: Sequence[Nest]) -> Nest:
        """What `build(*inputs)` gives, as arrays."""
        with eager_mode(), tf.device("/CPU:0"), self.active():
            outputs = build(*map_leaves(self.as_tensor, inputs))
        return map_leaves(np.array, outputs)

    def as_tensor(self, value: Any, dtype: tf.DType | None = None) -> tf.Tensor:
        return tf.convert_to_tensor(value if tf.is_tensor(value) else np.asarray(value), dtype)

    def call(self, plan: Plan, values: Sequence[Any]) -> list[tf.Tensor]:
        results = runner_for(plan).run(self._session, values)
        return list(map(tf.convert_to_tensor, results))

    def repeat(self, plan: Plan, stacks: Sequence[Any], constants: Sequence[Any]) -> list[tf.Tensor]:
        # `Rows` is a dataclass, so this converts both of its arrays.
        arrays = [stack if isinstance(stack, list) else map_leaves(np.asarray, stack) for stack in stacks]
        results = runner_for(plan, len(stacks)).run(self._session, [*arrays, *constants])
        return list(map(tf.convert_to_tensor, results))

    def scan(self, step: ScanBody, start: Carry, length: int, goes_on: GoesOn | None) -> tuple[Carry, Nest]:
        first, carry_structure = flatten(map_leaves(tf.convert_to_tensor, start))
        carry = unflatten(carry_structure, first)
        rows = []
        for index in map(tf.constant, range(length)):
            if goes_on is not None and not goes_on(index, carry):
                break
            carry, outputs = step(index, carry)
            pairs = zip(leaves_like(carry_structure, carry), first, strict=True)
            carry = unflatten(carry_structure, [tf.convert_to_tensor(new, old.dtype) for new, old in pairs])
            rows.append(map_leaves(self.as_tensor, outputs))
        model, structure = flatten(rows[0] if rows else self._zeros_for(step, carry))
        table = [leaves_like(structure, row) for row in rows]
        # One row too many, as an empty list can't be stacked.
        table += [list(map(tf.zeros_like, model))] * (length + 1 - len(rows))
        return carry, unflatten(structure, [tf.stack(column)[:length] for column in zip(*table, strict=True)])

    def cond(self, condition: bool | tf.Tensor, then: Callable[[], Nest], otherwise: Callable[[], Nest]) -> Nest:
        return map_leaves(tf.convert_to_tensor, then() if condition else otherwise())

    def require(self, condition: tf.Tensor, fault: str) -> None:
        raise InputError(
            f"The program can't be undone for {fault!r}, as it had no `require` for the shapes that it was first "
            "called with. Call `require` for all shapes and constants."
        )

    def _zeros_for(self, step: ScanBody, carry: Nest) -> Nest:
        """Zeros in the shape of a step's outputs, for a loop that made no step. The step is traced, and not run."""

        def outputs(_: list[tf.Tensor]) -> Nest:
            return step(tf.constant(0), map_leaves(tf.identity, carry))[1]

        traced = Trace(self._session.graph).program(outputs, [])
        return unflatten(traced.structure, [tf.zeros(spec.shape, spec.dtype) for spec in traced.block.output_specs])

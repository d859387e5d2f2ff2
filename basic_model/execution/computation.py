"""What a back end is given to run: plans, joined by blocks, loops and branches.

Each of these maps a list of arrays to a list of arrays, and takes nothing from its surroundings but the model's
variables. So any part of a computation can go to another back end than the whole.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import tensorflow.compat.v1 as tf

# An array when a computation is run, and a tensor when it is built into a graph.
Item = TypeVar("Item")


class Computation:
    """The base of `Plan`, `Block`, `Loop` and `Branch`. The specs are the types and shapes that are known."""

    def __init__(
        self,
        input_specs: Sequence[tf.TensorSpec],
        output_specs: Sequence[tf.TensorSpec],
        parts: Sequence["Computation"] = (),
    ) -> None:
        self.input_specs = list(input_specs)
        self.output_specs = list(output_specs)
        self.parts = list(parts)
        # The runners of `runner_for`, by their number of stacked inputs. Callers share them, and so compile once.
        self.runners: dict[int, Any] = {}

    def walk(self) -> Iterator["Computation"]:
        """This computation, and all that it contains."""
        yield self
        for part in self.parts:
            yield from part.walk()


class Step(NamedTuple):
    """One statement of a block: `results = computation(*arguments)`. The tensors only serve as names."""

    computation: Computation
    arguments: Sequence[tf.Tensor]
    results: Sequence[tf.Tensor]


class Block(Computation):
    """Steps that run one after another. Each takes inputs of the block, or results of the steps before it."""

    def __init__(self, inputs: Sequence[tf.Tensor], steps: Sequence[Step], outputs: Sequence[tf.Tensor]) -> None:
        super().__init__(specs_of(inputs), specs_of(outputs), [step.computation for step in steps])
        self._inputs = _names(inputs)
        self._steps = [(step.computation, _names(step.arguments), _names(step.results)) for step in steps]
        self._outputs = _names(outputs)

    @property
    def wiring(self) -> list[object]:
        """Which values go where, by name."""
        return [self._inputs, [step[1:] for step in self._steps], self._outputs]

    def evaluate(self, inputs: Sequence[Item], run: Callable[[Computation, list[Item]], Sequence[Item]]) -> list[Item]:
        """The outputs, where `run(computation, arguments)` gives the results of a step."""
        values = dict(zip(self._inputs, inputs, strict=True))
        for computation, arguments, results in self._steps:
            found = run(computation, [values[name] for name in arguments])
            values.update(zip(results, found, strict=True))
        return [values[name] for name in self._outputs]


class Loop(Computation):
    """Runs `body` `length` times, or else once for each slice of its first `n_stacked` inputs, as `repeat` does.

        body:  (index or *slices, *carry, *constants) -> (*carry, *outputs)
        loop:  (*stacks, *carry, *constants)          -> (*carry, *stacked outputs)

    In a loop that `stops`, the first of the carry says whether to go on. The outputs of steps not made are zeros.
    """

    def __init__(
        self, body: Computation, n_stacked: int = 0, n_carried: int = 0, length: int | None = None, stops: bool = False
    ) -> None:
        self.body = body
        self.n_stacked = n_stacked
        self.n_carried = n_carried
        self.length = length
        self.stops = stops
        self.row_specs = body.output_specs[n_carried:]
        slices, carry, constants = self.split(body.input_specs if n_stacked else body.input_specs[1:])
        input_specs = [*map(self._stacked, slices), *carry, *constants]
        super().__init__(input_specs, [*carry, *map(self._stacked, self.row_specs)], [body])

    def split(self, inputs: Sequence[Item]) -> tuple[list[Item], list[Item], list[Item]]:
        """Split the loop's inputs into the stacks, the carry and the constants."""
        first_constant = self.n_stacked + self.n_carried
        stacks = list(inputs[: self.n_stacked])
        carry = list(inputs[self.n_stacked : first_constant])
        return stacks, carry, list(inputs[first_constant:])

    def _stacked(self, spec: tf.TensorSpec) -> tf.TensorSpec:
        return tf.TensorSpec(tf.TensorShape([self.length]).concatenate(spec.shape), spec.dtype, spec.name)


class Branch(Computation):
    """Runs `then` if its first input is true, and `otherwise` if not. Both take the inputs after that one."""

    def __init__(self, then: Computation, otherwise: Computation) -> None:
        self.then = then
        self.otherwise = otherwise
        output_specs = [
            tf.TensorSpec(one.shape.most_specific_compatible_shape(other.shape), one.dtype)
            for one, other in zip(then.output_specs, otherwise.output_specs, strict=True)
        ]
        super().__init__([tf.TensorSpec([], tf.bool), *then.input_specs], output_specs, [then, otherwise])


def specs_of(tensors: Sequence[tf.Tensor]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(tensor.shape, tensor.dtype.base_dtype, tensor.op.name) for tensor in tensors]


def placeholders_for(specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    return [tf.placeholder(spec.dtype, spec.shape) for spec in specs]


def _names(tensors: Sequence[tf.Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]

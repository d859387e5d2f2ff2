"""Building a computation as ops for the bridge, with the checks of its requirements.

A requirement is a condition on the values, without which HLO would give something else than TensorFlow's kernels. A
call that leaves one unmet is undone, and goes to the session.
"""

from collections.abc import Sequence
from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites import Rewrites, editor_for
from basic_model.execution.backends.bridge.static import make_static, needs_static_shapes
from basic_model.execution.computation import Block, Branch, Computation, Loop
from basic_model.execution.plan import Plan
from basic_model.graph.private_api import functional_cond

Tensors = list[tf.Tensor]

# Short stacks of small slices all share one padded length.
_SHARED_LENGTH = 64
_MOST_SHARED_BYTES = 2**20


def padded_length(length: int, bytes_a_slice: int) -> int:
    """The length for which the loop of a `repeat` is compiled, so that stacks of many lengths can share it."""
    wanted = max(length, min(_SHARED_LENGTH, _MOST_SHARED_BYTES // max(bytes_a_slice, 1)))
    return 1 << (wanted - 1).bit_length()


def bridge_said(error: Exception) -> str:
    """An error of the bridge, as one line for a `DeclinedError`."""
    message = getattr(error, "message", str(error))
    return f"XLA said: {' '.join(message.split()):.400}"


class Lowering:
    """Builds computations one after another in the current graph, which is that of a function.

    Args:
        rewrites: The rewrites for each plan that isn't glue.
        requirements: A list to which it adds the message for each requirement.

    Attributes:
        unmet: The number, from 1, of the first unmet requirement, or 0. Each plan waits for this tensor and
            makes the next, which is what keeps the plans in order.
    """

    def __init__(self, rewrites: Rewrites, requirements: list[str]) -> None:
        self._rewrites = rewrites
        self._requirements = requirements
        self.unmet = tf.constant(0)

    def outputs(
        self, computation: Computation, inputs: Sequence[tf.Tensor], limits: tf.Tensor | None = None
    ) -> Tensors:
        """Build the computation on these inputs, and return its outputs.

        `limits` is for a loop over padded stacks. It is a vector that is empty, or has the number of slices that count.
        """
        if isinstance(computation, Loop):
            return self._loop(computation, inputs, limits)
        return self._build(computation, inputs)

    def _build(self, computation: Computation, inputs: Sequence[tf.Tensor]) -> Tensors:
        match computation:
            case Plan():
                outputs = self._plan(computation, inputs)
            case Block():
                outputs = computation.evaluate(inputs, self._build)
            case Loop():
                outputs = self._loop(computation, inputs)
            case Branch():
                outputs = self._branch(computation, inputs)
        # A copy of some ops knows only the shapes that can be inferred, and not those that were set.
        for output, spec in zip(outputs, computation.output_specs, strict=True):
            output.set_shape(spec.shape)
        return outputs

    def _plan(self, plan: Plan, inputs: Sequence[tf.Tensor]) -> Tensors:
        editor = editor_for(plan, self._rewrites, self._requirements)
        shapes: list[tf.TensorShape] = []

        def rewrite(definition: tf.GraphDef) -> list[str]:
            if not needs_static_shapes(plan):
                return editor(definition)
            static = make_static(plan, [tensor.shape for tensor in inputs], definition)
            shapes.extend(static.shapes)
            return editor(definition, static.ops)

        # Only what uses variables needs an order.
        with tf.control_dependencies([self.unmet] if plan.variables else []):
            built = plan.build(inputs, rewrite)
        for output, shape in zip(built.outputs, shapes, strict=False):
            output.set_shape(shape)
        for number in built.added:
            number.set_shape([])
            self.unmet = tf.where_v2(self.unmet > 0, self.unmet, number)
        with tf.control_dependencies([*built.outputs, *built.updates]):
            self.unmet = tf.identity(self.unmet)
        return built.outputs

    def _branch(self, branch: Branch, inputs: Sequence[tf.Tensor]) -> Tensors:
        condition, *arguments = inputs
        unmet_before = self.unmet

        def side(computation: Computation) -> tuple[Tensors, tf.Tensor]:
            self.unmet = unmet_before
            outputs = self._build(computation, arguments)
            return outputs, self.unmet

        outputs, self.unmet = functional_cond(condition, partial(side, branch.then), partial(side, branch.otherwise))
        return outputs

    def _loop(self, loop: Loop, inputs: Sequence[tf.Tensor], limits: tf.Tensor | None = None) -> Tensors:
        stacks, start, constants = loop.split(inputs)

        def one_step(index: tf.Tensor, carry: Tensors) -> tuple[Tensors, Tensors]:
            slices = [tf.gather(stack, index) for stack in stacks] or [index]
            results = self._build(loop.body, [*slices, *carry, *constants])
            for new, old in zip(results, carry, strict=False):
                new.set_shape(old.shape)
            return results[: loop.n_carried], results[loop.n_carried :]

        if loop.length == 1 and not loop.stops:
            last, rows = one_step(tf.constant(0), start)
            return [*last, *(tf.expand_dims(row, 0) for row in rows)]

        length = tf.shape(stacks[0])[0] if loop.length is None else loop.length
        # For empty limits XLA makes this a constant.
        n_steps = length if limits is None else tf.reduce_min(tf.concat([[length], limits], 0))

        def goes_on(index: tf.Tensor, unmet: tf.Tensor, carry: Tensors, _: list[tf.TensorArray]) -> tf.Tensor:
            if loop.stops:
                return (index < n_steps) & carry[0] & tf.equal(unmet, 0)
            return index < n_steps

        def body(
            index: tf.Tensor, unmet: tf.Tensor, carry: Tensors, arrays: list[tf.TensorArray]
        ) -> tuple[tf.Tensor, tf.Tensor, Tensors, list[tf.TensorArray]]:
            self.unmet = unmet
            carry, rows = one_step(index, carry)
            arrays = [array.write(index, row) for array, row in zip(arrays, rows, strict=True)]
            return index + 1, self.unmet, carry, arrays

        empty = [tf.TensorArray(spec.dtype, length, element_shape=spec.shape) for spec in loop.row_specs]
        first = tf.constant(0), self.unmet, start, empty
        _, self.unmet, last, arrays = tf.while_loop(goes_on, body, first, return_same_structure=True)
        return [*last, *(array.stack() for array in arrays)]

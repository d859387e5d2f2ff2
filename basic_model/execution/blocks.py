"""Recording traced Python as blocks. Each call is a step, and the ops between two calls are a step of `Glue`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Block, Computation, Step, placeholders_for
from basic_model.execution.plan import Glue
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.private_api import function_graph, is_stateful
from basic_model.support.errors import InputError

Ops = set[tf.Operation]


class Body(NamedTuple):
    """A recorded block whose inputs aren't final yet. `captured` is what it takes from the blocks around it."""

    parameters: list[tf.Tensor]
    captured: list[tf.Tensor]
    steps: list[Step]
    outputs: list[tf.Tensor]

    def block(self, captured: Sequence[tf.Tensor]) -> Block:
        return Block([*self.parameters, *captured], self.steps, self.outputs)


class Recorder:
    """Records the steps of a program, and the ops that its Python builds between them.

    The ops are built in `graph`, which is never run. The results of a step are placeholders there.
    """

    def __init__(self) -> None:
        # In a function's graph, tf.cond and tf.while_loop make single ops, also where 1.x control flow is on.
        self.graph = function_graph("program")
        # What has happened in the innermost open block: runs of ops and steps, by turns.
        self._history: list[Ops | Step] = []
        self._n_recorded = 0
        self._recorded: Ops = set()

    def step(
        self, computation: Computation, arguments: Sequence[tf.Tensor], specs: Sequence[tf.TensorSpec] | None = None
    ) -> list[tf.Tensor]:
        """Run `computation` at this point. `specs` may describe its results better than it does itself."""
        if tf.get_default_graph() is not self.graph:
            raise InputError(
                "A program can't call a function inside tf.cond, tf.while_loop or tf.function. Use the `cond` and "
                "`scan` of basic_model.execution."
            )
        self._end_run_of_ops()
        results = placeholders_for(computation.output_specs if specs is None else specs)
        self._history.append(Step(computation, arguments, results))
        return results

    def first_step(self, computation: Computation, results: Sequence[tf.Tensor]) -> None:
        """Run a computation without inputs before all else in the open block."""
        self._history.insert(0, Step(computation, [], results))

    def body(self, specs: Sequence[tf.TensorSpec], build: Callable[[list[tf.Tensor]], list[tf.Tensor]]) -> Body:
        """Record what `build` does, given parameters of these specs."""
        self._end_run_of_ops()
        outer_history, self._history = self._history, []
        try:
            parameters = placeholders_for(specs)
            outputs = build(parameters)
            self._end_run_of_ops()
            return self._closed(parameters, outputs)
        finally:
            self._history = outer_history

    def _end_run_of_ops(self) -> None:
        ops = self.graph.get_operations()
        new = {op for op in ops[self._n_recorded :] if op.type not in ("Const", "Placeholder")}
        self._history.append(new)
        self._recorded |= new
        self._n_recorded = len(ops)

    def _closed(self, parameters: list[tf.Tensor], outputs: list[tf.Tensor]) -> Body:
        """Turn the open block's history into steps. It goes backwards, to know which results are still needed."""
        needed = {tensor.name: tensor for tensor in outputs}
        steps = []
        for event in reversed(self._history):
            step = event if isinstance(event, Step) else self._glue(event, list(needed.values()))
            if step is None:
                continue
            for tensor in step.results:
                needed.pop(tensor.name, None)
            needed.update({tensor.name: tensor for tensor in step.arguments})
            steps.append(step)
        for tensor in parameters:
            needed.pop(tensor.name, None)
        return Body(parameters, list(needed.values()), steps[::-1], outputs)

    def _glue(self, ops: Ops, needed: list[tf.Tensor]) -> Step | None:
        """The step for one run of ops, or None if none of them is needed or has an effect.

        A constant is copied to wherever it is needed, so that the compiler sees its value.
        """
        outputs = [tensor for tensor in needed if tensor.op in ops or tensor.op.type == "Const"]
        effects = sorted(filter(is_stateful, ops), key=lambda op: op.name)
        if not outputs and not effects:
            return None
        others = self._recorded - ops
        feeds = Subgraph([*outputs, *effects], ends_at=others).inputs
        return Step(Glue(feeds, outputs, effects, others), feeds, outputs)

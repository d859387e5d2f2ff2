"""Finding out what a program feeds to the functions that it calls, without changing the program or its results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.call_counts import counts_of, restore_counts
from basic_model.execution.computation import placeholders_for, specs_of
from basic_model.execution.nests import Nest, unflatten
from basic_model.execution.plan import Plan, plans_of
from basic_model.execution.rollback import Rollback
from basic_model.execution.runner import Runner, runner_for
from basic_model.execution.subgraph import GRAPH_LOCK
from basic_model.execution.tracing import Trace
from basic_model.execution.watching import ProgramCall


class Rehearsal:
    """Runs a second trace of a program to get the inputs of the calls that `is_wanted` chooses, and undoes that.

    Compiled code keeps those inputs to itself. If the real program gave them out, each of its calls would pay for that.
    """

    def __init__(self, call: ProgramCall, is_wanted: Callable[[Plan], bool]) -> None:
        self._session = session = call.session
        trace = _StoringTrace(session.graph, is_wanted)

        def stored_inputs(tensors: list[tf.Tensor]) -> Nest:
            call.build(*unflatten(call.structure, tensors))
            return [trace.call(store.read, []) for store in trace.stores]

        specs = [tf.TensorSpec(array.shape, array.dtype) for array in call.arrays]
        with GRAPH_LOCK:
            block = trace.program(stored_inputs, specs).block
        self._stores = trace.stores
        self._runner = Runner(block)
        self._rollback = Rollback(plans_of(block))
        session.run([store.initializers for store in self._stores])

    def run(self, arrays: Sequence[np.ndarray]) -> list[tuple[Plan, list[Any]]]:
        """For each wanted call that the program makes on these inputs, its plan and what it is last fed."""
        session = self._session
        # The counts decide when a function is compiled, and so how it rounds.
        counts = dict(counts_of(session))
        before = runner_for(self._rollback.read).run(session, [])
        try:
            results = iter(self._runner.run(session, arrays))
        except tf.errors.OpError:
            # The real call meets the same fault, and reports it.
            return []
        finally:
            runner_for(self._rollback.store).run(session, before)
            restore_counts(session, counts)

        calls = []
        for store in self._stores:
            was_called = next(results)
            values = [next(results) for _ in store.plan.feeds]
            if was_called:
                calls.append((store.plan, values))
        return calls


class _Store:
    """Variables that carry the inputs of one call out of the loops around it. The first flags that it was made."""

    def __init__(self, graph: tf.Graph, plan: Plan, specs: Sequence[tf.TensorSpec]) -> None:
        self.plan = plan
        specs = [tf.TensorSpec([], tf.int32), *specs]
        with graph.as_default(), tf.control_dependencies(None), tf.name_scope("rehearsal/"):
            variables = [_variable_for(spec) for spec in specs]
            values = placeholders_for(specs)
            writes = [item.assign(value, read_value=False) for item, value in zip(variables, values, strict=True)]
            self.write = Plan(values, [], writes)
            self.read = Plan([], [variable.read_value() for variable in variables], [])
        self.initializers = [variable.initializer for variable in variables]


class _StoringTrace(Trace):
    def __init__(self, graph: tf.Graph, is_wanted: Callable[[Plan], bool]) -> None:
        super().__init__(graph)
        self.stores: list[_Store] = []
        self._is_wanted = is_wanted

    def call(self, plan: Plan, values: Sequence[Any]) -> list[tf.Tensor]:
        if not self._is_wanted(plan):
            return super().call(plan, values)
        arguments = [self.as_tensor(value, spec.dtype) for spec, value in zip(plan.input_specs, values, strict=True)]
        self.stores.append(_Store(self._graph, plan, specs_of(arguments)))
        super().call(self.stores[-1].write, [1, *arguments])
        if not plan.outputs:
            return []
        # The updates are left out: they would be undone anyway, and they take most of the time.
        return super().call(Plan(plan.feeds, plan.outputs, []), arguments)


def _variable_for(spec: tf.TensorSpec) -> tf.Variable:
    sizes = [size or 0 for size in spec.shape] if spec.shape.rank else []
    return tf.Variable(tf.zeros(sizes, spec.dtype), False, collections=[], use_resource=True, shape=spec.shape)

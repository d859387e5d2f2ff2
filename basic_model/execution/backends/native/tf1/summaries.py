"""A `Session.run` that fetches summaries. Native code computes their numbers, and the session then writes them up."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.callables import Callables, Endpoints
from basic_model.execution.backends.interface import Executable, Value
from basic_model.execution.plan import PlainRun, Plan
from basic_model.execution.subgraph import ancestors

_SUMMARIES = ("ScalarSummary", "HistogramSummary", "ImageSummary", "MergeSummary")


def fetches_summaries(plan: Plan) -> bool:
    """Whether this is a `Session.run` whose summaries can be made afterwards.

    A `function` doesn't count: if one of its summaries fails, its updates must not have run.
    """
    if not isinstance(plan, PlainRun):
        return False
    ops = _ops_on_strings(plan)
    is_simple = all(op.type in (*_SUMMARIES, "Const") and not op.control_inputs for op in ops)
    return is_simple and any(op.type in _SUMMARIES for op in ops)


def _ops_on_strings(plan: Plan) -> set[tf.Operation]:
    roots = [output.op for output in plan.outputs if output.dtype == tf.string]
    return ancestors(roots, lambda op: [tensor.op for tensor in op.inputs if tensor.dtype == tf.string])


class SummarisedCall:
    """Runs compiled code for the numbers, and then the session for the summaries.

    `compile_numbers` gets a plan that fetches the summaries' inputs in their place.
    """

    def __init__(self, plan: Plan, compile_numbers: Callable[[Plan], Executable]) -> None:
        ops = sorted(_ops_on_strings(plan), key=lambda op: op.name)
        inputs = {tensor.name: tensor for op in ops for tensor in op.inputs if tensor.dtype != tf.string}
        summaries = [output for output in plan.outputs if output.dtype == tf.string]
        numbers = {output.name: output for output in plan.outputs if output.dtype != tf.string} | inputs
        fed = [feed.name for feed in plan.feeds]
        computed = [tensor for name, tensor in numbers.items() if name not in fed]

        self._numbers = compile_numbers(PlainRun(plan.feeds, computed, plan.updates))
        self._endpoints = Endpoints(list(inputs.values()), summaries, [])
        self._summaries: Callables | None = None
        names = [*fed, *(tensor.name for tensor in [*computed, *summaries])]
        self._input_positions = list(map(names.index, inputs))
        self._output_positions = [names.index(output.name) for output in plan.outputs]

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        known = [*values, *self._numbers.run(session, values, options, metadata)]
        if self._summaries is None:
            self._summaries = Callables(session, self._endpoints, on_calling_thread=True)
        inputs = [np.asarray(known[position]) for position in self._input_positions]
        known += self._summaries.run(session, inputs, None, None)
        return [known[position] for position in self._output_positions]

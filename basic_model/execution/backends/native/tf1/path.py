"""Which ops of a TensorFlow 1.x plan run, along one path through its conds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.tf1.resource_copy import MERGES, SWITCHES, ResourceCopy, is_write
from basic_model.execution.backends.native.tf1.tensor_arrays import is_array_op
from basic_model.execution.plan import PlainRun, Plan
from basic_model.execution.subgraph import ancestors, is_unsaved_random
from basic_model.execution.variables import is_reference_variable
from basic_model.graph.private_api import constant_value


def is_old_style(plan: Plan) -> bool:
    """Whether the plan needs a `Path`. A `Session.run` always does, as it gives its reads and writes no order."""
    return isinstance(plan, PlainRun) or has_old_ops(plan) or any(map(is_reference_variable, plan.variables))


def is_in_order(plan: Plan) -> bool:
    """Whether each op was made after its inputs. Taking a gradient gives a 2.x loop or cond further ones."""
    positions = {op: position for position, op in enumerate(plan.subgraph.ops)}
    return all(positions[parent] < positions[op] for op in positions for parent in plan.subgraph.parents(op))


def has_old_ops(plan: Plan) -> bool:
    """Whether it has 1.x conds, loops or arrays, or `tf.random` ops."""
    return any(op.type in SWITCHES or is_array_op(op) or is_unsaved_random(op.node_def) for op in plan.subgraph.ops)


class Path:
    """The ops of a plan that are known to run, given the `outcomes` of some conditions and the ops in `drawn`.

    Each op of the plan must come after those that it waits for, as in an `unrolled` one.

    Attributes:
        feeds: The plan's feeds, and then the results of `drawn`.
        drawn: The random ops that have already run.
        conditions: The conditions that decide what runs next.
        draws: The random ops that are next to run.
    """

    def __init__(
        self, plan: Plan, outcomes: Mapping[str, bool] | None = None, drawn: Sequence[tf.Operation] = ()
    ) -> None:
        self.feeds = [*plan.feeds, *(op.outputs[0] for op in drawn)]
        self.draws: list[tf.Operation] = []
        self._plan = plan
        self._outcomes = dict(outcomes or {})
        self.drawn = list(drawn)
        self._fed = {tensor.name for tensor in self.feeds}
        self._inside = set(plan.subgraph.ops)
        # The ops that run, in order, each with the inputs that it uses.
        self._live: dict[tf.Operation, list[tf.Tensor]] = {}
        # The tensors and ops of the branches that aren't taken.
        self._dead: set[str] = set()
        # The ops that are known to run, but have no values until `draws` are made.
        self._undrawn: set[tf.Operation] = set()
        self._conditions: dict[str, tf.Tensor] = {}
        for op in plan.subgraph.ops:
            self._visit(op)
        self.conditions = list(self._conditions.values())
        self.is_complete = not self.conditions and not self.draws

    def after(self, outcomes: Sequence[bool]) -> "Path":
        """The path once its `conditions` have come out so, and its `draws` have been made."""
        known = self._outcomes | dict(zip(self._conditions, outcomes, strict=True))
        return Path(self._plan, known, [*self.drawn, *self.draws])

    def plan(self) -> Plan:
        """The whole call in a graph of its own, where the variables have the same names."""
        if any(output.name in self._dead for output in self._plan.outputs):
            raise DeclinedError("it fetches from a branch that isn't taken", is_about_values=True)
        if stuck := [op.name for op in self._inside if op not in self._live and op.name not in self._dead]:
            raise DeclinedError(f"it isn't known whether its op {min(stuck)!r} runs")
        return self._rebuilt(self._plan.outputs, self._needed([*self._plan.outputs, *self._plan.updates]))

    def plan_for(self, wanted: Sequence[tf.Tensor]) -> Plan:
        """Like `plan`, for only some tensors. The last stage computes them again, so they must have no effect."""
        ops = self._needed(wanted)
        if writer := next(filter(is_write, ops), None):
            raise DeclinedError(f"a 1.x cond or a random op of it waits for the update {writer.name!r}")
        return self._rebuilt(wanted, ops)

    def _visit(self, op: tf.Operation) -> None:
        """Decide whether an op runs. As in the executor, all behind a dead tensor is dead, up to a live merge."""
        inputs = list(op.inputs)
        waits = self._waits(op)
        if op.type in MERGES:
            inputs = [tensor for tensor in inputs if tensor.name not in self._dead][:1] or inputs
            waits = [other for other in waits if other.name not in self._dead]
        elif not isinstance(self._plan, PlainRun):
            # An edge that only gives an order doesn't pass on deadness.
            waits = [other for other in waits if other in op.control_inputs or other.name not in self._dead]

        if any(item.name in self._dead for item in [*inputs, *waits]):
            self._dead.update([op.name], (tensor.name for tensor in op.outputs if tensor.name not in self._fed))
        elif not all(map(self._is_known, inputs)) or not all(other in self._live for other in waits):
            return
        elif op.type in SWITCHES:
            condition = self._source(inputs[1])
            if condition.name in self._outcomes:
                self._dead.add(op.outputs[not self._outcomes[condition.name]].name)
                self._add_live(op, inputs[:1])
            elif self._can_be_had(condition):
                self._conditions[condition.name] = condition
        elif is_unsaved_random(op.node_def) and op not in self.drawn:
            if op.control_inputs or len(op.outputs) != 1 or any(item.dtype == tf.resource for item in inputs):
                raise DeclinedError(f"its {op.type} op {op.name!r} can't be run by itself")
            if all(map(self._can_be_had, inputs)):
                self.draws.append(op)
                self._live[op] = inputs
                self._undrawn.add(op)
        else:
            self._add_live(op, inputs)

    def _add_live(self, op: tf.Operation, inputs: list[tf.Tensor]) -> None:
        self._live[op] = inputs
        if not self._undrawn.isdisjoint(self._parents(op)):
            self._undrawn.add(op)

    def _can_be_had(self, tensor: tf.Tensor) -> bool:
        """Whether a tensor is known before the next draws. Dropouts that only shapes link then all draw at once."""
        return tensor.op not in self._undrawn or constant_value(tensor) is not None

    def _waits(self, op: tf.Operation) -> list[tf.Operation]:
        return [other for other in [*op.control_inputs, *self._plan.edges.get(op, ())] if other in self._inside]

    def _is_known(self, tensor: tf.Tensor) -> bool:
        return tensor.name in self._fed or tensor.op in self._live or tensor.op not in self._inside

    def _source(self, tensor: tf.Tensor) -> tf.Tensor:
        """The tensor of which this one is a copy. Each cond has its own copy of a flag such as `training`."""
        while tensor.name not in self._fed and tensor.op.type in ("Identity", "PlaceholderWithDefault"):
            if tensor.op.control_inputs:
                break
            tensor = tensor.op.inputs[0]
        return tensor

    def _parents(self, op: tf.Operation) -> list[tf.Operation]:
        if op in self.drawn:
            return []
        sources = [tensor.op for tensor in self._live[op] if tensor.name not in self._fed]
        return [other for other in [*sources, *self._waits(op)] if other in self._live]

    def _needed(self, results: Sequence[tf.Tensor | tf.Operation]) -> list[tf.Operation]:
        """The ops behind `results`, in an order that the executor might take, with reads before writes if possible."""
        roots = [getattr(item, "op", item) for item in results if item.name not in self._fed]
        needed = ancestors([op for op in roots if op in self._live], self._parents)
        ops = [op for op in self._live if op in needed and op not in self.drawn]
        writes_before: dict[tf.Operation, int] = defaultdict(int)
        for op in ops:
            writes_before[op] = max((writes_before[other] + is_write(other) for other in self._parents(op)), default=0)
        return sorted(ops, key=lambda op: (writes_before[op], is_write(op)))

    def _rebuilt(self, outputs: Sequence[tf.Tensor], ops: Sequence[tf.Operation]) -> Plan:
        copy = ResourceCopy(self._plan, self.feeds)
        for op in ops:
            waits = [other.name for other in self._waits(op) if other in self._live and other not in self.drawn]
            copy.add(op, self._live[op], waits)
        return copy.finished(outputs)

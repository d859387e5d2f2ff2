"""`Plan`: which ops one call runs and in which order, apart from any way to run them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Computation, placeholders_for, specs_of
from basic_model.execution.node_defs import declared_attributes
from basic_model.execution.ordering import accesses, ordering_edges
from basic_model.execution.subgraph import Edges, Rewrite, Subgraph
from basic_model.support.errors import InputError


class Built(NamedTuple):
    """One copy of a plan. A call is complete when its outputs and updates have run."""

    outputs: list[tf.Tensor]
    updates: list[tf.Operation]
    # The tensors that the rewrite named.
    added: list[tf.Tensor]


class Plan(Computation):
    """The ops that compute `outputs` from `feeds`, and then run `updates`. The ops in `ends_at` are left out."""

    def __init__(
        self,
        feeds: Sequence[tf.Tensor],
        outputs: Sequence[tf.Tensor],
        updates: Sequence[tf.Operation],
        ends_at: Iterable[tf.Operation] = (),
    ) -> None:
        super().__init__(specs_of(feeds), specs_of(outputs))
        self.feeds = list(feeds)
        self.outputs = list(outputs)
        self.updates = list(updates)
        self.subgraph = Subgraph([*outputs, *updates], feeds, ends_at)
        if missing := self.subgraph.placeholders:
            names = ", ".join(repr(tensor.op.name) for tensor in missing)
            raise InputError(f"The function needs a value for {names}. Pass it as an input, or put it in `givens`.")

    @cached_property
    def edges(self) -> Edges:
        """The control edges that put its reads and writes of variables in order."""
        if not self.variables:
            return {}
        return ordering_edges(self.subgraph, self.outputs, self.updates)

    @cached_property
    def variables(self) -> list[tf.Tensor]:
        """The handles of the variables, tables and queues that it uses."""
        fed = {tensor.name for tensor in self.feeds}
        return [tensor for tensor in self.subgraph.inputs if tensor.name not in fed]

    @cached_property
    def written_variables(self) -> list[tf.Tensor]:
        """The handles of the resource variables that a call may change."""
        written = {name for op in self.subgraph.ops for name, writes in accesses(op) if writes}
        return [handle for handle in self.variables if handle.name in written and handle.op.type == "VarHandleOp"]

    def build(self, inputs: Sequence[tf.Tensor], rewrite: Rewrite | None = None) -> Built:
        """Build one call on these inputs, in its order, in the current graph. That may be the body of a cond or loop.

        The copy shares the original's variables. `rewrite` may change its definition first.
        """
        by_name = {feed.name: tensor for feed, tensor in zip(self.feeds, inputs, strict=True)}
        results = self.subgraph.copy(by_name, self.edges, rewrite)
        n_outputs = len(self.outputs)
        n_results = len(self.subgraph.results)
        return Built(results[:n_outputs], results[n_outputs:n_results], results[n_results:])

    def output_specs_for(self, input_specs: Sequence[tf.TensorSpec]) -> list[tf.TensorSpec]:
        """The types and shapes of the outputs, as far as TensorFlow can infer them from those of the inputs."""
        if all(spec.shape.is_fully_defined() for spec in self.output_specs):
            return self.output_specs
        with tf.Graph().as_default():
            stand_ins = {handle.name: _stand_in(handle) for handle in self.variables}
            stand_ins.update(zip([feed.name for feed in self.feeds], placeholders_for(input_specs), strict=True))
            try:
                copies = Subgraph(self.outputs, cut_at=self.feeds).copy(stand_ins)
            except ValueError:
                # Some shapes don't fit. If the op is ever run, it raises its own error.
                return self.output_specs
        return [
            tf.TensorSpec(spec.shape.merge_with(copy.shape), spec.dtype)
            for spec, copy in zip(self.output_specs, copies, strict=True)
        ]


class PlainRun(Plan):
    """A call of `Session.run`. Its ops run as they are, and its reads and writes may race."""

    @cached_property
    def edges(self) -> Edges:
        return {}


class Glue(Plan):
    """The ops that a program builds between its calls. They use no variable, and lie in a graph of their own.

    They are compiled as they are. With `checked_as`, a name for messages, the code also looks for the values that
    TensorFlow's kernels raise for, such as an index out of range.
    """

    def __init__(
        self,
        feeds: Sequence[tf.Tensor],
        outputs: Sequence[tf.Tensor],
        updates: Sequence[tf.Operation],
        ends_at: Iterable[tf.Operation] = (),
        checked_as: str | None = None,
    ) -> None:
        super().__init__(feeds, outputs, updates, ends_at)
        self.checked_as = checked_as


def plans_of(computation: Computation) -> list[Plan]:
    return [part for part in dict.fromkeys(computation.walk()) if isinstance(part, Plan)]


def handles_of(computation: Computation) -> list[tf.Tensor]:
    """The handles of the variables, tables and queues that a computation uses."""
    return list({handle.name: handle for plan in plans_of(computation) for handle in plan.variables}.values())


def devices_of(computation: Computation) -> set[str]:
    """The devices that a computation's variables ask for. If it has no variable, those that its ops ask for."""
    plans = plans_of(computation)
    variables = [handle.op for plan in plans for handle in plan.variables]
    ops = variables or [op for plan in plans for op in plan.subgraph.ops]
    return {op.device for op in ops} or {""}


def _stand_in(handle: tf.Tensor) -> tf.Tensor:
    """A variable of the same type and shape in the current graph."""
    op = handle.op
    attributes = declared_attributes(op.node_def)
    copy = tf.get_default_graph().create_op(op.type, [], [output.dtype for output in op.outputs], attrs=attributes)
    return copy.outputs[handle.value_index]

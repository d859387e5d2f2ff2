"""What one call computes and in which order, apart from any way to run it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.ordering import accesses, ordering_edges
from basic_model.execution.subgraph import Rewrite, Subgraph
from basic_model.graph.devices import gpu_in_use
from basic_model.support.errors import InputError


class Built(NamedTuple):
    """One copy of a plan. A call is complete when its outputs and updates have run."""

    outputs: list[tf.Tensor]
    updates: list[tf.Operation]
    added: list[tf.Tensor]  # those that the rewrite named


class Plan:
    """The ops that compute `outputs` from `feeds` and then run `updates`, and the `edges` that order them."""

    def __init__(
        self, feeds: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], updates: Sequence[tf.Operation]
    ) -> None:
        self.feeds, self.outputs, self.updates = list(feeds), list(outputs), list(updates)
        self.subgraph = Subgraph([*outputs, *updates], cut_at=feeds)
        if missing := self.subgraph.placeholders:
            names = ", ".join(repr(tensor.op.name) for tensor in missing)
            raise InputError(f"The function needs a value for {names}. Pass it as an input, or put it in `givens`.")
        self.edges = ordering_edges(self.subgraph, outputs, updates)

    def build(self, inputs: Mapping[tf.Tensor, tf.Tensor], rewrite: Rewrite | None = None) -> Built:
        """Build one call, in its order, in the current graph. That may be the body of a cond or loop.

        `inputs` replaces feeds and variables' handles. Those that it leaves out are shared with the original, so in
        an unrelated graph it must have them all. `rewrite` may change the copy's definition first.
        """
        by_name = {tensor.name: replacement for tensor, replacement in inputs.items()}
        results = self.subgraph.copy(by_name, self.edges, rewrite)
        n_outputs, n_results = len(self.outputs), len(self.subgraph.results)
        return Built(results[:n_outputs], results[n_outputs:n_results], results[n_results:])

    @property
    def devices(self) -> set[str]:
        """Those that its variables ask for; without any, those that its ops do."""
        variables = [tensor.op for tensor in self.subgraph.inputs if tensor.dtype == tf.resource]
        return {op.device for op in variables or self.subgraph.ops}

    def gpu(self, config: tf.ConfigProto) -> str | None:
        """The one that it runs on in a session with this config."""
        return gpu_in_use(config, self.devices)

    def written_variables(self) -> list[tf.Tensor]:
        """The handles of those that a call may change."""
        written = {name for op in self.subgraph.ops for name, writes in accesses(op) if writes}
        return [tensor for tensor in self.subgraph.inputs if tensor.name in written]


def reads_of(handles: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The values of the variables that have these handles."""
    return [tf.raw_ops.ReadVariableOp(resource=handle, dtype=handle.op.get_attr("dtype")) for handle in handles]


def stores_of(handles: Sequence[tf.Tensor], values: Sequence[tf.Tensor]) -> list[tf.Operation]:
    return [tf.raw_ops.AssignVariableOp(resource=a, value=b) for a, b in zip(handles, values, strict=True)]

"""Applying gradients only when all are finite."""

from collections.abc import Sequence
from contextlib import ExitStack

import tensorflow.compat.v1 as tf

from basic_model.execution.ordering import accesses
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.private_api import create_slots, functional_cond
from basic_model.optim.gradients import Pairs, squared_norm, squares
from basic_model.optim.stages import Stage


def apply_if_finite(
    optimizer: tf.train.Optimizer, pairs: Pairs, step: tf.Variable | None, stages: Sequence[Stage]
) -> tf.Operation:
    """Update the variables, the optimizer's state, `step` and the moving statistics: all of them, or none.

    A gradient whose square overflows counts as infinite, as it would make Adam's second moment infinite for good.
    """
    size = squared_norm(pairs)
    gradients = [gradient for gradient, _ in pairs]
    statistics = _moving_statistics(gradients)
    create_slots(optimizer, [variable for _, variable in pairs])

    def update() -> tf.Tensor:
        with ExitStack() as order:
            for stage in stages:
                order.enter_context(tf.control_dependencies(stage.before_update()))
            order.enter_context(tf.control_dependencies([optimizer.apply_gradients(pairs, step), *statistics.copy({})]))
            with tf.control_dependencies([op for stage in stages for op in stage.after_update()]):
                return tf.constant(True)

    def skip() -> tf.Tensor:
        squared = squares(gradients)
        with tf.control_dependencies([op for stage in stages for op in stage.on_skip(squared)]):
            return tf.constant(False)

    return tf.group(functional_cond(tf.is_finite(size), update, skip), name="update")


def _moving_statistics(gradients: Sequence[tf.Tensor]) -> Subgraph:
    """The ops that move statistics, such as a batch norm's, along with this update.

    Those are the entries of `UPDATE_OPS` that need no more input than the gradients do. They were built outside the
    check for finite gradients, so the caller builds a copy of them inside it.
    """
    behind_gradients = Subgraph(gradients)
    runs_anyway = set(behind_gradients.ops)
    available = {tensor.name for tensor in behind_gradients.placeholders}
    entries = [getattr(entry, "op", entry) for entry in gradients[0].graph.get_collection(tf.GraphKeys.UPDATE_OPS)]
    wanted = [
        entry
        for entry in entries
        if entry not in runs_anyway and {tensor.name for tensor in Subgraph([entry]).placeholders} <= available
    ]
    # Only the writes and what follows them are copied. What leads up to them is computed once, outside the check.
    whole = Subgraph(wanted)
    guarded: set[tf.Operation] = set()
    for op in whole.ops:
        writes = op not in runs_anyway and any(changes for _, changes in accesses(op))
        if writes or op in wanted or guarded.intersection(whole.parents(op)):
            guarded.add(op)
    return Subgraph(wanted, ends_at=[op for op in whole.ops if op not in guarded])

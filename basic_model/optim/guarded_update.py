"""Applying gradients only when all are finite, and counting the times they aren't."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.optim.gradients import Pairs, squares
from utility.tf_utils.ordering import accesses
from utility.tf_utils.ownership import state_variable
from utility.tf_utils.private_api import create_slots, functional_cond
from utility.tf_utils.subgraph import Subgraph

# Keys under which a Module owns these.
SKIP_COUNTERS = ("basic_model", "skip_counters")
LEARNING_RATES = ("basic_model", "learning_rates")


@dataclass(frozen=True, eq=False)
class SkipCounters:
    """One optimizer's skipped updates: in all, since its last good one, and whose gradient was at fault."""

    total: tf.Variable
    streak: tf.Variable
    culprit: tf.Variable  # an index into the entries of all `variables`
    variables: Sequence[tf.Variable]

    @classmethod
    def for_pairs(cls, pairs: Pairs) -> "SkipCounters":
        total, streak, culprit = (
            state_variable(f"skipped/{name}", np.zeros((), np.int64)) for name in ("total", "streak", "culprit")
        )
        return cls(total, streak, culprit, [variable for _, variable in pairs])

    def culprit_name(self, session: tf.Session) -> str:
        ends = np.cumsum([variable.shape.num_elements() for variable in self.variables])
        return self.variables[np.searchsorted(ends, session.run(self.culprit), "right")].op.name


def apply_if_finite(
    optimizer: tf.train.Optimizer, pairs: Pairs, step: tf.Variable | None, counters: SkipCounters | None
) -> tf.Operation:
    """Update the variables, the optimizer's state, `step` and the moving statistics: all of them, or none."""
    gradients = [gradient for gradient, _ in pairs]
    statistics = _moving_statistics(gradients)
    squared = squares(gradients)
    create_slots(optimizer, [variable for _, variable in pairs])

    def update() -> tf.Tensor:
        ops = [optimizer.apply_gradients(pairs, step), *statistics.copy({})]
        if counters:
            ops.append(counters.streak.assign(0, read_value=False))
        with tf.control_dependencies(ops):
            return tf.constant(True)

    def skip() -> tf.Tensor:
        ops = []
        if counters:
            worst = tf.argmax(tf.where_v2(tf.is_nan(squared), np.inf, squared))
            ops = [
                counters.total.assign_add(1, read_value=False),
                counters.streak.assign_add(1, read_value=False),
                counters.culprit.assign(worst, read_value=False),
            ]
        with tf.control_dependencies(ops):
            return tf.constant(False)

    # A gradient whose square overflows counts as infinite: it would make Adam's second moment so, for good.
    return tf.group(functional_cond(tf.is_finite(tf.reduce_sum(squared)), update, skip), name="update")


def _moving_statistics(gradients: Sequence[tf.Tensor]) -> Subgraph:
    """The writes of each `UPDATE_OPS` entry that needs no more input than the gradients do.

    They were built outside the finite check, so it takes a copy of them to put them under it.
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
    whole = Subgraph(wanted)
    guarded: set[tf.Operation] = set()
    for op in whole.ops:
        writes = op not in runs_anyway and any(changes for _, changes in accesses(op))
        if writes or op in wanted or guarded.intersection(whole.parents(op)):
            guarded.add(op)
    return Subgraph(wanted, ends_at=[op for op in whole.ops if op not in guarded])

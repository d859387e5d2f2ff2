"""Changes that a copy of a plan needs before it goes through the bridge, to give what the ordinary kernels give.

To add one, write a function here that takes a `Node`, and list it in `REWRITES`.
"""

from collections.abc import Callable, Sequence

from basic_model.execution.backends.bridge.rewrites import (
    arithmetic,
    convolutions,
    dynamic_shapes,
    errors,
    nans,
    subscripts,
)
from basic_model.execution.backends.bridge.rewrites.editor import Editor
from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.plan import Glue, Plan

Rewrites = Sequence[Callable[[Node], None]]

# Each sees every node of the plan, those in conds, loops and functions too, but none that a rewrite has added.
# Those that replace nodes come last, so that the others see the ops as they were.
REWRITES: Rewrites = [
    dynamic_shapes.rewrite,
    errors.mismatched_shapes,
    errors.assertions,
    errors.indices,
    arithmetic.rewrite,
    nans.orders,
    nans.gradients,
    subscripts.rewrite,
    convolutions.rewrite,
]
# These only find the values that the ordinary kernels raise for, and HLO passes over.
ERROR_CHECKS: Rewrites = [
    errors.assertions,
    errors.indices,
    subscripts.check_range,
    arithmetic.check_divisor,
]


def editor_for(plan: Plan, rewrites: Rewrites, requirements: list[str]) -> Editor:
    """The editor that rewrites a plan, or adds only some checks if it is glue. It appends to `requirements`."""
    if isinstance(plan, Glue):
        checks = ERROR_CHECKS if plan.checked_as else [errors.assertions]
        return Editor(checks, plan.subgraph, requirements, owner=plan.checked_as or "")
    return Editor(rewrites, plan.subgraph, requirements)

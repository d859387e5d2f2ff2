"""Changes that a copy of a plan needs before XLA compiles it: to give what the ordinary kernels give, or to be faster.

To add one, write a file here with a function `rewrite(node: Node)`, and list it in `REWRITES`.
"""

from collections.abc import Callable

from basic_model.execution.plan import Plan
from basic_model.execution.xla_rewrites import (
    arithmetic,
    assertions,
    dynamic_shapes,
    extremes,
    gradients,
    indices,
    logarithms,
    masks,
    mismatched_shapes,
    placement,
    products,
    subscripts,
)
from basic_model.execution.xla_rewrites.editor import Editor
from basic_model.execution.xla_rewrites.node import Node

# Each sees every node of the plan, those in conds, loops and functions too, but none that a rewrite has added.
# Those that replace nodes come last, so that the others see the ops as they were.
REWRITES: list[Callable[[Node], None]] = [
    placement.rewrite,
    dynamic_shapes.rewrite,
    mismatched_shapes.rewrite,
    assertions.rewrite,
    indices.rewrite,
    arithmetic.rewrite,
    extremes.rewrite,
    gradients.rewrite,
    subscripts.rewrite,
    logarithms.rewrite,
    masks.rewrite,
    products.rewrite,
]


def for_xla(plan: Plan, has_threads: bool) -> Editor:
    """All of them, for `plan.build`. `has_threads`: whether an op may use several."""
    return Editor(REWRITES, plan, has_threads)

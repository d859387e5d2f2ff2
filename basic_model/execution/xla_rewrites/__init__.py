"""Changes that a copy of a plan needs before XLA compiles it.

To add one, write a file here with a function `rewrite(node: Node)`, and list it in `REWRITES`.
"""

from collections.abc import Callable
from functools import partial

from basic_model.execution.plan import Plan
from basic_model.execution.subgraph import Rewrite
from basic_model.execution.xla_rewrites import placement, products
from basic_model.execution.xla_rewrites.editing import Node, edit

# Each sees every node of the plan, those in conds, loops and functions too, but none that a rewrite has added.
REWRITES: list[Callable[[Node], None]] = [
    placement.rewrite,
    products.rewrite,
]


def for_xla(plan: Plan, has_threads: bool) -> Rewrite:
    """All of them, for `plan.build`. `has_threads`: whether an op may use several."""
    return partial(edit, rewrites=REWRITES, originals=plan.subgraph.ops, has_threads=has_threads)

"""Undoing a computation: reading the variables that it may change beforehand, and storing them again afterwards."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Block, Branch, placeholders_for
from basic_model.execution.plan import Plan


class Rollback:
    """The computations that undo `plans`. Each adds its ops to the variables' graph when it is first asked for."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        by_name = {handle.name: handle for plan in plans for handle in plan.written_variables}
        self.handles = list(by_name.values())

    @cached_property
    def read(self) -> Plan:
        """The plan that gives the values of the variables."""
        with self._building():
            reads = [tf.raw_ops.ReadVariableOp(resource=item, dtype=item.op.get_attr("dtype")) for item in self.handles]
        return Plan([], reads, [])

    @cached_property
    def store(self) -> Plan:
        """The plan that sets the variables to the values that `read` gave."""
        specs = self.read.output_specs
        with self._building():
            values = placeholders_for(specs)
            stores = [
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)
                for handle, value in zip(self.handles, values, strict=True)
            ]
        return Plan(values, [], stores)

    @cached_property
    def store_if(self) -> Branch:
        """Like `store`, but with a condition as its first input."""
        return Branch(self.store, Block(self.store.feeds, [], []))

    @contextmanager
    def _building(self) -> Iterator[None]:
        with self.handles[0].graph.as_default(), tf.control_dependencies(None), tf.name_scope("rollback/"):
            yield

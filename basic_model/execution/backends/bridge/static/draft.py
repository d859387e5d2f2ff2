"""The graph in which a plan is built again with static shapes.

It is flat: the body of a loop lies beside the rest, with placeholders for what the loop carries. So TensorFlow infers
shapes and constants through all of it. Each op belongs to a `Region`, of which `assembly.py` makes a function.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.subgraph import ancestors
from basic_model.graph.private_api import constant_value

# Shapes, axes and counts are worked out at once. Larger constants are left to the compiler.
_FOLDED_TYPES = (tf.int32, tf.int64, tf.bool)
_MOST_FOLDED = 64


@dataclass(eq=False)
class Region:
    """The whole plan, the body of a loop, or a branch of a cond."""

    parent: "Region | None" = None
    is_loop: bool = False
    name: str = ""
    # For a loop: the most turns that it can make, and the handles of the variables that it changes.
    most_turns: int | None = None
    written: set[str] = field(default_factory=set)
    # The ops that run even if nothing uses their results.
    effects: list[tf.Operation] = field(default_factory=list)

    def lineage(self) -> list["Region"]:
        """This one, and then those around it."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    @property
    def depth(self) -> int:
        return len(self.lineage())


@dataclass
class Control:
    """A loop or a cond. `outputs[i][j]` is the tensor that region j gives for result i.

    A loop goes on while the first of what it has `carried` is true. A cond has a `selector` instead.
    """

    regions: list[Region]
    outputs: list[list[tf.Tensor]]
    results: list[tf.Tensor]
    selector: tf.Tensor | None = None
    carried: list[tf.Tensor] = field(default_factory=list)
    firsts: list[tf.Tensor] = field(default_factory=list)


class Draft:
    """Builds ops in the default graph. Equal ones are built once, and outside each loop in which they don't vary."""

    def __init__(self) -> None:
        self.root = self.region = Region()
        self.regions: dict[tf.Operation, Region] = {}
        # The loops and conds, each under the NoOp that marks its place.
        self.controls: dict[tf.Operation, Control] = {}
        # The greatest values of some integers that vary, such as counters, by name.
        self.ceilings: dict[str, int] = {}
        self._known: dict[str, np.ndarray] = {}
        self._constants: dict[Hashable, tf.Tensor] = {}
        self._built: dict[Hashable, Any] = {}
        self._from_constants: set[tf.Operation] = set()

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        before, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = before

    def constant(self, value: Any, dtype: tf.DType = tf.int32) -> tf.Tensor:
        array = np.asarray(value, dtype.as_numpy_dtype)
        key = dtype, array.shape, array.tobytes()
        if key not in self._constants:
            tensor = self._constants[key] = tf.constant(array, dtype)
            self._known[tensor.name] = array
            self.regions[tensor.op] = self.root
            self._from_constants.add(tensor.op)
        return self._constants[key]

    def known(self, tensor: tf.Tensor) -> np.ndarray | None:
        return self._known.get(tensor.name)

    def placeholder(self, dtype: tf.DType, shape: Any) -> tf.Tensor:
        tensor = tf.placeholder(dtype, shape)
        self.regions[tensor.op] = self.region
        return tensor

    def zeros(self, dtype: tf.DType, shape: Sequence[int]) -> tf.Tensor:
        # Made by an op, so that the definition stays small. It lies outside all conds, where any region can use it.
        with self.inside(self.root):
            return self.build(tf.broadcast_to, self.build(tf.zeros, (), dtype), tuple(shape))

    def build(self, make: Callable[..., Any], *arguments: Hashable) -> Any:
        """`make(*arguments)`, built only once. It must have no effects, and give a tensor or a list of them."""
        # Nothing moves out of a branch, which may be there to spare the work.
        floor = next(region for region in self.region.lineage() if not region.is_loop)
        return self.build_in(floor, make, *arguments)

    def build_in(self, floor: Region, make: Callable[..., Any], *arguments: Hashable) -> Any:
        """Like `build`, but the ops move no further out than the region `floor`."""
        key = floor, make, *(item.ref() if isinstance(item, tf.Tensor) else item for item in arguments)
        if key not in self._built:
            made = make(*arguments)
            self._place([tensor.op for tensor in tf.nest.flatten(made)], floor)
            self._built[key] = tf.nest.map_structure(self._folded, made)
        return self._built[key]

    def add_effect(self, op: tf.Operation) -> None:
        self._place([op], self.region)
        self.region.effects.append(op)

    def add_control(self, control: Control, name: str) -> None:
        marker = tf.no_op(name)
        self.regions[marker] = self.region
        self.controls[marker] = control
        if any(region.effects for region in control.regions):
            self.region.effects.append(marker)

    def require(self, condition: tf.Tensor, name: str) -> None:
        """Leave the call to the session unless `condition` holds."""
        key = self.region, condition.name
        if not self.known(condition) and key not in self._built:
            self._built[key] = tf.raw_ops.Assert(condition=condition, data=[condition], name=name)
            self.add_effect(self._built[key])

    def is_visible(self, tensor: tf.Tensor) -> bool:
        """Whether the current region can use this tensor."""
        return self.regions[tensor.op] in self.region.lineage()

    def ceiling(self, tensor: tf.Tensor) -> int | None:
        """The greatest value that an integer can have, if that is known."""
        if (value := self.known(tensor)) is not None:
            return int(value.max()) if value.size else None
        if tensor.name in self.ceilings or not tensor.dtype.is_integer:
            return self.ceilings.get(tensor.name)
        if tensor.op.type not in ("Minimum", "Maximum", "Add", "AddV2", "Cast", "Max", "Min"):
            return None
        ceilings = list(map(self.ceiling, tensor.op.inputs))
        found = [ceiling for ceiling in ceilings if ceiling is not None]
        match tensor.op.type:
            case "Cast" | "Max" | "Min":
                return ceilings[0]
            case "Minimum":
                return min(found, default=None)
            case "Maximum" if found == ceilings:
                return max(found)
        return sum(found) if found == ceilings else None

    def _place(self, ops: Sequence[tf.Operation], floor: Region) -> None:
        def unplaced(op: tf.Operation) -> list[tf.Operation]:
            return [tensor.op for tensor in op.inputs if tensor.op not in self.regions]

        waiting = ancestors([op for op in ops if op not in self.regions], unplaced)
        while ready := [op for op in waiting if not unplaced(op)]:
            for op in ready:
                regions = [floor, *(self.regions[tensor.op] for tensor in op.inputs)]
                self.regions[op] = self.root if op.type == "Const" else max(regions, key=attrgetter("depth"))
                if all(tensor.op in self._from_constants for tensor in op.inputs):
                    self._from_constants.add(op)
            waiting.difference_update(ready)

    def _folded(self, tensor: tf.Tensor) -> tf.Tensor:
        if tensor.op not in self._from_constants or tensor.dtype not in _FOLDED_TYPES:
            return tensor
        if (tensor.shape.num_elements() or 0) > _MOST_FOLDED or (value := constant_value(tensor)) is None:
            return tensor
        return self.constant(value, tensor.dtype)


def static_shape(tensor: tf.Tensor) -> tuple[int, ...]:
    if not tensor.shape.is_fully_defined():
        raise DeclinedError(f"the shape of {tensor.op.name!r} depends on the data, which XLA doesn't follow")
    return tuple(tensor.shape.as_list())

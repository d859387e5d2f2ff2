"""Walks a module of HLO. Calls are inlined, and tuples become Python's lists."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.affine import strides_for
from basic_model.execution.backends.native.lower import indexing, random_bits, reductions
from basic_model.execution.backends.native.lower.batch_norm import BatchNorm
from basic_model.execution.backends.native.lower.builder import Builder, value_of
from basic_model.execution.backends.native.lower.hlo import (
    ELEMENTWISE,
    UNCHANGED,
    HloFunction,
    array_of,
    dtype_of,
    elementwise,
    lacking,
)
from basic_model.execution.backends.native.nodes import BOOL, INT32, Graph, Node, Repetition
from basic_model.graph.private_api import HloInstruction, HloModule

# A node, or a list of such for a tuple.
Tree = Any

_PHILOX = 2
_flatten = tf.nest.flatten


def lower(module: HloModule, n_variables: int, n_outputs: int) -> Graph:
    """The module takes the inputs and the variables. It gives the outputs, `unmet` and each variable's new value."""
    walker = _Walker(module)
    build = walker.build
    shapes = walker.computations[module.entry_computation_id].program_shape.parameters
    n_inputs = len(shapes) - n_variables
    parameters = []
    for position, shape in enumerate(shapes):
        sizes = tuple(shape.dimensions)
        if position < n_inputs:
            parameters.append(build.new("input", dtype_of(shape), sizes))
        else:
            # They lie as TensorFlow has them.
            parameters.append(build.new("variable", dtype_of(shape), sizes, strides=strides_for(sizes)))
    inputs, variables = parameters[:n_inputs], parameters[n_inputs:]
    results = _flatten(walker.call(module.entry_computation_id, parameters))
    unmet, *new_values = results[n_outputs:]
    return Graph(inputs, variables, build.regions[0], results[:n_outputs], new_values[: len(variables)], unmet)


class _Walker:
    def __init__(self, module: HloModule) -> None:
        self.computations = {computation.id: computation for computation in module.computations}
        self.build = Builder()

    def call(self, number: int, arguments: Sequence[Tree], only_follows: bool = False) -> Tree:
        """Lower a computation of HLO on these arguments, and give its result.

        With `only_follows` it makes no node, and gives None for all but the arguments that it passes on.
        """
        computation = self.computations[number]
        values: dict[int, Tree] = {}
        for instruction in computation.instructions:
            op = instruction.opcode
            operands = [values[operand] for operand in instruction.operand_ids]
            if op == "parameter":
                value = arguments[instruction.parameter_number]
            elif op == "tuple":
                value = operands
            elif op == "get-tuple-element":
                value = operands[0][instruction.tuple_index]
            elif op in UNCHANGED:
                value = operands[0]
            elif op == "call":
                value = self.call(instruction.called_computation_ids[0], operands, only_follows)
            elif only_follows:
                value = self._followed(instruction, operands)
            else:
                value = self._lowered(instruction, operands)
            values[instruction.id] = value
        return values[computation.root_id]

    def _followed(self, instruction: HloInstruction, operands: list[Tree]) -> Tree:
        called = instruction.called_computation_ids
        match instruction.opcode:
            case "reshape" if operands[0] and operands[0].shape == tuple(instruction.shape.dimensions):
                return operands[0]
            case "while":
                return _common([operands[0], self.call(called[0], operands, only_follows=True)])
            case "conditional":
                pairs = zip(called, operands[1:], strict=True)
                return _common([self.call(number, [operand], only_follows=True) for number, operand in pairs])
        return _unknown(instruction.shape)

    def _lowered(self, instruction: HloInstruction, operands: list[Tree]) -> Tree:
        build = self.build
        op = instruction.opcode
        called = instruction.called_computation_ids
        is_tuple = bool(instruction.shape.tuple_shapes)
        array = instruction.shape.tuple_shapes[-1] if is_tuple else instruction.shape
        shape = tuple(array.dimensions)
        axes = instruction.dimensions
        first: Tree = next(iter(operands), None)

        if op == "bitcast-convert" and first.shape != shape:
            return indexing.bitcast(build, first, dtype_of(array), shape)
        if op in ELEMENTWISE:
            return elementwise(build, instruction, operands)
        match op:
            case "constant" if not is_tuple:
                return build.constant(array_of(instruction.literal), dtype_of(array))
            case "iota":
                return build.iota(dtype_of(array), shape, axes[0])
            case "reshape":
                return build.reshape(first, shape)
            case "broadcast":
                return build.broadcast(first, shape, axes)
            case "transpose":
                return build.transpose(first, axes)
            case "concatenate":
                return build.concatenate(operands, axes[0])
            case "slice":
                return indexing.sliced(build, first, shape, instruction)
            case "reverse":
                return indexing.reverse(build, first, axes)
            case "pad":
                sides = instruction.padding_config.dimensions
                padding = [(item.edge_padding_low, item.edge_padding_high, item.interior_padding) for item in sides]
                return indexing.padded(build, first, operands[1], padding)
            case "dynamic-slice":
                return indexing.dynamic_slice(build, first, operands[1:], shape)
            case "dynamic-update-slice":
                return indexing.dynamic_update_slice(build, first, operands[1], operands[2:])
            case "gather":
                return indexing.gather(build, first, operands[1], shape, instruction)
            case "scatter":
                return indexing.scatter(build, operands, instruction, HloFunction(self.computations, called[0]))
            case "dot" if first.dtype != BOOL:
                left, right = (build.apply("convert", [operand], dtype_of(array)) for operand in operands)
                return reductions.dot(build, left, right, shape, instruction)
            case "reduce" | "reduce-window" | "sort" | "map":
                results = self._with_function(instruction, operands, shape)
                return results if is_tuple else results[0]
            case "batch-norm-inference" | "batch-norm-training" | "batch-norm-grad":
                norm = BatchNorm(build, first, instruction.feature_index, instruction.epsilon)
                methods = {"inference": norm.inference, "training": norm.training, "grad": norm.gradients}
                return methods[op.removeprefix("batch-norm-")](*operands[1:])  # type: ignore[operator]
            case "topk":
                return reductions.top_k(build, first, shape, instruction.largest)
            case "rng-bit-generator" if instruction.rng_algorithm == _PHILOX and first.shape == (3,):
                return random_bits.philox(build, first, dtype_of(array), shape)
            case "get-dimension-size":
                return build.constant(first.shape[axes[0]], INT32)
            case "set-dimension-size":
                if value_of(operands[1]) != shape[axes[0]]:
                    raise DeclinedError("a shape in it depends on the data")
                return first
            case "while":
                return self._loop(first, body=called[0], condition=called[1])
            case "conditional":
                return self._switch(first, called, operands[1:])
        raise lacking(f"{instruction.custom_call_target or op} op")

    def _with_function(self, instruction: HloInstruction, operands: list[Node], shape: tuple[int, ...]) -> list[Node]:
        build = self.build
        function = HloFunction(self.computations, instruction.called_computation_ids[0])
        match instruction.opcode:
            case "reduce":
                inputs, firsts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
                return reductions.reduce(build, inputs, firsts, instruction.dimensions, function, function.commutative)
            case "reduce-window":
                return reductions.reduce_window(build, operands, shape, instruction, function)
            case "sort":
                return reductions.sort(build, operands, instruction.dimensions[0], function)
        return [build.broadcast(result, shape) for result in function(build, operands)]

    def _loop(self, start: Tree, body: int, condition: int) -> Tree:
        """Lower a loop. HLO passes all that a loop uses through it, but the node carries only what changes."""
        build = self.build
        firsts = _flatten(start)
        # Two of the first values may be one node, so these stand for them.
        marks = [build.new("mark", first.dtype, first.shape) for first in firsts]
        passed = _flatten(self.call(body, [_like(start, marks)], only_follows=True))
        changing = [position for position, mark in enumerate(marks) if passed[position] is not mark and mark.size]

        values = list(firsts)
        with build.region(is_loop=True) as region:
            for position in changing:
                values[position] = build.new("carried", firsts[position].dtype, firsts[position].shape)
            exit_node = build.new("exit_unless", BOOL, (), [self.call(condition, [_like(start, values)])])
            following = _flatten(self.call(body, [_like(start, values)]))
            region.results = [following[position] for position in changing]
        carried = [values[position] for position in changing]
        loop = build.new(
            "loop", BOOL, (), [firsts[position] for position in changing], Repetition(carried, region, exit_node)
        )

        for number, (position, node) in enumerate(zip(changing, carried, strict=True)):
            node.detail = loop, number
            values[position] = build.new("result", node.dtype, node.shape, [loop], number)
        return _like(start, values)

    def _switch(self, choice: Node, branches: Sequence[int], arguments: Sequence[Tree]) -> Tree:
        """Lower a conditional. A number that is out of range chooses the last branch."""
        build = self.build
        if choice.dtype == BOOL:
            choice = build.apply("select", [choice, build.constant(0, INT32), build.constant(1, INT32)])
        if (known := value_of(choice)) is not None:
            taken = int(known) if 0 <= int(known) < len(branches) else -1
            return self.call(branches[taken], [arguments[taken]])

        regions, trees = [], []
        for branch, argument in zip(branches, arguments, strict=True):
            with build.region(is_loop=False) as region:
                trees.append(self.call(branch, [argument]))
                region.results = _flatten(trees[-1])
            regions.append(region)
        switch = build.new("switch", BOOL, (), [choice], regions)
        values = _flatten(_common(trees))
        for position, node in enumerate(regions[0].results):
            values[position] = values[position] or build.new("result", node.dtype, node.shape, [switch], position)
        return _like(trees[0], values)


def _like(tree: Tree, leaves: Sequence[Node]) -> Tree:
    return tf.nest.pack_sequence_as(tree, leaves)


def _common(trees: Sequence[Tree]) -> Tree:
    """The nodes that all of them have at one place, and None elsewhere."""
    return tf.nest.map_structure(lambda *nodes: nodes[0] if len(set(nodes)) == 1 else None, *trees)


def _unknown(shape: Any) -> Tree:
    return [_unknown(part) for part in shape.tuple_shapes] or None

"""Applies the rewrites to every node of a graph, and passes unmet requirements out of its conds, loops and calls."""

import copy
import hashlib
from collections.abc import Callable, MutableSequence, Sequence

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.op_def_pb2 import OpDef

from basic_model.execution.backends.bridge.rewrites.node import SHAPE_OPS, Body, Node
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.node_defs import data_inputs, names_in_function, output_types
from basic_model.execution.subgraph import Subgraph, function_references
from basic_model.graph.private_api import COLOCATION_ATTRIBUTE, INPUT_SHAPES_ATTRIBUTE, LOWERING_ATTRIBUTE

_LOOPS = ("While", "StatelessWhile")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_UNMET = "unmet_requirement"
_INT32 = tf.int32.as_datatype_enum


class Editor:
    """A rewrite for `Subgraph.copy`, which applies `rewrites` to each node.

    If they add to `requirements`, it names one more tensor. That holds the number of an unmet requirement, or 0.
    """

    def __init__(
        self,
        rewrites: Sequence[Callable[[Node], None]],
        subgraph: Subgraph,
        requirements: list[str],
        owner: str = "",
    ) -> None:
        self._rewrites = rewrites
        self._requirements = requirements
        self._owner = owner
        self._ops = subgraph.ops
        self._results = [result.name for result in subgraph.results if isinstance(result, tf.Tensor)]
        self._library: dict[str, FunctionDef] = {}
        self._edited: dict[str, FunctionDef] = {}

    def __call__(self, definition: tf.GraphDef, ops: Sequence[tf.Operation] | None = None) -> list[str]:
        """Edit `definition` in place. `ops` are the originals of its nodes, if those aren't the subgraph's ops."""
        self._library = {item.signature.name: item for item in definition.library.function}
        self._edited = {}
        body = Body(definition.node, self._results, set(), self._requirements, self._owner)
        self._edit(body, {op.name: op for op in ops or self._ops})
        del definition.library.function[:]
        definition.library.function.extend(self._edited.values())
        return [_any_unmet(body)] if body.unmet else []

    def _edit(self, body: Body, originals: dict[str, tf.Operation]) -> None:
        for definition in list(body.nodes):
            # The whole runs where the variables are, and Grappler would fuse placed ops into ones that XLA lacks.
            definition.device = ""
            definition.attr.pop(COLOCATION_ATTRIBUTE, None)
            # XLA needs each cond and loop as one op.
            definition.attr.pop(LOWERING_ATTRIBUTE, None)
            node = Node(definition, body, originals.get(definition.name))
            if any(function_references(definition)):
                self._edit_functions(node)
            if node.type in SHAPE_OPS or all(node.is_fixed):
                body.fixed.update(names_in_function(definition))
            for rewrite in self._rewrites:
                rewrite(node)

    def _edit_functions(self, node: Node) -> None:
        """Edit the functions that `node` runs. Each caller gets copies, as what is fixed in them depends on it."""
        definition = node.definition
        references = list(function_references(definition))
        if node.type in _LOOPS:
            references = [definition.attr["body"].func, definition.attr["cond"].func]
        functions = [with_graph_names(self._library[reference.name]) for reference in references]
        is_fixed = _fixed_arguments(node, functions[0])
        bodies = []
        for function in functions:
            fixed = {item.name for item, fixed in zip(function.signature.input_arg, is_fixed, strict=True) if fixed}
            bodies.append(Body(function.node_def, _results(function), fixed, self._requirements, self._owner))
            self._edit(bodies[-1], {})
        if any(body.unmet for body in bodies):
            _pass_out_unmet(node, functions, bodies)
        if node.type in _LOOPS:
            references = _put_handles_last(node, functions)
        for reference, function in zip(references, functions, strict=True):
            _rename(function, _function_names(function))
            # The graph still has the old function under the old name, and perhaps other edits of it.
            digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
            reference.name = function.signature.name = f"{reference.name}_for_xla_{digest[:12]}"
            self._edited[reference.name] = function


def _fixed_arguments(node: Node, function: FunctionDef) -> list[bool]:
    """For each argument of a function that `node` runs, whether it is known while compiling."""
    if node.type in _CALLS:
        return node.is_fixed
    if node.type in _LOOPS:
        return [fixed and same for fixed, same in zip(node.is_fixed, _passed_through(function), strict=True)]
    # A cond's first input picks the branch.
    return node.is_fixed[1:]


def _pass_out_unmet(node: Node, functions: Sequence[FunctionDef], bodies: Sequence[Body]) -> None:
    """Make the number of an unmet requirement one more output of a cond or call, or one more variable of a loop."""
    definition = node.definition
    node.body.unmet.append(f"{definition.name}:{len(output_types(definition))}")
    if node.type in _LOOPS:
        if bodies[1].unmet:
            raise DeclinedError(f"XLA doesn't check the values in the condition of its {node}")
        for function in functions:
            function.signature.input_arg.add(name=f"{_UNMET}_so_far", type=_INT32)
            function.attr.pop(INPUT_SHAPES_ATTRIBUTE, None)
        bodies[0].unmet.append(f"{_UNMET}_so_far")
        definition.input.insert(len(data_inputs(definition)), _any_unmet(Body(node.body.nodes, [], set(), [])))
        functions, bodies = functions[:1], bodies[:1]
    for function, body in zip(functions, bodies, strict=True):
        function.signature.output_arg.add(name=_UNMET, type=_INT32)
        function.ret[_UNMET] = _any_unmet(body)
    definition.attr["T" if node.type in _LOOPS else "Tout"].list.type.append(_INT32)
    if "output_shapes" in definition.attr and definition.attr["output_shapes"].list.shape:
        definition.attr["output_shapes"].list.shape.add()
    # It lists the outputs.
    definition.ClearField("experimental_type")


def _put_handles_last(node: Node, functions: Sequence[FunctionDef]) -> list[tf.NameAttrList]:
    """Reorders the variables of a loop, and gives its references to the body and the condition.

    The bridge would do so itself, but crashes if it then compiles an outer loop again to learn a shape.
    """
    loop = definition = node.definition
    types = list(definition.attr["T"].list.type)
    order = sorted(range(len(types)), key=lambda position: types[position] == tf.resource.as_datatype_enum)
    if order != sorted(order):
        node.body.nodes.append(definition)
        loop = node.body.nodes[-1]
        loop.name += "/reordered"
        loop.input[: len(order)] = [definition.input[position] for position in order]
        loop.attr["T"].list.type[:] = [types[position] for position in order]
        loop.attr.pop("output_shapes", None)
        loop.ClearField("experimental_type")
        for function in functions:
            _reorder(function.signature.input_arg, order)
            function.attr.pop(INPUT_SHAPES_ATTRIBUTE, None)
            function.ClearField("arg_attr")
        _reorder(functions[0].signature.output_arg, order)
        # Those that use the results find them where they were.
        results = [f"{loop.name}:{order.index(position)}" for position in range(len(order))]
        definition.CopyFrom(tf.NodeDef(name=definition.name, op="IdentityN", input=results))
        definition.attr["T"].list.type.extend(types)
    return [loop.attr["body"].func, loop.attr["cond"].func]


def _reorder(arguments: MutableSequence[OpDef.ArgDef], order: Sequence[int]) -> None:
    moved = [copy.copy(arguments[position]) for position in order]
    del arguments[:]
    arguments.extend(moved)


def _any_unmet(body: Body) -> str:
    """Adds a tensor with the first of the body's unmet numbers, and gives its name."""

    def first(*numbers: tf.Tensor) -> tf.Tensor:
        found = tf.constant(0)
        for number in reversed(numbers):
            found = tf.where_v2(number > 0, number, found)
        return found

    result: tf.Tensor = body.add(_UNMET, first, [(name, tf.int32, tf.TensorShape([])) for name in body.unmet])
    return result.name


def _results(function: FunctionDef) -> list[str]:
    return [function.ret[item.name] for item in function.signature.output_arg]


def _passed_through(body: FunctionDef) -> list[bool]:
    """For each variable of a loop, whether it stays the same."""
    sources = {f"{node.name}:0": node.input[0] for node in body.node_def if node.op == "Identity"}

    def origin(name: str) -> str:
        return origin(sources[name]) if name in sources else name

    return [origin(name) == item.name for name, item in zip(_results(body), body.signature.input_arg, strict=True)]


def with_graph_names(original: FunctionDef) -> FunctionDef:
    """A copy of a function that names its tensors as a graph does: `relu:0` for `relu:activations:0`.

    A function's own names follow the signature of each op, which a rewrite may change.
    """
    function = FunctionDef()
    function.CopyFrom(original)
    _rename(function, {own: in_graph for in_graph, own in _function_names(function).items()})
    return function


def _function_names(function: FunctionDef) -> dict[str, str]:
    """The function's own name for each of its tensors, by the name that a graph would give it."""
    return {in_graph: own for node in function.node_def for in_graph, own in names_in_function(node).items()}


def _rename(function: FunctionDef, names: dict[str, str]) -> None:
    for node in function.node_def:
        node.input[:] = [names.get(name, name) for name in node.input]
    function.ret.update({key: names.get(name, name) for key, name in function.ret.items()})

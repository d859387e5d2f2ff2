"""Taking out of a graph's loops what they keep for a gradient, which no converter takes."""

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.op_def_pb2 import OpDef

from basic_model.graph.private_api import INPUT_SHAPES_ATTRIBUTE

_INT32 = tf.int32.as_datatype_enum


def drop_unread_stacks(definition: tf.GraphDef) -> None:
    """Remove the stacks that loops fill for a gradient which the export doesn't compute.

    Each becomes an integer that the loop only passes on, so that the loop's other results keep their positions.
    """
    functions = {function.signature.name: function for function in definition.library.function}
    used = {name if ":" in name else f"{name}:0" for node in definition.node for name in node.input}
    loops = [node for node in definition.node if node.op in ("While", "StatelessWhile")]
    # Two loops may share a body, so all are looked at before any is changed.
    stacks = [(loop, position) for loop in loops for position in _stacks_of(functions[loop.attr["body"].func.name])]
    for loop, position in stacks:
        if f"{loop.name}:{position}" not in used:
            # The first variable is the loop's own counter.
            loop.input[position] = loop.input[0]
            loop.attr["T"].list.type[position] = _INT32
            loop.ClearField("experimental_type")
            _pass_on(functions[loop.attr["body"].func.name], functions[loop.attr["cond"].func.name], position)


def _stacks_of(body: FunctionDef) -> list[int]:
    """The positions of the variables on which a loop does nothing but push."""
    pushes = {node.input[0]: node.name for node in body.node_def if node.op == "TensorListPushBack"}
    pairs = zip(body.signature.input_arg, body.signature.output_arg, strict=True)
    return [
        position
        for position, (argument, result) in enumerate(pairs)
        if pushes.get(argument.name) == body.ret[result.name].partition(":")[0]
    ]


def _pass_on(body: FunctionDef, condition: FunctionDef, position: int) -> None:
    argument, result = body.signature.input_arg[position], body.signature.output_arg[position]
    for item in argument, result, condition.signature.input_arg[position]:
        item.CopyFrom(OpDef.ArgDef(name=item.name, type=_INT32))
    for function in body, condition:
        function.arg_attr.pop(position, None)
        function.attr.pop(INPUT_SHAPES_ATTRIBUTE, None)
    body.ret[result.name] = argument.name
    for push in [node for node in body.node_def if argument.name in node.input]:
        body.node_def.remove(push)

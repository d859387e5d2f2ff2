"""Reading the definition of a node, which in a function's body has no `tf.Operation` to ask."""

from collections.abc import Iterable, Iterator

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.op_def_pb2 import OpDef

from basic_model.graph.private_api import op_definition


def attribute(node: tf.NodeDef, name: str) -> tf.AttrValue:
    """An attribute of the node, or else the op's default for it. A saved function leaves out the defaults."""
    if name in node.attr:
        return node.attr[name]
    return next(item.default_value for item in op_definition(node.op).attr if item.name == name)


def declared_attributes(node: tf.NodeDef) -> dict[str, tf.AttrValue]:
    """The node's attributes without TensorFlow's private ones, which may tie it to the graph that it was built in."""
    return {name: value for name, value in node.attr.items() if not name.startswith("_")}


def node_name(source: str) -> str:
    """The name of the node behind an input, such as `relu` for `relu:0` or `^relu`."""
    return source.lstrip("^").partition(":")[0]


def input_types(node: tf.NodeDef) -> list[tf.DType]:
    return [dtype for _, dtype in _expanded(node, op_definition(node.op).input_arg)]


def input_names(node: tf.NodeDef) -> list[str]:
    """The name of the op's argument that each input is, or is part of."""
    return [name.partition(":")[0] for name, _ in _expanded(node, op_definition(node.op).input_arg)]


def output_types(node: tf.NodeDef) -> list[tf.DType]:
    return [dtype for _, dtype in _expanded(node, op_definition(node.op).output_arg)]


def names_in_function(node: tf.NodeDef) -> dict[str, str]:
    """Maps each output's name in a graph, such as `relu:0`, to its name in a function: `relu:activations:0`."""
    outputs = _expanded(node, op_definition(node.op).output_arg)
    return {f"{node.name}:{index}": f"{node.name}:{name}" for index, (name, _) in enumerate(outputs)}


def data_inputs(node: tf.NodeDef) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def _expanded(node: tf.NodeDef, arguments: Iterable[OpDef.ArgDef]) -> Iterator[tuple[str, tf.DType]]:
    """The name and type of each tensor in these arguments. One argument may be a list of tensors."""
    for argument in arguments:
        if argument.type_list_attr:
            types = attribute(node, argument.type_list_attr).list.type
        else:
            count = attribute(node, argument.number_attr).i if argument.number_attr else 1
            types = [argument.type or attribute(node, argument.type_attr).type] * count
        yield from ((f"{argument.name}:{index}", tf.as_dtype(dtype)) for index, dtype in enumerate(types))

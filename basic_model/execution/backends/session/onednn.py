"""Running convolutions on oneDNN, and nothing else.

TensorFlow's own switch also moves small dense layers, which are slower there. And it is read at TensorFlow's import,
which a notebook has done before it gives us a config.
"""

import platform

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.session.rewrites import Layers, layers_of
from basic_model.execution.node_defs import data_inputs
from basic_model.execution.subgraph import Subgraph
from basic_model.graph.private_api import ONEDNN_LABEL, onednn_kernel, uses_onednn

_DECLINED = ("basic_model", "onednn_declined")
_FUSED = "FusedConv2D"
# The positions of the image and the kernel among an op's float inputs and its output.
_IMAGE_AND_KERNEL = {"Conv2D": (0, 1), "Conv2DBackpropInput": (2, 0), "Conv2DBackpropFilter": (0, 2)}


def decline(graph: tf.Graph) -> None:
    """Leave the convolutions of this graph's functions to TensorFlow, unless they have been called already."""
    graph.add_to_collection(_DECLINED, True)


def convolutions_to_move(subgraph: Subgraph) -> Layers:
    """The convolutions for oneDNN, each with the bias and the ReLU that it can fuse; and then their gradients."""
    ops = [op for op in subgraph.ops if op.type in _IMAGE_AND_KERNEL and _is_plain(op)]
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not ops or not is_x86 or not onednn_kernel(_FUSED) or ops[0].graph.get_collection(_DECLINED):
        return []
    forward = layers_of(subgraph, [op for op in ops if op.type == "Conv2D"], ("Relu",))
    return forward + [[op] for op in ops if op.type != "Conv2D"]


def move(layers: Layers, definition: tf.GraphDef) -> None:
    """Rewrite each layer so that its last node takes its value from one of oneDNN's kernels."""
    nodes = {node.name: node for node in definition.node}
    for layer in layers:
        first, last = nodes[layer[0].name], nodes[layer[-1].name]
        inputs = [*data_inputs(first), *(op.inputs[1].name for op in layer[1:2])]
        waits = [name for op in layer for name in nodes[op.name].input if name.startswith("^")]
        kernel = onednn_kernel(_FUSED if len(layer) > 1 else first.op)
        moved = definition.node.add(name=f"{last.name}/onednn", op=kernel, input=inputs + waits, attr=first.attr)
        moved.attr[ONEDNN_LABEL[0]].s = ONEDNN_LABEL[1]
        moved.device = first.device
        if len(layer) > 1:
            moved.attr["num_args"].i = 1
            moved.attr["TArgs"].list.type.append(first.attr["T"].type)
            moved.attr["fused_ops"].list.s.extend(op.type.encode() for op in layer[1:])
        _make_reshape(last, moved, layer[0].outputs[0].shape, definition)


def convolutions_left(subgraph: Subgraph, moved: Layers) -> list[tf.Operation]:
    """The convolutions that aren't `moved`, if TensorFlow itself runs them on oneDNN, as on some processors."""
    if not uses_onednn():
        return []
    taken = {layer[0] for layer in moved}
    ops = [op for op in subgraph.ops if op.type in _IMAGE_AND_KERNEL and op not in taken]
    return [op for op in ops if op.outputs[0].shape[1:].num_elements()]


def keep_shapes(ops: list[tf.Operation], definition: tf.GraphDef) -> None:
    """Reshape the result of each of these convolutions to the shape that the graph declares."""
    nodes = {node.name: node for node in definition.node}
    for op in ops:
        convolution = definition.node.add()
        convolution.CopyFrom(nodes[op.name])
        convolution.name = f"{op.name}/onednn"
        _make_reshape(nodes[op.name], convolution, op.outputs[0].shape, definition)


def _make_reshape(node: tf.NodeDef, source: tf.NodeDef, shape: tf.TensorShape, definition: tf.GraphDef) -> None:
    """Make `node` a reshape of `source`. For an empty batch, oneDNN's result has the shape of its input."""
    sizes = definition.node.add(name=f"{node.name}/onednn_shape", op="Const", device=source.device)
    sizes.attr["dtype"].type = tf.int32.as_datatype_enum
    sizes.attr["value"].tensor.CopyFrom(tf.make_tensor_proto([-1, *shape[1:]], tf.int32))
    node.op, node.input[:] = "Reshape", [source.name, sizes.name]
    node.ClearField("attr")
    node.attr["T"].CopyFrom(source.attr["T"])


def _is_plain(op: tf.Operation) -> bool:
    """Whether oneDNN can take the op. It must have no groups, and known sizes: an empty image ends the process."""
    tensors = [tensor for tensor in (*op.inputs, *op.outputs) if tensor.dtype == tf.float32]
    if len(tensors) != 3 or op.get_attr("data_format") != b"NHWC":
        return False
    # oneDNN fails on some explicit paddings and dilations.
    if op.get_attr("padding") == b"EXPLICIT" or max(op.get_attr("dilations")) > 1:
        return False
    image, kernel = (tensors[index].shape for index in _IMAGE_AND_KERNEL[op.type])
    return all(tensor.shape[1:].num_elements() for tensor in tensors) and image[3] == kernel[2]

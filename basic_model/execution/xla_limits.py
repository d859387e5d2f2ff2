"""Which graphs stay out of XLA."""

import re

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph, ancestors

_CONVOLUTION = re.compile(r"(Depthwise)?Conv\d[Dd]")
_SHAPE_OPS = frozenset(["Shape", "ShapeN", "Size", "Rank"])
_IGNORED_BY_XLA = frozenset(["Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2"])


def why_not_compilable(subgraph: Subgraph) -> str | None:
    """A reason that XLA wouldn't give itself: it would silently drop the op, or never get to see it."""
    devices = [tf.DeviceSpec.from_string(device) for device in {op.device for op in subgraph.ops}]
    if len({device.device_index for device in devices if device.device_type == "GPU"} - {None}) > 1:
        return "it spans several GPUs, and a compiled loop would use one"
    harmless = {op.name for op in subgraph.ops if op.type == "Assert" and _tests_only_shapes(op)}
    for node in subgraph.nodes:
        if node.op in ("Switch", "RefSwitch"):
            return f"XLA can't take the 1.x cond or loop at {node.name!r}; tf.where would do for a cond"
        if node.op in _IGNORED_BY_XLA and node.name not in harmless:
            return f"XLA would ignore its {node.op} op {node.name!r}"
    return None


def is_faster_uncompiled(subgraph: Subgraph) -> bool:
    """On a CPU, XLA takes many times as long over convolutions as the ordinary kernels do."""
    has_convolution = any(_CONVOLUTION.match(node.op) for node in subgraph.nodes)
    return has_convolution and not tf.config.get_visible_devices("GPU")


def _tests_only_shapes(assertion: tf.Operation) -> bool:
    """TensorFlow's losses add such assertions, and XLA checks shapes as it compiles."""
    behind = ancestors(
        [assertion.inputs[0].op], lambda op: () if op.type in _SHAPE_OPS else [tensor.op for tensor in op.inputs]
    )
    return all(op.inputs or op.type == "Const" for op in behind)

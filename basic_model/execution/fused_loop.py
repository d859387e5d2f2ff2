"""Turns an ordinary subgraph into the body of one XLA-compiled loop."""

import re
from collections.abc import Mapping
from functools import partial

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Edges, Subgraph, ancestors
from basic_model.execution.xla_rewrites import adapt_to_xla

_CONVOLUTION = re.compile(r"(Depthwise)?Conv\d[Dd]")
_SHAPE_OPS = frozenset(["Shape", "ShapeN", "Size", "Rank"])
_IGNORED_BY_XLA = frozenset(["Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2"])


def why_not_fusable(subgraph: Subgraph) -> str | None:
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


def is_faster_unfused(subgraph: Subgraph) -> bool:
    """On a CPU, XLA takes many times as long over convolutions as the ordinary kernels do."""
    has_convolution = any(_CONVOLUTION.match(node.op) for node in subgraph.nodes)
    return has_convolution and not tf.config.get_visible_devices("GPU")


def _tests_only_shapes(assertion: tf.Operation) -> bool:
    """TensorFlow's losses add such assertions, and XLA checks shapes as it compiles."""
    behind = ancestors(
        [assertion.inputs[0].op], lambda op: () if op.type in _SHAPE_OPS else [tensor.op for tensor in op.inputs]
    )
    return all(op.inputs or op.type == "Const" for op in behind)


def build_loop(
    subgraph: Subgraph,
    edges: Edges,
    stacks: Mapping[str, tf.Tensor],
    constants: Mapping[str, tf.Tensor],
    has_threads: bool,
) -> tuple[list[tf.Tensor], tf.Operation]:
    """Run `subgraph` once for each slice of `stacks`. Both mappings replace its inputs, by name.

    Returns its tensor results, stacked, and an op that runs the loop.
    """
    outputs = [result for result in subgraph.results if isinstance(result, tf.Tensor)]
    rewrite = partial(adapt_to_xla, ops=subgraph.ops, has_threads=has_threads)

    def body(index: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.TensorArray]]:
        slices = {name: tf.gather(stack, index) for name, stack in stacks.items()}
        results = subgraph.copy({**constants, **slices}, edges, rewrite)
        values = [result for result in results if isinstance(result, tf.Tensor)]
        with tf.control_dependencies([result for result in results if isinstance(result, tf.Operation)]):
            return index + 1, [array.write(index, value) for array, value in zip(arrays, values, strict=True)]

    @tf.function(jit_compile=True, autograph=False)
    def loop() -> list[tf.Tensor]:
        length = tf.shape(next(iter(stacks.values())))[0]
        arrays = [tf.TensorArray(output.dtype, length) for output in outputs]
        done, arrays = tf.while_loop(lambda index, _: index < length, body, (0, arrays), return_same_structure=True)
        return [done, *(array.stack() for array in arrays)]

    done, *stacked = loop()
    return stacked, done.op

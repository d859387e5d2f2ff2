"""Inputs that the ordinary kernels raise for, and that XLA would pass over."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node, shape_of


def assertions(node: Node) -> None:
    """Make a requirement of each `tf.Assert` and `tf.check_numerics`, which XLA ignores."""
    if node.type == "Assert":
        node.require(lambda condition, *_: condition, "a false condition")
        # Otherwise the bridge logs that it ignores the op. A test that is made while compiling needs the op, though.
        if not node.is_fixed[0]:
            node.remove()
    elif node.type == "CheckNumerics":
        node.require(tf.is_finite, "a value that isn't finite")
        # Otherwise the bridge logs that it ignores the op.
        node.replace(tf.identity)


def indices(node: Node) -> None:
    """Require indices to be in range. The ordinary kernels raise otherwise, while XLA clamps or skips the index."""
    if condition := _index_condition(node):
        node.require(condition, "an index out of range")


def _index_condition(node: Node) -> Callable[..., tf.Tensor] | None:
    match node.type:
        case "GatherV2":
            return lambda values, ids, axis: _within(ids, tf.shape(values)[axis])
        case "ResourceGather":
            return lambda handle, ids: _within(ids, shape_of(handle)[node.attribute("batch_dims").i])
        case "ResourceScatterAdd" | "ResourceScatterSub" | "ResourceScatterUpdate":
            return lambda handle, ids, _: _within(ids, shape_of(handle)[0])
        case "GatherNd" | "TensorScatterAdd" | "TensorScatterUpdate":
            return _are_positions
        case "ResourceScatterNdAdd" | "ResourceScatterNdUpdate":
            return _are_positions
        case "ScatterNd":
            return lambda ids, _, shape: _within(ids, shape[: tf.shape(ids)[-1]])
        # The kernel and XLA both drop a negative id.
        case "UnsortedSegmentSum":
            return lambda _, ids, count: tf.cast(ids, tf.int64) < tf.cast(count, tf.int64)
        case "SparseSoftmaxCrossEntropyWithLogits":
            return lambda logits, labels: _within(labels, tf.shape(logits)[1])
        case "TensorListGetItem" | "TensorListSetItem":
            return lambda items, index, _: _within(index, tf.raw_ops.TensorListLength(input_handle=items))
    return None


def _within(ids: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    ids = tf.cast(ids, tf.int64)
    return (ids >= 0) & (ids < tf.cast(size, tf.int64))


def _are_positions(values: tf.Tensor, ids: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    return _within(ids, shape_of(values)[: tf.shape(ids)[-1]])


def mismatched_shapes(node: Node) -> None:
    """Require shapes to fit. The ordinary kernels raise otherwise, while XLA tiles, cuts or lets them pass."""
    if condition := _shape_condition(node):
        node.require(condition, "shapes that don't fit")


def _shape_condition(node: Node) -> Callable[..., tf.Tensor] | None:
    match node.type:
        case "BroadcastTo":
            return lambda x, shape: _broadcasts_to(tf.shape(x, out_type=shape.dtype), shape)
        case "BatchMatMulV2":
            return lambda x, y: _can_multiply(node, tf.shape(x), tf.shape(y))
        case "Einsum":
            return lambda *operands: _fit_equation(node.attribute("equation").s.decode(), operands)
        case "GatherV2" | "ResourceGather" if count := node.attribute("batch_dims").i:
            return lambda values, ids, *_: _share_batch(shape_of(values), tf.shape(ids), count)
        case "MatrixBandPart":
            return lambda x, *widths: tf.stack(widths) <= tf.shape(x, out_type=widths[0].dtype)[-2:]
        # Some empty inputs are refused, and none needs the speed.
        case "GatherNd" | "MatrixTriangularSolve" | "FusedBatchNormV3":
            return lambda x, *_: tf.size(x) > 0
        case "TensorListReserve":
            return lambda _, count: count > 0
    return None


def _broadcasts_to(shape: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    return tf.equal(tf.broadcast_dynamic_shape(shape, target), target)


def _can_broadcast(shape: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """A condition that is true if the shapes broadcast, and that XLA refuses to compile if they don't."""
    return tf.reduce_all(tf.broadcast_dynamic_shape(shape, other) >= 0)


def _can_multiply(node: Node, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    depths = left[-2 if node.attribute("adj_x").b else -1], right[-1 if node.attribute("adj_y").b else -2]
    return tf.equal(*depths) & _can_broadcast(left[:-2], right[:-2])


def _share_batch(values: tf.Tensor, ids: tf.Tensor, count: int) -> tf.Tensor:
    batch = ids[:count]
    return tf.equal(values[: tf.size(batch)], batch)


def _fit_equation(equation: str, operands: tuple[tf.Tensor, ...]) -> tf.Tensor:
    """Whether operands fit an einsum: each label has one size, and the axes that the dots stand for broadcast."""
    sizes: dict[str, tf.Tensor] = {}
    fits, dotted = [], []
    for labels, operand in zip(equation.partition("->")[0].split(","), operands, strict=True):
        shape, (before, _, after) = tf.shape(operand), labels.partition("...")
        axes = [*enumerate(before), *enumerate(after, -len(after))]
        fits += [tf.equal(shape[axis], sizes.setdefault(label, shape[axis])) for axis, label in axes]
        dotted.append(shape[len(before) : -len(after) or None])
    return tf.stack([*fits, _can_broadcast(dotted[0], dotted[-1])])

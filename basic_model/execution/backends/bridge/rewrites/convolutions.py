"""Convolutions of small images, such as a game's board, as one matrix product over their patches.

On a CPU the compilers' own convolutions are slow. A product isn't, and it lets the rest of the graph compile too.
"""

import math
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.rewrites.node import Node
from basic_model.execution.call_traits import CONVOLUTION
from basic_model.execution.subgraph import Subgraph

# The entries in all the patches of one image. They are copies, so their number bounds the extra memory too.
_MOST_PATCH_ENTRIES = 8192
_MOST_KERNEL_POSITIONS = 25


@dataclass
class _Convolution:
    """A small convolution and its gradients, as matrix products.

    Attributes:
        image: The height, width and channels of one image.
        kernel: The shape of the kernel.
        strides: The strides along the height and the width.
        output: The height and width of one output.
    """

    image: list[int]
    kernel: list[int]
    strides: list[int]
    output: list[int]

    @property
    def patch_size(self) -> int:
        return math.prod(self.kernel[:3])

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        product = self._patches(images) @ tf.reshape(kernel, [self.patch_size, -1])
        return tf.reshape(product, [-1, *self.output, self.kernel[3]])

    def kernel_gradient(self, images: tf.Tensor, _: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(gradient, [-1, self.kernel[3]])
        return tf.reshape(tf.matmul(self._patches(images), rows, transpose_a=True), self.kernel)

    def image_gradient(self, _: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        # A convolution is linear, so any images will do.
        images = tf.zeros([tf.shape(gradient)[0], *self.image], gradient.dtype)
        return tf.gradients(self.forward(images, kernel), images, gradient)[0]

    def _patches(self, images: tf.Tensor) -> tf.Tensor:
        """A row for each pixel of the outputs, with its entries in the kernel's order."""
        (row_stride, column_stride), (height, width) = self.strides, self.kernel[:2]
        row_span = (self.output[0] - 1) * row_stride + 1
        column_span = (self.output[1] - 1) * column_stride + 1
        # Only `SAME` reaches past the image. An odd pixel of padding goes at the end.
        missing = max(row_span + height - 1 - self.image[0], 0), max(column_span + width - 1 - self.image[1], 0)
        images = tf.pad(images, [[0, 0], *([count // 2, count - count // 2] for count in missing), [0, 0]])
        shifted = [
            images[:, row : row + row_span : row_stride, column : column + column_span : column_stride]
            for row in range(height)
            for column in range(width)
        ]
        return tf.reshape(tf.concat(shifted, 3), [-1, self.patch_size])


def rewrite(node: Node) -> None:
    if node.original is None or not (convolution := _as_small(node.original)):
        return
    if node.type == "Conv2D":
        node.replace(convolution.forward)
    elif node.type == "Conv2DBackpropFilter":
        node.replace(convolution.kernel_gradient)
    else:
        node.replace(convolution.image_gradient)


def has_large_convolution(subgraph: Subgraph) -> bool:
    """Whether there is a convolution that `rewrite` leaves as it is, such as any within a loop or a cond."""
    count = sum(bool(CONVOLUTION.match(node.op)) for node in subgraph.nodes)
    return count > sum(bool(_as_small(op)) for op in subgraph.ops)


def _as_small(op: tf.Operation) -> _Convolution | None:
    """The convolution of this op or gradient op, if it is plain and small, and its shapes are known."""
    match op.type:
        case "Conv2D":
            images, kernel, outputs = op.inputs[0], op.inputs[1], op.outputs[0]
        case "Conv2DBackpropFilter":
            images, kernel, outputs = op.inputs[0], op.outputs[0], op.inputs[2]
        case "Conv2DBackpropInput":
            images, kernel, outputs = op.outputs[0], op.inputs[1], op.inputs[2]
        case _:
            return None
    strides = op.get_attr("strides")
    is_plain = (
        images.dtype == tf.float32
        and op.get_attr("data_format") == b"NHWC"
        and op.get_attr("padding") != b"EXPLICIT"
        and {*op.get_attr("dilations"), strides[0], strides[3]} == {1}
    )
    shapes = images.shape[1:], kernel.shape, outputs.shape[1:]
    if not is_plain or not all(shape.is_fully_defined() and shape.num_elements() for shape in shapes):
        return None

    found = _Convolution(shapes[0].as_list(), kernel.shape.as_list(), strides[1:3], shapes[2][:2].as_list())
    is_grouped = found.image[2] != found.kernel[2]
    has_few_patches = math.prod(found.output) * found.patch_size <= _MOST_PATCH_ENTRIES
    if not is_grouped and has_few_patches and math.prod(found.kernel[:2]) <= _MOST_KERNEL_POSITIONS:
        return found
    return None

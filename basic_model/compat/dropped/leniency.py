"""Lets a graph be built in the ways that TensorFlow 1.x allowed and today's refuses."""

import contextlib
import functools
from typing import Any, NoReturn

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.compat import private_api
from basic_model.compat.lookalike import load


@functools.cache
def restore() -> None:
    _take_whole_floats_as_sizes()
    _trust_the_output_shape_of_transposed_convolutions()
    _import_graphs_that_train_batch_norm()
    # A graph's tensors have these two methods only to raise. With them hidden, `np.sum(losses)` builds ops, and
    # `hasattr(x, "__len__")` tells a list from a tensor.
    tensor = private_api.graph_tensor_class()
    tensor.__array__, tensor.__len__ = property(), property(_lack_a_length)


class _NoLengthError(AttributeError, TypeError):
    """The error for `len` of a tensor. `hasattr` expects an `AttributeError`, and other callers a `TypeError`."""


def _lack_a_length(tensor: tf.Tensor) -> NoReturn:
    raise _NoLengthError(f"The tensor {tensor.name} has no len(). Use its `shape`, or `tf.shape`.")


def _take_whole_floats_as_sizes() -> None:
    """Let a shape hold whole floats, such as `[height / 2, width / 2]` in code that was first written for Python 2."""
    initialize = tf.Dimension.__init__

    def old(dimension: tf.Dimension, value: Any) -> None:
        is_whole = isinstance(value, float | np.floating) and value.is_integer()
        initialize(dimension, int(value) if is_whole else value)

    tf.Dimension.__init__ = old


def _trust_the_output_shape_of_transposed_convolutions() -> None:
    """Give a transposed convolution the static shape that it was asked for.

    Today its batch size comes from the input, where it is often unknown. The generators of GANs rely on having it.
    """
    module = load("tensorflow.python.ops.gen_nn_ops")
    transposed = module.conv2d_backprop_input

    @functools.wraps(transposed)
    def old(*args: Any, **kwargs: Any) -> tf.Tensor:
        output = transposed(*args, **kwargs)
        if not tf.executing_eagerly():
            # Today's op also takes just two sizes, which say nothing of the batch.
            with contextlib.suppress(ValueError):
                output.set_shape(private_api.static_shape(output.op.inputs[0]))
        return output

    module.conv2d_backprop_input = old


def _import_graphs_that_train_batch_norm() -> None:
    """Drop the shapes that a `.meta` file records for the gradient of batch norm.

    Today's TensorFlow infers others for two unused outputs of that op, and would refuse the graph.
    """
    importer = load("tensorflow.python.framework.importer")
    prepare = importer._ProcessGraphDefParam

    def old(*args: Any, **kwargs: Any) -> tf.GraphDef:
        graph_def = prepare(*args, **kwargs)
        for node in graph_def.node:
            if node.op.startswith("FusedBatchNormGrad") and "_output_shapes" in node.attr:
                del node.attr["_output_shapes"]
        return graph_def

    importer._ProcessGraphDefParam = old

"""Contrib's layers, which live on in tf-slim. Importing this module mends that library, and adds what it lacks."""

import functools
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat import private_api
from basic_model.compat.lookalike import load, lookalike
from basic_model.graph.norms import mark_as_layer_norm
from basic_model.graph.precision import current_precision, project

__all__ = ["embed_sequence", "embedding_lookup_unique", "fully_connected", "layer_norm"]

# tf-slim imports some of these names.
private_api.restore_internal_names()
slim = load("tf_slim")
_layers = load("tf_slim.layers.layers")
_Dense: Any = private_api.layers().Dense


class _DenseInPrecision(_Dense):
    """A dense layer that multiplies in the `precision` of the Model that it is built in, as our own layers do."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if current_precision() == tf.float32:
            return super().call(inputs)
        product = project(inputs, self.kernel)
        return tf.nn.bias_add(product, self.bias) if self.use_bias else product


vars(_layers)["core_layers"] = lookalike("core", {"Dense": _DenseInPrecision}, _layers.core_layers)


# tf-slim names this gradient, and has lost the line that registered it.
@tf.RegisterGradient("GDNLowerBound")
def _gradient_of_lower_bound(op: tf.Operation, gradient: tf.Tensor) -> tuple[tf.Tensor, None]:
    """Pass the gradient on where the value is above the bound, and where descent would lead it back there."""
    value, bound = op.inputs
    return tf.where_v2((value >= bound) | (gradient < 0), gradient, 0), None


# `arg_scope` knows a function by an attribute, which `wraps` copies.
@functools.wraps(slim.fully_connected)
def fully_connected(*args: Any, **kwargs: Any) -> tf.Tensor:
    """tf-slim's layer, whose `num_outputs` may also be a NumPy integer, as the sizes of Gymnasium's spaces are."""
    if "num_outputs" in kwargs:
        kwargs["num_outputs"] = int(kwargs["num_outputs"])
    if len(args) > 1:
        args = args[0], int(args[1]), *args[2:]
    return slim.fully_connected(*args, **kwargs)


@functools.wraps(slim.layer_norm)
def layer_norm(*args: Any, **kwargs: Any) -> tf.Tensor:
    before = len(tf.model_variables())
    outputs = slim.layer_norm(*args, **kwargs)
    mark_as_layer_norm(*tf.model_variables()[before:])
    return outputs


def embedding_lookup_unique(params: Any, ids: Any, partition_strategy: str = "mod", name: Any = None) -> tf.Tensor:
    """Look up embeddings, reading each row once, so that it is only once in the sparse gradient."""
    ids = tf.convert_to_tensor(ids)
    distinct, positions = tf.unique(tf.reshape(ids, [-1]))
    rows = tf.nn.embedding_lookup(params, distinct, partition_strategy)
    return tf.gather(rows, tf.reshape(positions, tf.shape(ids)), name=name)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> tf.Tensor:
    """Look up `ids` in a new table of embeddings. `unique` is ignored, as it only saved traffic between machines."""
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
        table = slim.model_variable("embeddings", shape, tf.float32, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)

"""The whole encoder-decoder models of `legacy_seq2seq`. `feed_previous` is a bool, or a tensor that holds one."""

import copy
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.cell_wrappers import EmbeddingWrapper, OutputProjectionWrapper
from basic_model.compat.contrib.seq2seq import legacy
from basic_model.compat.contrib.seq2seq.legacy import Decoded, Steps

__all__ = [
    "basic_rnn_seq2seq",
    "embedding_attention_seq2seq",
    "embedding_rnn_seq2seq",
    "embedding_tied_rnn_seq2seq",
    "tied_rnn_seq2seq",
]


def basic_rnn_seq2seq(
    encoder_inputs: Steps, decoder_inputs: Steps, cell: Any, dtype: Any = tf.float32, scope: Any = None
) -> Decoded:
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return legacy.rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope("combined_tied_rnn_seq2seq") as outer:
        _, state = tf.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope or "tied_rnn_seq2seq")
        outer.reuse_variables()
        return legacy.rnn_decoder(decoder_inputs, state, cell, loop_function, scope or "tied_rnn_seq2seq")


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        cell = OutputProjectionWrapper(cell, num_decoder_symbols) if output_projection is None else cell
        arguments = decoder_inputs, state, cell, num_decoder_symbols, embedding_size, output_projection
        return _either_way(feed_previous, lambda *feeding: legacy.embedding_rnn_decoder(*arguments, *feeding))


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    def decode(feeds_back: bool, trains_table: bool) -> Decoded:
        feedback = legacy.greedy(table, output_projection, trains_table) if feeds_back else None
        return tied_rnn_seq2seq(*inputs, cell, feedback, table.dtype.base_dtype)

    with tf.variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype):
        table = tf.get_variable("embedding", [num_symbols, embedding_size])
        inputs = legacy.embedded(table, encoder_inputs), legacy.embedded(table, decoder_inputs)
        cell = OutputProjectionWrapper(cell, num_decoder_symbols or num_symbols) if output_projection is None else cell
        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    def decode(feeds_back: bool, trains_table: bool) -> Decoded:
        return legacy.embedding_attention_decoder(
            decoder_inputs,
            state,
            tf.stack(outputs, 1),
            cell,
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            feed_previous=feeds_back,
            update_embedding_for_previous=trains_table,
            initial_state_attention=initial_state_attention,
        )

    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encode(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        cell = OutputProjectionWrapper(cell, num_decoder_symbols) if output_projection is None else cell
        return _either_way(feed_previous, decode)


def _encode(cell: Any, inputs: Steps, n_symbols: int, embedding_size: int) -> Decoded:
    encoder = EmbeddingWrapper(copy.deepcopy(cell), n_symbols, embedding_size)
    return tf.nn.static_rnn(encoder, inputs, dtype=tf.get_variable_scope().dtype)


def _either_way(feed_previous: Any, decode: Callable[[bool, bool], Decoded]) -> Decoded:
    """Build the decoder for a `feed_previous` that is a bool, or both kinds under a condition if it is a tensor.

    `decode` takes whether to feed its outputs back, and whether those train the embedding.
    """

    def branch(feeds_back: bool) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=None if feeds_back else True):
            return decode(feeds_back, False)

    if isinstance(feed_previous, bool):
        return decode(feed_previous, True)
    return tf.cond(feed_previous, lambda: branch(True), lambda: branch(False), strict=True)

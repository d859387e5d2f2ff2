"""The decoders and losses of `legacy_seq2seq`. A sequence is a list with a tensor for each step."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.rnn import _linear

__all__ = [
    "attention_decoder",
    "embedding_attention_decoder",
    "embedding_rnn_decoder",
    "model_with_buckets",
    "rnn_decoder",
    "sequence_loss",
    "sequence_loss_by_example",
]

Steps = Sequence[tf.Tensor]
# The outputs, and the last state.
Decoded = tuple[list[tf.Tensor], Any]


def rnn_decoder(
    decoder_inputs: Iterable[tf.Tensor], initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> Decoded:
    """Run a cell over the inputs. A `loop_function(output, step)` gives the inputs of all steps but the first."""
    with tf.variable_scope(scope or "rnn_decoder"):
        return _unroll(cell, decoder_inputs, initial_state, loop_function)


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """The decoder of Vinyals et al. (2015). `attention_states` is (batch, time, features)."""

    def attend(state: Any) -> list[tf.Tensor]:
        contexts = []
        for head, (keys, weights) in enumerate(heads):
            with tf.variable_scope(f"Attention_{head}", reuse=tf.AUTO_REUSE):
                scores = tf.reduce_sum(weights * tf.tanh(keys + _linear(state, size, True)[:, None]), 2)
                contexts.append(tf.reduce_sum(tf.nn.softmax(scores)[..., None] * attention_states, 1))
        return contexts

    def step(inputs: tf.Tensor, carried: tuple[Any, list[tf.Tensor]]) -> tuple[tf.Tensor, Any]:
        state, contexts = carried
        output, state = cell(_linear([inputs, *contexts], inputs.shape[1], True), state)
        contexts = attend(state)
        with tf.variable_scope("AttnOutputProjection"):
            return _linear([output, *contexts], output_size or cell.output_size, True), (state, contexts)

    with tf.variable_scope(scope or "attention_decoder", dtype=dtype) as entered:
        size, heads = int(attention_states.shape[2]), []
        for head in range(num_heads):
            keys = tf.tensordot(attention_states, tf.get_variable(f"AttnW_{head}", [1, 1, size, size])[0, 0], 1)
            heads.append((keys, tf.get_variable(f"AttnV_{head}", [size])))
        nothing = [tf.zeros([tf.shape(decoder_inputs[0])[0], size], entered.dtype)] * num_heads
        first = initial_state, attend(initial_state) if initial_state_attention else nothing
        outputs, (state, _) = _unroll(step, decoder_inputs, first, loop_function)
        return outputs, state


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        table = tf.get_variable("embedding", [num_symbols, embedding_size])
        feedback = greedy(table, output_projection, update_embedding_for_previous) if feed_previous else None
        return rnn_decoder(embedded(table, decoder_inputs), initial_state, cell, feedback)


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        table = tf.get_variable("embedding", [num_symbols, embedding_size])
        feedback = greedy(table, output_projection, update_embedding_for_previous) if feed_previous else None
        return attention_decoder(
            embedded(table, decoder_inputs),
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop_function=feedback,
            initial_state_attention=initial_state_attention,
        )


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(labels, [-1]), logits=logits)

    with tf.name_scope(name, "sequence_loss_by_example"):
        loss = softmax_loss_function or cross_entropy
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([loss(labels=target, logits=logit) * weight for logit, target, weight in steps])
        return total / (tf.add_n(weights) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    with tf.name_scope(name, "sequence_loss"):
        each = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        total = tf.reduce_sum(each)
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype) if average_across_batch else total


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Decoded],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[tf.Tensor]]:
    """The outputs and the loss for each (input length, output length), with shared variables."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(f"The inputs, targets and weights must be as long as the last bucket, {buckets[-1]}.")
    loss: Any = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with tf.name_scope(name, "model_with_buckets"):
        for n_in, n_out in buckets:
            with tf.variable_scope(tf.get_variable_scope(), reuse=bool(outputs) or None):
                outputs.append(seq2seq(encoder_inputs[:n_in], decoder_inputs[:n_out])[0])
                losses.append(
                    loss(outputs[-1], targets[:n_out], weights[:n_out], softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses


def embedded(table: tf.Variable, steps: Steps) -> list[tf.Tensor]:
    return [tf.nn.embedding_lookup(table, ids) for ids in steps]


def greedy(table: tf.Variable, output_projection: Any, trains_table: bool) -> Callable[[tf.Tensor, int], tf.Tensor]:
    """A `loop_function` that feeds back the likeliest symbol."""

    def feed_back(output: tf.Tensor, _: int) -> tf.Tensor:
        logits = output if output_projection is None else tf.nn.xw_plus_b(output, *output_projection)
        inputs = tf.nn.embedding_lookup(table, tf.argmax(logits, 1))
        return inputs if trains_table else tf.stop_gradient(inputs)

    return feed_back


def _unroll(cell: Any, steps: Iterable[tf.Tensor], state: Any, loop_function: Any) -> Decoded:
    outputs: list[tf.Tensor] = []
    for time, inputs in enumerate(steps):
        if time:
            tf.get_variable_scope().reuse_variables()
        if time and loop_function:
            with tf.variable_scope("loop_function"):
                inputs = loop_function(outputs[-1], time)
        output, state = cell(inputs, state)
        outputs.append(output)
    return outputs, state

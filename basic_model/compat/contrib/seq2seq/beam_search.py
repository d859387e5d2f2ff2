"""Beam search. Its tensors have the shape (batch, beam, ...), and the cell sees those two axes as one."""

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.seq2seq.decoders import Decoder, is_batched, map_structure
from basic_model.compat.contrib.seq2seq.helpers import embedding_function
from basic_model.compat.lookalike import lacking

__all__ = [
    "BeamSearchDecoder",
    "BeamSearchDecoderOutput",
    "BeamSearchDecoderState",
    "FinalBeamSearchDecoderOutput",
    "gather_tree",
    "tile_batch",
]


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any = ()


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    predicted_ids: Any
    beam_search_decoder_output: BeamSearchDecoderOutput


class BeamSearchDecoder(Decoder):
    """A decoder that keeps the `beam_width` best sequences at each step.

    `initial_state`, and the memory of any attention, must have gone through `tile_batch`.
    """

    tracks_own_finished = True

    @lacking("coverage_penalty_weight")
    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        self._cell, self._output_layer, self._embedding_fn = cell, output_layer, embedding_function(embedding)
        self._beam_width, self._length_penalty_weight = beam_width, length_penalty_weight
        self._reorder_tensor_arrays, self._end_token = reorder_tensor_arrays, tf.convert_to_tensor(end_token, tf.int32)
        self._start_tokens = tf.stack([tf.convert_to_tensor(start_tokens, tf.int32)] * beam_width, 1)
        self.batch_size = tf.size(start_tokens)
        self._initial_cell_state = map_structure(self._split, initial_state)
        self.output_size = BeamSearchDecoderOutput(*[tf.TensorShape([beam_width])] * 3)
        self.output_dtype = BeamSearchDecoderOutput(tf.nest.flatten(initial_state)[0].dtype, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        zeros = tf.zeros_like(self._start_tokens)
        # Only the first beam is alive at the start, or else all would choose alike.
        is_spare = zeros + tf.range(self._beam_width) > 0
        log_probs = tf.log(tf.cast(~is_spare, self.output_dtype.scores))
        state = BeamSearchDecoderState(self._initial_cell_state, log_probs, is_spare, tf.cast(zeros, tf.int64))
        return is_spare, self._embedding_fn(self._start_tokens), state

    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        stepped = self._cell(*map_structure(_merge, (inputs, state.cell_state)))
        outputs, cell_state = map_structure(self._split, stepped)
        logits = outputs if self._output_layer is None else self._output_layer(outputs)

        # A finished beam can only repeat the end token, at no cost.
        n_words = tf.shape(logits)[-1]
        finished = state.finished[..., None]
        is_end = tf.equal(tf.range(n_words), self._end_token)
        only_end = tf.cast(~is_end, logits.dtype) * logits.dtype.min
        totals = state.log_probs[..., None] + tf.where_v2(finished, only_end, tf.nn.log_softmax(logits))
        lengths = tf.cast(state.lengths[..., None] + tf.cast(~finished & ~is_end, tf.int64), logits.dtype)
        # Wu et al. 2016, equation 14.
        penalties = ((5 + lengths) / 6) ** self._length_penalty_weight
        scores, chosen = tf.nn.top_k(tf.reshape(totals / penalties, [self.batch_size, -1]), self._beam_width)
        chosen.set_shape(state.finished.shape)
        words, parents = chosen % n_words, chosen // n_words

        def of_parents(part: Any) -> Any:
            return _like(part, tf.gather(part, parents, batch_dims=1)) if is_batched(part) else part

        had_finished = of_parents(state.finished)
        state = BeamSearchDecoderState(
            map_structure(of_parents, cell_state),
            _like(state.log_probs, tf.gather(tf.reshape(totals, [self.batch_size, -1]), chosen, batch_dims=1)),
            had_finished | tf.equal(words, self._end_token),
            of_parents(state.lengths) + tf.cast(~had_finished, tf.int64),
        )
        return BeamSearchDecoderOutput(scores, words, parents), state, self._embedding_fn(words), state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: tf.Tensor) -> tuple[Any, Any]:
        longest = tf.cast(tf.reduce_max(final_state.lengths, 1), tf.int32)

        def reordered(part: Any) -> Any:
            if not isinstance(part, tf.TensorArray):
                return part
            steps, shape = part.stack(), tf.shape(outputs.parent_ids)
            within = tf.transpose(tf.sequence_mask(final_state.lengths, shape[0]), [2, 0, 1])
            beams = tf.where_v2(within, _ancestors(outputs.parent_ids, longest), tf.range(self._beam_width))
            by_beam = tf.reshape(steps, tf.concat([shape, [-1]], 0))
            return tf.reshape(tf.gather(by_beam, beams, batch_dims=2), tf.shape(steps))

        if self._reorder_tensor_arrays:
            final_state = final_state._replace(cell_state=map_structure(reordered, final_state.cell_state))
        words = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        return FinalBeamSearchDecoderOutput(words, outputs), final_state

    def _split(self, part: Any) -> Any:
        """Reshape (batch × beam, ...) to (batch, beam, ...)."""
        if not is_batched(part):
            return part
        split = tf.reshape(part, tf.concat([[self.batch_size, self._beam_width], tf.shape(part)[1:]], 0))
        split.set_shape(self._start_tokens.shape.concatenate(part.shape[1:]))
        return split


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    """Repeat each row of each tensor in `t`, so that its `multiplier` copies follow one another."""

    def tile(part: Any) -> tf.Tensor:
        with tf.name_scope(name, "tile_batch"):
            part = tf.convert_to_tensor(part)
            return _merge(tf.tile(part[:, None], [1, multiplier, *[1] * (part.shape.rank - 1)]))

    return map_structure(tile, t)


def gather_tree(
    step_ids: tf.Tensor, parent_ids: tf.Tensor, max_sequence_lengths: Any, end_token: Any, name: str | None = None
) -> tf.Tensor:
    """Trace each final beam back to its start, and return its words as (time, batch, beam).

    All words after the first `end_token` are `end_token` too.
    """
    words = tf.gather(step_ids, _ancestors(parent_ids, max_sequence_lengths), batch_dims=2)
    within = tf.transpose(tf.sequence_mask(max_sequence_lengths, tf.shape(words)[0]))[..., None]
    has_ended = tf.cumsum(tf.cast(tf.equal(words, end_token), tf.int32)) > 0
    return _like(step_ids, tf.where_v2(within & ~has_ended, words, end_token, name))


def _ancestors(parent_ids: tf.Tensor, lengths: Any) -> tf.Tensor:
    """For each time, the position of the beam from which each final beam descends."""
    n_steps = tf.shape(parent_ids)[0]
    own = tf.zeros_like(parent_ids[0]) + tf.range(tf.shape(parent_ids)[2])

    def earlier(beams: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        parents = tf.gather(parent_ids[tf.minimum(time + 1, n_steps - 1)], beams, batch_dims=1)
        return _like(own, tf.where(time + 1 < tf.minimum(lengths, n_steps), parents, own))

    return tf.scan(earlier, tf.range(n_steps), own, reverse=True)


def _merge(part: Any) -> Any:
    """Reshape (batch, beam, ...) to (batch × beam, ...)."""
    if not is_batched(part):
        return part
    merged = tf.reshape(part, tf.concat([[-1], tf.shape(part)[2:]], 0))
    merged.set_shape(tf.TensorShape([part.shape[:2].num_elements()]).concatenate(part.shape[2:]))
    return merged


def _like(model: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    """Give `tensor` the static shape of `model`."""
    tensor.set_shape(model.shape)
    return tensor

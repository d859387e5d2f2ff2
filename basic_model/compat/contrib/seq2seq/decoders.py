"""The loop that runs a decoder until each sequence has finished."""

from contextlib import suppress
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

__all__ = ["BasicDecoder", "BasicDecoderOutput", "Decoder", "dynamic_decode"]

map_structure = tf.nest.map_structure


class Decoder:
    """What `dynamic_decode` runs. A subclass also has `batch_size`, and one step's `output_size` and `output_dtype`."""

    tracks_own_finished = False

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Which sequences have finished, the first inputs and the first state."""
        raise NotImplementedError

    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        """The outputs, the next state, the next inputs, and which sequences have finished."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: tf.Tensor) -> tuple[Any, Any]:
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(Decoder):
    """A decoder that runs a cell, and leaves sampling and the next inputs to a `Helper`."""

    def __init__(self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None) -> None:
        self._cell, self._helper, self._initial_state, self._output_layer = cell, helper, initial_state, output_layer

    batch_size = property(lambda self: self._helper.batch_size)
    output_size = property(lambda self: BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape))

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        dtypes = map_structure(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: tf.Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with tf.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(time=time, outputs=outputs, state=state, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, finished

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        batched = map_structure(tf.TensorShape([None]).concatenate, self._cell.output_size)
        return map_structure(lambda shape: shape[1:], self._output_layer.compute_output_shape(batched))


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, tf.Tensor]:
    """Run a decoder until all sequences have finished, and return the outputs, the last state and the lengths.

    With `impute_finished`, a finished sequence gives zeros and keeps its state.
    """

    def advance(time: Any, written: Any, state: Any, inputs: Any, finished: Any, lengths: Any) -> tuple[Any, ...]:
        outputs, new_state, inputs, ends = decoder.step(time, inputs, state)
        if impute_finished:
            outputs = map_structure(lambda output: tf.where(finished, tf.zeros_like(output), output), outputs)
            new_state = map_structure(lambda old, new: _unless_finished(finished, old, new), state, new_state)
        written = map_structure(lambda array, output: array.write(time, output), written, outputs)
        if not decoder.tracks_own_finished:
            ends |= finished
        ends.set_shape(finished.shape)
        return time + 1, written, new_state, inputs, ends, tf.where_v2(finished, lengths, time + 1)

    def any_is_running(time: Any, written: Any, state: Any, inputs: Any, finished: Any, lengths: Any) -> tf.Tensor:
        return ~tf.reduce_all(finished)

    def array_for(size: Any, dtype: tf.DType) -> tf.TensorArray:
        is_known = isinstance(size, int) or (isinstance(size, tf.TensorShape) and size.rank)
        shape = tf.TensorShape([batch]).concatenate(size) if is_known else None
        return tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

    with tf.variable_scope(scope, "decoder"):
        finished, inputs, state = decoder.initialize()
        batch = tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))
        arrays = map_structure(array_for, decoder.output_size, decoder.output_dtype)
        _, arrays, state, _, _, lengths = tf.while_loop(
            any_is_running,
            advance,
            (0, arrays, state, inputs, finished, tf.zeros_like(finished, tf.int32)),
            parallel_iterations=parallel_iterations,
            maximum_iterations=None if maximum_iterations is None else tf.cast(maximum_iterations, tf.int32),
            swap_memory=swap_memory,
        )
        outputs = map_structure(lambda array: array.stack(), arrays)
        # A program's own decoder raises this if it has nothing to finalize.
        with suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = map_structure(_transpose_batch_time, outputs)
        return outputs, state, lengths


def is_batched(part: Any) -> bool:
    """Whether a part of a state has a batch axis. A step count and an array of past alignments have none."""
    return not isinstance(part, tf.TensorArray) and part.shape.rank != 0


def _unless_finished(finished: tf.Tensor, old: Any, new: Any) -> Any:
    return tf.ensure_shape(tf.where(finished, old, new), old.shape) if is_batched(old) else new


def _transpose_batch_time(x: tf.Tensor) -> tf.Tensor:
    if x.shape.rank is None:
        return tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0))
    return x if x.shape.rank < 2 else tf.transpose(x, [1, 0, *range(2, x.shape.rank)])

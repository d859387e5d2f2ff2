"""Helpers tell a `BasicDecoder` how to sample from its outputs, and what to read next."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.seq2seq.decoders import _transpose_batch_time

__all__ = [
    "CustomHelper",
    "GreedyEmbeddingHelper",
    "Helper",
    "InferenceHelper",
    "SampleEmbeddingHelper",
    "ScheduledEmbeddingTrainingHelper",
    "TrainingHelper",
]

# Which sequences have finished, and the first inputs.
Start = tuple[tf.Tensor, Any]
# Which have finished, the next inputs, and the next state.
Next = tuple[tf.Tensor, Any, Any]


class Helper:
    _sample_ids_shape, _sample_ids_dtype = tf.TensorShape([]), tf.int32

    batch_size = property(lambda self: self._batch_size)
    sample_ids_shape = property(lambda self: self._sample_ids_shape)
    sample_ids_dtype = property(lambda self: self._sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Start:
        raise NotImplementedError

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> tf.Tensor:
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Next:
        raise NotImplementedError


class CustomHelper(Helper):
    def __init__(
        self,
        initialize_fn: Callable[[], Start],
        sample_fn: Callable[..., tf.Tensor],
        next_inputs_fn: Callable[..., Next],
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn, self._next_inputs_fn = initialize_fn, sample_fn, next_inputs_fn
        self._sample_ids_shape = tf.TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or tf.int32

    def initialize(self, name: str | None = None) -> Start:
        finished, inputs = self._initialize_fn()
        self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> tf.Tensor:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Next:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Teacher forcing: reads `inputs`, whatever was sampled."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        self._inputs, self._sequence_length = tf.convert_to_tensor(inputs), tf.convert_to_tensor(sequence_length)
        steps = self._inputs if time_major else _transpose_batch_time(self._inputs)
        self._input_tas, self._zero_inputs = _unstack_ta(steps), tf.zeros_like(steps[0])
        self._batch_size = tf.size(sequence_length)

    inputs = property(lambda self: self._inputs)
    sequence_length = property(lambda self: self._sequence_length)

    def initialize(self, name: str | None = None) -> Start:
        return self._read(0)

    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Next:
        return *self._read(time + 1), state

    def _read(self, time: Any) -> Start:
        finished = self._sequence_length <= time
        return finished, tf.cond(tf.reduce_all(finished), lambda: self._zero_inputs, lambda: self._input_tas.read(time))


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """Scheduled sampling (Bengio et al. 2015). A row that reads the given input has the sample id -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn, self._sampling_probability = embedding_function(embedding), sampling_probability
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> tf.Tensor:
        samples = tf.random.uniform([self.batch_size], seed=self._scheduling_seed) < self._sampling_probability
        return tf.where_v2(samples, _draw(outputs, self._seed), -1)

    def next_inputs(
        self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Next:
        finished, given = self._read(time + 1)
        inputs = tf.where(sample_ids >= 0, self._embedding_fn(tf.maximum(sample_ids, 0)), given)
        return finished, tf.ensure_shape(inputs, given.shape), state


class InferenceHelper(Helper):
    """Feeds each sample back as the next input."""

    def __init__(
        self,
        sample_fn: Callable[[Any], Any],
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Callable[[Any], Any],
        next_inputs_fn: Callable[[Any], Any] | None = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn or tf.identity
        self._sample_ids_shape, self._sample_ids_dtype = tf.TensorShape(sample_shape), sample_dtype
        self._start_inputs = tf.convert_to_tensor(start_inputs)
        self._batch_size = tf.shape(self._start_inputs)[0]

    def initialize(self, name: str | None = None) -> Start:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> tf.Tensor:
        return self._sample_fn(outputs)

    def next_inputs(self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Next:
        return self._end_fn(sample_ids), self._next_inputs_fn(sample_ids), state


class GreedyEmbeddingHelper(Helper):
    """Feeds back the embedding of the likeliest symbol."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn, self._end_token = embedding_function(embedding), tf.convert_to_tensor(end_token, tf.int32)
        self._start_tokens = tf.convert_to_tensor(start_tokens, tf.int32)
        self._start_inputs, self._batch_size = self._embedding_fn(self._start_tokens), tf.size(self._start_tokens)

    def initialize(self, name: str | None = None) -> Start:
        return tf.fill([self._batch_size], False), self._start_inputs

    def next_inputs(self, time: tf.Tensor, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Next:
        inputs = self._embedding_fn(sample_ids)
        inputs.set_shape(self._start_inputs.shape)
        return tf.equal(sample_ids, self._end_token), inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds back the embedding of a symbol that is drawn from the outputs, as logits."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: tf.Tensor, outputs: Any, state: Any, name: str | None = None) -> tf.Tensor:
        return _draw(outputs if self._softmax_temperature is None else outputs / self._softmax_temperature, self._seed)


def embedding_function(embedding: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    return embedding if callable(embedding) else lambda ids: tf.nn.embedding_lookup(embedding, ids)


def _draw(logits: tf.Tensor, seed: int | None) -> tf.Tensor:
    return tf.random.categorical(logits, 1, tf.int32, seed)[:, 0]


def _unstack_ta(steps: tf.Tensor) -> tf.TensorArray:
    return tf.TensorArray(steps.dtype, tf.shape(steps)[0], element_shape=steps.shape[1:]).unstack(steps)

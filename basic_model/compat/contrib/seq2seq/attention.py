"""Attention over an encoder's outputs, the `memory`, of shape (batch, time, features)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.rnn import RNNCell
from basic_model.compat.private_api import layers

__all__ = [
    "AttentionMechanism",
    "AttentionWrapper",
    "AttentionWrapperState",
    "BahdanauAttention",
    "LuongAttention",
    "hardmax",
]


class AttentionMechanism:
    """The base of attention. A call takes a query and its own state, and gives the alignments and its next state."""


class _BaseAttentionMechanism(AttentionMechanism):
    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Callable[[tf.Tensor, Any], tf.Tensor],
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Any = None,
        name: str | None = None,
    ) -> None:
        self._query_layer, self._memory_layer, self._name = query_layer, memory_layer, name
        self._values, self._probability_fn = tf.convert_to_tensor(memory), probability_fn
        self.dtype = self._values.dtype
        if memory_sequence_length is not None:
            mask = tf.sequence_mask(memory_sequence_length, tf.shape(self._values)[1])
            outside = -math.inf if score_mask_value is None else score_mask_value
            self._values *= tf.cast(mask, self.dtype)[..., None]
            self._probability_fn = lambda score, state: probability_fn(_masked(score, mask, outside), state)
        self._keys = memory_layer(self._values) if memory_layer else self._values
        if custom_key_value_fn:
            self._keys, self._values = custom_key_value_fn(self._keys, self._values)
        self._batch_size, self._alignments_size = (_size(self._keys, axis) for axis in (0, 1))

    query_layer = property(lambda self: self._query_layer)
    memory_layer = property(lambda self: self._memory_layer)
    keys = property(lambda self: self._keys)
    values = property(lambda self: self._values)
    batch_size = property(lambda self: self._batch_size)
    alignments_size = state_size = property(lambda self: self._alignments_size)

    def initial_alignments(self, batch_size: Any, dtype: tf.DType) -> tf.Tensor:
        return tf.zeros([batch_size, self._alignments_size], dtype)

    def initial_state(self, batch_size: Any, dtype: tf.DType) -> tf.Tensor:
        return self.initial_alignments(batch_size, dtype)


class LuongAttention(_BaseAttentionMechanism):
    """Attention whose scores are dot products (Luong et al. 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory_layer=_dense(num_units, "memory_layer", dtype),
            memory=memory,
            probability_fn=_stateless(probability_fn),
            memory_sequence_length=memory_sequence_length,
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._scale = num_units, scale

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.variable_scope(None, "luong_attention", [query]):
            gain = tf.get_variable("attention_g", (), query.dtype, tf.ones_initializer()) if self._scale else None
            alignments = self._probability_fn(_luong_score(query, self._keys, gain), state)
        return alignments, alignments


class BahdanauAttention(_BaseAttentionMechanism):
    """Additive attention (Bahdanau et al. 2015). With `normalize`, the layer that scores has weight normalisation."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            query_layer=_dense(num_units, "query_layer", dtype),
            memory_layer=_dense(num_units, "memory_layer", dtype),
            memory=memory,
            probability_fn=_stateless(probability_fn),
            memory_sequence_length=memory_sequence_length,
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._normalize = num_units, normalize

    def __call__(self, query: tf.Tensor, state: Any) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.variable_scope(None, "bahdanau_attention", [query]):
            query, size = self.query_layer(query), self._num_units
            weights = [tf.get_variable("attention_v", [size], query.dtype)]
            if self._normalize:
                weights.append(tf.get_variable("attention_g", (), query.dtype, tf.constant_initializer(size**-0.5)))
                weights.append(tf.get_variable("attention_b", [size], query.dtype, tf.zeros_initializer()))
            alignments = self._probability_fn(_bahdanau_score(query, self._keys, *weights), state)
        return alignments, alignments


class AttentionWrapperState(NamedTuple):
    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> Self:
        return self._replace(**kwargs)


class AttentionWrapper(RNNCell):
    """A cell whose output queries one mechanism or a list of them. What they read joins its next input."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self._cell, self._is_multi = cell, isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms = tf.nest.flatten(attention_mechanism)
        self._alignment_history, self._output_attention = alignment_history, output_attention
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: tf.concat([inputs, attention], -1))
        self._attention_fn = attention_fn or _compute_attention
        # An ordinary assignment would have Keras replace the tuples by wrappers of its own.
        self.__dict__["_initial_cell_state"] = initial_cell_state
        if attention_layer_size is not None:
            pairs = zip(tf.nest.flatten(attention_layer_size), mechanisms, strict=True)
            attention_layer = [_dense(size, "attention_layer", mechanism.dtype) for size, mechanism in pairs]
        self._attention_layers = tf.nest.flatten(attention_layer) if attention_layer else [None] * len(mechanisms)
        widths = [int(mechanism.values.shape[-1]) for mechanism in mechanisms]
        self._attention_layer_size = sum(
            int(layer.compute_output_shape([None, cell.output_size + width])[-1]) if layer else width
            for layer, width in zip(self._attention_layers, widths, strict=True)
        )

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        each = [
            (item.alignments_size, item.alignments_size if self._alignment_history else (), item.state_size)
            for item in self._attention_mechanisms
        ]
        return self._state(self._cell.state_size, self._attention_layer_size, tf.TensorShape([]), each)

    def zero_state(self, batch_size: Any, dtype: tf.DType) -> AttentionWrapperState:
        def start(mechanism: Any) -> tuple[Any, ...]:
            alignments = mechanism.initial_alignments(batch_size, dtype)
            history = tf.TensorArray(dtype, 0, True, element_shape=alignments.shape) if self._alignment_history else ()
            return alignments, history, mechanism.initial_state(batch_size, dtype)

        cell_state = self._initial_cell_state
        if cell_state is None:
            cell_state = self._cell.zero_state(batch_size, dtype)
        attention = tf.zeros([batch_size, self._attention_layer_size], dtype)
        return self._state(cell_state, attention, tf.constant(0), list(map(start, self._attention_mechanisms)))

    def call(self, inputs: tf.Tensor, state: AttentionWrapperState) -> tuple[tf.Tensor, AttentionWrapperState]:
        output, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        histories, own_states = state.alignment_history, state.attention_state
        if not self._is_multi:
            histories, own_states = [histories], [own_states]
        attentions, each = [], []
        for index, mechanism in enumerate(self._attention_mechanisms):
            layer = self._attention_layers[index]
            read, alignments, own_state = self._attention_fn(mechanism, output, own_states[index], layer)
            history = histories[index].write(state.time, alignments) if self._alignment_history else ()
            attentions.append(read)
            each.append((alignments, history, own_state))
        attention = tf.concat(attentions, 1)
        if self._output_attention:
            output = attention
        return output, self._state(cell_state, attention, state.time + 1, each)

    def _state(self, cell_state: Any, attention: Any, time: Any, each: list[Any]) -> AttentionWrapperState:
        """Put a state together. `each` has the alignments, their history and the own state of each mechanism."""
        last_fields = zip(*each, strict=True) if self._is_multi else each[0]
        return AttentionWrapperState(cell_state, attention, time, *last_fields)


def hardmax(logits: Any, name: str | None = None) -> tf.Tensor:
    logits = tf.convert_to_tensor(logits)
    return tf.one_hot(tf.argmax(logits, -1), _size(logits, -1), dtype=logits.dtype, name=name)


def _compute_attention(
    attention_mechanism: Any, cell_output: tf.Tensor, attention_state: Any, attention_layer: Any
) -> tuple[tf.Tensor, tf.Tensor, Any]:
    alignments, attention_state = attention_mechanism(cell_output, state=attention_state)
    context = tf.squeeze(alignments[:, None] @ attention_mechanism.values, 1)
    attention = attention_layer(tf.concat([cell_output, context], 1)) if attention_layer else context
    return attention, alignments, attention_state


def _luong_score(query: tf.Tensor, keys: tf.Tensor, scale: Any) -> tf.Tensor:
    score = tf.linalg.matvec(keys, query)
    return score if scale is None else scale * score


def _bahdanau_score(
    processed_query: tf.Tensor, keys: tf.Tensor, attention_v: Any, attention_g: Any = None, attention_b: Any = None
) -> tf.Tensor:
    total = keys + processed_query[:, None]
    if attention_g is not None:
        attention_v = attention_g * attention_v / tf.norm(attention_v)
        total += attention_b
    return tf.reduce_sum(attention_v * tf.tanh(total), 2)


def _masked(score: tf.Tensor, mask: tf.Tensor, outside: Any) -> tf.Tensor:
    advice = "Each memory_sequence_length must be at least 1."
    with tf.control_dependencies([tf.assert_equal(mask[:, 0], True, message=advice)]):
        return tf.where(mask, score, outside * tf.ones_like(score))


def _stateless(probability_fn: Any) -> Callable[[tf.Tensor, Any], tf.Tensor]:
    return lambda score, _: (probability_fn or tf.nn.softmax)(score)


def _dense(units: int, name: str, dtype: Any) -> Any:
    return layers().Dense(units, use_bias=False, name=name, dtype=dtype or tf.float32)


def _size(tensor: tf.Tensor, axis: int) -> Any:
    return tf.compat.dimension_value(tensor.shape[axis]) or tf.shape(tensor)[axis]

"""The wrappers of cells that only `contrib.rnn` had."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.cells import Step
from basic_model.compat.contrib.rnn import SizedCell, _linear

__all__ = [
    "AttentionCellWrapper",
    "EmbeddingWrapper",
    "HighwayWrapper",
    "InputProjectionWrapper",
    "OutputProjectionWrapper",
]


class _Wrapper(SizedCell):
    def __init__(self, cell: Any, reuse: Any = None, output_size: int | None = None) -> None:
        super().__init__(cell.state_size, output_size or cell.output_size, reuse)
        self._cell = cell

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._embedding_classes = embedding_classes
        self._embedding_size = embedding_size
        self._initializer = initializer

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        shape, dtype = [self._embedding_classes, self._embedding_size], tf.nest.flatten(state)[0].dtype
        table = tf.get_variable("embedding", shape, dtype, initializer)
        return self._cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)


class InputProjectionWrapper(_Wrapper):
    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: int | None = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._num_proj, self._activation = num_proj, activation or tf.identity

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        return self._cell(self._activation(_linear(inputs, self._num_proj, True)), state)


class OutputProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, reuse, output_size)
        self._activation = activation or tf.identity

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        output, state = self._cell(inputs, state)
        return self._activation(_linear(output, self.output_size, True)), state


class HighwayWrapper(_Wrapper):
    """Mixes a cell's input with its output by learned gates (Srivastava et al. 2015). It opens no scope of its own."""

    def __init__(self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0) -> None:
        super().__init__(cell)
        self._is_coupled, self._carry_bias = couple_carry_transform_gates, carry_bias_init

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        outputs, state = self._cell(inputs, state, scope=scope)
        return tf.nest.map_structure(self._highway, inputs, outputs), state

    def _highway(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        def gate(name: str, first_bias: float) -> tf.Tensor:
            kernel = tf.get_variable(f"{name}_w", [x.shape[1]] * 2)
            bias = tf.get_variable(f"{name}_b", x.shape[1:], initializer=tf.constant_initializer(first_bias))
            return tf.sigmoid(x @ kernel + bias)

        carry = gate("carry", self._carry_bias)
        transform = 1 - carry if self._is_coupled else gate("transform", -self._carry_bias)
        return x * carry + y * transform


class AttentionCellWrapper(SizedCell):
    """A cell that attends to its own last `attn_length` outputs (Cheng et al. 2016)."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        size = attn_size or cell.output_size
        sizes = cell.state_size, size, size * attn_length
        super().__init__(sizes if state_is_tuple else sum(sizes), size, reuse)
        self._cell, self._attn_length, self._attn_vec_size = cell, attn_length, attn_vec_size or size
        self._input_size, self._state_is_tuple = input_size, state_is_tuple

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        size, width = self.output_size, self._attn_vec_size
        if not self._state_is_tuple:
            state = tf.split(state, [-1, size, size * self._attn_length], 1)
        inner, context, past = state
        projected = _linear([inputs, context], self._input_size or inputs.shape[1], True)
        output, inner = self._cell(projected, inner)
        window = tf.reshape(past, [-1, self._attn_length, size])
        with tf.variable_scope("attention"):
            keys = tf.tensordot(window, tf.get_variable("attn_w", [1, 1, size, width])[0, 0], 1)
            scores = tf.get_variable("attn_v", [width]) * tf.tanh(keys + _linear(inner, width, True)[:, None])
            context = tf.reduce_sum(tf.nn.softmax(tf.reduce_sum(scores, 2))[..., None] * window, 1)
        with tf.variable_scope("attn_output_projection"):
            output = _linear([output, context], size, True)
        state = inner, context, tf.concat([past[:, size:], output], 1)
        return output, state if self._state_is_tuple else tf.concat(state, 1)

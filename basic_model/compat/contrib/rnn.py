"""What contrib's cells are made of, and stacks of bidirectional layers."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.private_api import rnn_cell

__all__ = ["stack_bidirectional_dynamic_rnn", "stack_bidirectional_rnn"]

RNNCell: Any = rnn_cell().RNNCell
LSTMStateTuple: Any = rnn_cell().LSTMStateTuple


class SizedCell(RNNCell):
    """The base of contrib's cells. A subclass's name is its variable scope, so old checkpoints depend on that name."""

    def __init__(self, state_size: Any, output_size: Any, reuse: Any = None, **layer_options: Any) -> None:
        super().__init__(_reuse=reuse, **layer_options)
        # An ordinary assignment would have Keras replace the tuples by wrappers of its own.
        self.__dict__["_sizes"] = state_size, output_size

    state_size = property(lambda self: self._sizes[0])
    output_size = property(lambda self: self._sizes[1])


class _Linear:
    """A dense layer on one tensor or on several side by side, with its variables in the current scope."""

    def __init__(
        self,
        args: Any,
        output_size: Any,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        parts = tf.nest.flatten(args)
        shape, dtype = [sum(int(part.shape[1]) for part in parts), output_size], parts[0].dtype
        self._kernel = tf.get_variable("kernel", shape, dtype, kernel_initializer)
        initializer = bias_initializer or tf.zeros_initializer()
        self._bias = tf.get_variable("bias", shape[1:], dtype, initializer) if build_bias else None

    def __call__(self, args: Any) -> tf.Tensor:
        product = tf.matmul(tf.concat(tf.nest.flatten(args), 1), self._kernel)
        return product if self._bias is None else tf.nn.bias_add(product, self._bias)


def _linear(
    args: Any, output_size: Any, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> tf.Tensor:
    return _Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Sequence[tf.Tensor],
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> tuple[Any, ...]:
        return tf.nn.static_bidirectional_rnn(
            forward, backward, inputs, *states, dtype, sequence_length, tf.get_variable_scope()
        )

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: tf.Tensor,
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> tuple[Any, ...]:
        outputs, final = tf.nn.bidirectional_dynamic_rnn(
            forward, backward, inputs, sequence_length, *states, dtype, parallel_iterations, swap_memory, time_major
        )
        return tf.concat(outputs, 2), *final

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Any, cells_fw: Any, cells_bw: Any, inputs: Any, states_fw: Any, states_bw: Any, scope: Any
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """Stack bidirectional layers, and return the top one's outputs and the last states of all.

    `layer` builds one. It takes two cells, the inputs and two states, and gives the outputs and both last states.
    """
    no_states = [None] * len(cells_fw)
    rows = zip(cells_fw, cells_bw, states_fw or no_states, states_bw or no_states, strict=True)
    last_fw, last_bw = [], []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for depth, (cell_fw, cell_bw, state_fw, state_bw) in enumerate(rows):
            with tf.variable_scope(f"cell_{depth}"):
                inputs, state_fw, state_bw = layer(cell_fw, cell_bw, inputs, state_fw, state_bw)
            last_fw.append(state_fw)
            last_bw.append(state_bw)
    return inputs, tuple(last_fw), tuple(last_bw)

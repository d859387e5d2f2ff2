"""The cells that only `contrib.rnn` had."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.layers import layer_norm
from basic_model.compat.contrib.rnn import LSTMStateTuple, SizedCell, _linear

__all__ = [
    "Conv1DLSTMCell",
    "Conv2DLSTMCell",
    "Conv3DLSTMCell",
    "ConvLSTMCell",
    "IndRNNCell",
    "LayerNormBasicLSTMCell",
    "NASCell",
    "SRUCell",
    "UGRNNCell",
]

# The output, and the new state.
Step = tuple[tf.Tensor, Any]


class LayerNormBasicLSTMCell(SizedCell):
    """An LSTM with layer normalisation (Ba et al. 2016), and dropout on the candidate (Semeniuta et al. 2016)."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(LSTMStateTuple(num_units, num_units), num_units, reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        memory, output = state
        gates = _linear([inputs, output], 4 * self._num_units, False)
        if not self._layer_norm:
            # As on 1.15, this bias has the default initializer, and doesn't start from zeros.
            gates += tf.get_variable("bias", [4 * self._num_units], gates.dtype)
        parts = tf.split(gates, 4, 1)
        scopes = ["input", "transform", "forget", "output"]
        input_gate, candidate, forget_gate, output_gate = map(self._norm, parts, scopes)
        candidate = self._activation(candidate)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(forget_gate + self._forget_bias) + tf.sigmoid(input_gate) * candidate
        memory = self._norm(memory, "state")
        output = self._activation(memory) * tf.sigmoid(output_gate)
        return output, LSTMStateTuple(memory, output)

    def _norm(self, x: tf.Tensor, scope: str) -> tf.Tensor:
        if not self._layer_norm:
            return x
        for name, value in ("gamma", self._norm_gain), ("beta", self._norm_shift):
            tf.get_variable(f"{scope}/{name}", [self._num_units], x.dtype, tf.constant_initializer(value))
        return layer_norm(x, reuse=True, scope=scope)


class NASCell(SizedCell):
    """The cell that Zoph and Le (2017) found by search."""

    def __init__(
        self, num_units: int, num_proj: int | None = None, use_bias: bool = False, reuse: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(LSTMStateTuple(num_units, num_proj or num_units), num_proj or num_units, reuse, **kwargs)
        self._num_units, self._num_proj, self._use_bias = num_units, num_proj, use_bias

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        memory, output = state
        width, dtype = 8 * self._num_units, inputs.dtype
        recurrent = output @ tf.get_variable("recurrent_kernel", [self.output_size, width], dtype)
        direct = inputs @ tf.get_variable("kernel", [inputs.shape[1], width], dtype)
        if self._use_bias:
            recurrent += tf.get_variable("bias", [width], dtype, tf.zeros_initializer())
        # The paper's tree has eight leaves. The fourth is a product, and the others are sums.
        sums = tf.split(direct + recurrent, 8, 1)
        product = tf.split(direct * recurrent, 8, 1)[3]
        carried = tf.tanh(tf.tanh(tf.sigmoid(sums[0]) * tf.nn.relu(sums[1])) + memory)
        memory = carried * tf.tanh(tf.sigmoid(sums[2]) + tf.nn.relu(product))
        gate = tf.tanh(tf.tanh(sums[4]) * tf.sigmoid(sums[5])) + tf.sigmoid(tf.tanh(sums[6]) + tf.sigmoid(sums[7]))
        output = tf.tanh(memory * tf.tanh(gate))
        if self._num_proj:
            output @= tf.get_variable("projection_weights", [self._num_units, self._num_proj], dtype)
        return output, LSTMStateTuple(memory, output)


class UGRNNCell(SizedCell):
    """A plain cell with one update gate (Collins et al. 2017)."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = tf.tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_units, reuse)
        self._initializer, self._forget_bias, self._activation = initializer, forget_bias, activation

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        both = _linear([inputs, state], 2 * self.state_size, True, None, self._initializer)
        update_gate, candidate = tf.split(both, 2, 1)
        state = mix(tf.sigmoid(update_gate + self._forget_bias), state, self._activation(candidate))
        return state, state


class SRUCell(SizedCell):
    """The simple recurrent unit (Lei et al. 2018)."""

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(num_units, num_units, reuse, name=name, **kwargs)
        self._activation = activation or tf.tanh

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        candidate, forget_gate, reset_gate, skipped = tf.split(_linear(inputs, 4 * self.state_size, False), 4, 1)
        biases = tf.split(tf.get_variable("bias", [2 * self.state_size], inputs.dtype, tf.zeros_initializer()), 2)
        state = mix(tf.sigmoid(forget_gate + biases[0]), state, candidate)
        return mix(tf.sigmoid(reset_gate + biases[1]), self._activation(state), skipped), state


class IndRNNCell(SizedCell):
    """The independently recurrent cell, in which each unit sees only its own past (Li et al. 2018)."""

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(num_units, num_units, reuse, name=name, dtype=dtype)
        self._activation = activation or tf.tanh

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        size, dtype = self.state_size, inputs.dtype
        total = inputs @ tf.get_variable("kernel_w", [inputs.shape[1], size], dtype)
        total += state * tf.get_variable("kernel_u", [1, size], dtype, tf.random_uniform_initializer(-1, 1))
        state = self._activation(total + tf.get_variable("bias", [size], dtype, tf.zeros_initializer()))
        return state, state


class ConvLSTMCell(SizedCell):
    """An LSTM whose products are convolutions (Shi et al. 2015). `input_shape` leaves out the batch."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,  # 1.15 didn't use them either
        name: str = "conv_lstm_cell",
    ) -> None:
        *field, channels = input_shape
        if len(field) != conv_ndims:
            raise ValueError(f"input_shape must be {conv_ndims} sizes and the channels, not {input_shape}.")
        state = tf.TensorShape([*field, output_channels])
        output = tf.TensorShape([*field, output_channels + channels]) if skip_connection else state
        super().__init__(LSTMStateTuple(state, state), output, name=name)
        self._output_channels, self._kernel_shape, self._use_bias = output_channels, tuple(kernel_shape), use_bias
        self._skip_connection, self._forget_bias = skip_connection, forget_bias

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        memory, output = state
        width = 4 * self._output_channels
        both = tf.concat([inputs, output], -1)
        kernel = tf.get_variable("kernel", [*self._kernel_shape, both.shape[-1], width], both.dtype)
        gates = tf.nn.convolution(both, kernel, "SAME")
        if self._use_bias:
            gates += tf.get_variable("biases", [width], both.dtype, tf.zeros_initializer())
        input_gate, candidate, forget_gate, output_gate = tf.split(gates, 4, -1)
        memory = memory * tf.sigmoid(forget_gate + self._forget_bias) + tf.sigmoid(input_gate) * tf.tanh(candidate)
        output = tf.tanh(memory) * tf.sigmoid(output_gate)
        if self._skip_connection:
            output = tf.concat([output, inputs], -1)
        return output, LSTMStateTuple(memory, output)


def _of_rank(rank: int) -> type:
    """The subclass of `ConvLSTMCell` for inputs with `rank` spatial axes."""

    def initialize(self: ConvLSTMCell, name: str = f"conv_{rank}d_lstm_cell", **kwargs: Any) -> None:
        ConvLSTMCell.__init__(self, rank, name=name, **kwargs)

    return type(f"Conv{rank}DLSTMCell", (ConvLSTMCell,), {"__init__": initialize})


Conv1DLSTMCell, Conv2DLSTMCell, Conv3DLSTMCell = map(_of_rank, (1, 2, 3))


def mix(share: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Interpolate between two tensors, with a gate as the share of the first."""
    return share * first + (1 - share) * second

"""The LSTMs and GRUs that 1.15 ran as single ops, and the cells that read cuDNN's weights."""

from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.compat.contrib.cells import Step, mix
from basic_model.compat.contrib.rnn import LSTMStateTuple, SizedCell, _linear
from basic_model.compat.private_api import layers, rnn_cell

__all__ = [
    "CudnnCompatibleGRUCell",
    "CudnnCompatibleLSTMCell",
    "FusedRNNCellAdaptor",
    "GRUBlockCell",
    "GRUBlockCellV2",
    "LSTMBlockCell",
    "LSTMBlockFusedCell",
    "TimeReversedFusedRNN",
]

_LSTMCell: Any = rnn_cell().LSTMCell
_GRUCell: Any = rnn_cell().GRUCell
_Layer: Any = layers().Layer
_BLOCK_NAMES = {"gates/kernel": "w_ru", "gates/bias": "b_ru", "candidate/kernel": "w_c", "candidate/bias": "b_c"}


def _block_lstm(
    self: Any, steps: tf.Tensor, state: Any, peepholes: list[tf.Variable], n_steps: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """A method of both block cells, which runs TensorFlow's LSTM op. It gives each step's memory and output."""
    memory, output = state
    no_peephole = tf.zeros([self._bias.shape[0] // 4], steps.dtype)
    input_peephole, forget_peephole, output_peephole = peepholes or [no_peephole] * 3
    results = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.cast(n_steps, tf.int64),
        x=steps,
        cs_prev=memory,
        h_prev=output,
        w=self._kernel,
        b=self._bias,
        wci=input_peephole,
        wcf=forget_peephole,
        wco=output_peephole,
        forget_bias=self._forget_bias,
        cell_clip=self._cell_clip,
        use_peephole=bool(peepholes),
    )
    return results.cs, results.h


class LSTMBlockCell(_LSTMCell):
    """An `LSTMCell` with the block op's order of variables, and its gradient at the clip."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        clip = cell_clip if cell_clip and cell_clip > 0 else None
        super().__init__(num_units, use_peephole, clip, forget_bias=forget_bias, reuse=reuse, name=name, dtype=dtype)

    def add_weight(self, name: str, shape: Any, *args: Any, **kwargs: Any) -> tf.Variable:
        """Make the input gate's peephole before the forget gate's. `LSTMCell` asks for them in the other order."""
        if name == "w_f_diag":
            self._input_peephole = super().add_weight("w_i_diag", shape, *args, **kwargs)
        if name == "w_i_diag":
            return self._input_peephole
        return super().add_weight(name, shape, *args, **kwargs)

    def call(self, inputs: tf.Tensor, state: Any) -> Step:
        if self._cell_clip is None:
            return super().call(inputs, state)
        # The op's gradient passes through the clip, where that of `LSTMCell` stops.
        peepholes = [self._w_i_diag, self._w_f_diag, self._w_o_diag] if self._use_peepholes else []
        memories, outputs = _block_lstm(self, inputs[None], state, peepholes, n_steps=1)
        return outputs[0], LSTMStateTuple(memories[0], outputs[0])


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class GRUBlockCellV2(_GRUCell):
    def __init__(
        self, num_units: int | None = None, cell_size: int | None = None, reuse: Any = None, name: str = "gru_cell"
    ) -> None:
        super().__init__(num_units or cell_size, reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    """A `GRUCell` whose variables have the block op's names."""

    def add_weight(self, name: str, *args: Any, **kwargs: Any) -> tf.Variable:
        return super().add_weight(_BLOCK_NAMES[name], *args, **kwargs)


class CudnnCompatibleGRUCell(SizedCell):
    """A GRU that applies its reset gate after the product with the state, as cuDNN does."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, num_units, reuse)
        self._kernel_initializer = kernel_initializer

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        size, dtype, initializer = self.state_size, inputs.dtype, self._kernel_initializer
        with tf.variable_scope("gates"):
            gates = _linear([inputs, state], 2 * size, True, tf.ones_initializer(), initializer)
        reset_gate, update_gate = tf.split(tf.sigmoid(gates), 2, 1)
        sources = {"candidate/input_projection": inputs, "candidate/hidden_projection": state}
        products = [
            x @ tf.get_variable(f"{name}/kernel", [x.shape[1], size], dtype, initializer) for name, x in sources.items()
        ]
        biases = [tf.get_variable(f"{name}/bias", [size], dtype, tf.zeros_initializer()) for name in sources]
        candidate = products[0] + biases[0] + reset_gate * (products[1] + biases[1])
        state = mix(update_gate, state, tf.tanh(candidate))
        return state, state


class LSTMBlockFusedCell(_Layer):
    """An LSTM over a whole sequence of shape (time, batch, features), in one op."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self.num_units, self._forget_bias = num_units, forget_bias
        self._cell_clip, self._use_peephole = cell_clip or -1, use_peephole

    def build(self, input_shape: Any) -> None:
        size, features = self.num_units, int(tf.nest.flatten(input_shape)[0][-1])
        self._kernel = self.add_weight("kernel", [features + size, 4 * size])
        self._bias = self.add_weight("bias", [4 * size], initializer=tf.zeros_initializer())
        self._peepholes = [self.add_weight(f"w_{gate}_diag", [size]) for gate in "ifo" if self._use_peephole]
        self.built = True

    def call(self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None) -> Step:
        x = tf.convert_to_tensor(inputs)
        n_steps, batch = tf.unstack(tf.shape(x)[:2])
        lengths = tf.fill([batch], n_steps) if sequence_length is None else tf.cast(sequence_length, tf.int32)
        first = initial_state or [tf.zeros([batch, self.num_units], x.dtype)] * 2
        memories, outputs = _block_lstm(self, x, first, self._peepholes, tf.reduce_max(lengths))
        ends = tf.stack([lengths, tf.range(batch)], 1)
        # The first state stands at position 0, for a sequence without steps.
        histories = tf.concat([[first[0]], memories], 0), tf.concat([[first[1]], outputs], 0)
        outputs *= tf.transpose(tf.sequence_mask(lengths, n_steps, x.dtype))[..., None]
        final = LSTMStateTuple(*(tf.gather_nd(history, ends) for history in histories))
        if isinstance(inputs, list):
            outputs = tf.unstack(outputs, len(inputs))
        return outputs, final


class FusedRNNCellAdaptor:
    """An ordinary cell that is called as `LSTMBlockFusedCell` is."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._is_dynamic = cell, use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> Step:
        x = tf.convert_to_tensor(inputs)
        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        if self._is_dynamic:
            outputs, state = tf.nn.dynamic_rnn(self._cell, x, time_major=True, **options)
        else:
            outputs, state = tf.nn.static_rnn(self._cell, tf.unstack(x), **options)
        outputs = tf.convert_to_tensor(outputs)
        if isinstance(inputs, list):
            outputs = tf.unstack(outputs)
        return outputs, state


class TimeReversedFusedRNN:
    """Runs a fused cell over each sequence from its end to its start."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> Step:
        def backwards(steps: Any) -> Any:
            if isinstance(steps, list) or sequence_length is None:
                return steps[::-1]
            return tf.reverse_sequence(steps, sequence_length, 0, 1)

        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        outputs, state = self._cell(backwards(inputs), **options)
        return backwards(outputs), state

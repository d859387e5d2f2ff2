"""Recurrent layers, over inputs of shape `[batch, time, features]`.

Each returns `(y, (initial_state, final_state))`. The initial state is zero unless it is fed or given, and
`masks`, of shape `[batch, time]`, multiplies the state before each step.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow.compat.v1 as tf

from basic_model.graph.initializers import Initializer
from basic_model.graph.norms import mark_as_layer_norm, normalize_over
from basic_model.graph.ownership import may_be_in_a_session
from basic_model.graph.precision import project
from basic_model.graph.private_api import copy_of_op, loop_gradients
from basic_model.graph.tensors import input_width
from basic_model.layers.base import GLOROT, HE, LayerBase
from basic_model.support.errors import InputError

# The state of a recurrent layer. Its first tensor is the step's output.
State: TypeAlias = tuple[tf.Tensor, ...]
Result: TypeAlias = tuple[tf.Tensor, tuple[Any, Any]]

# A loop takes as long to build and compile as this many steps do.
_MAX_UNROLLED_STEPS = 8
# Under the control flow of TensorFlow 1.x, a loop would keep `repeat` from compiling, so more steps are unrolled.
_MAX_UNROLLED_STEPS_IN_V1 = 256
_LOOP_GRADIENT = "BasicModelRecurrentLoop"


class RecurrentLayers(LayerBase):
    def lstm(
        self,
        x: tf.Tensor,
        units: int,
        return_sequences: bool = False,
        name: str | None = None,
        masks: tf.Tensor | None = None,
        initial_state: State | None = None,
    ) -> Result:
        """An LSTM (Hochreiter and Schmidhuber 1997).

        `kernel`, `recurrent_kernel` and `bias` are laid out as in Keras, and the whole bias starts at zero.

        Args:
            x: Sequences of shape `[batch, time, features]`.
            units: The size of the hidden state.
            return_sequences: Whether to return the output of every step, or only of the last.
            name: The variable scope. By default, the next free one of `lstm`, `lstm_1`, …
            masks: Of shape `[batch, time]`. It multiplies the state before each step, so 0 resets the state, as at
                the start of an episode.
            initial_state: The pair `(h, c)`, each of shape `[batch, units]`. By default, zeros that you can feed.

        Returns:
            The tuple `(y, (initial_state, final_state))`, where each state is `(h, c)`. The shape of `y` is
                `[batch, units]`, or with `return_sequences`, `[batch, time, units]`.

        Raises:
            InputError: The input isn't of rank 3, or its number of features is unknown.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Layer
            >>> with tf.Graph().as_default():
            ...     x = tf.placeholder(tf.float32, [None, 5, 3])
            ...     y, (initial_state, (h, c)) = Layer("net", {}).lstm(x, 16, return_sequences=True)
            >>> y.shape.as_list(), h.shape.as_list()
            ([None, 5, 16], [None, 16])
        """
        with self._owning(), tf.variable_scope(name, "lstm"):
            kernel, recurrent = self.__kernels(x, units, 4, ("kernel", "recurrent_kernel"), GLOROT)

            def step(projected: tf.Tensor, state: State) -> State:
                gate_in, forget, candidate, gate_out = tf.split(projected + project(state[0], recurrent), 4, 1)
                c = tf.sigmoid(forget) * state[1] + tf.sigmoid(gate_in) * tf.tanh(candidate)
                return tf.sigmoid(gate_out) * tf.tanh(c), c

            initial = initial_state or (_zero_state(x, units, "h"), _zero_state(x, units, "c"))
            ys, final = _run(step, project(x, kernel) + _filled("bias", [4 * units], x), initial, masks)
            return ys if return_sequences else final[0], (initial, final)

    def gru(
        self,
        x: tf.Tensor,
        units: int,
        return_sequences: bool = False,
        name: str | None = None,
        masks: tf.Tensor | None = None,
        initial_state: tf.Tensor | None = None,
    ) -> Result:
        """A gated recurrent unit (Cho et al. 2014).

        The variables are laid out as in Keras with `reset_after`, and as in cuDNN.

        Args:
            x: Sequences of shape `[batch, time, features]`.
            units: The size of the hidden state.
            return_sequences: Whether to return the output of every step, or only of the last.
            name: The variable scope. By default, the next free one of `gru`, `gru_1`, …
            masks: Of shape `[batch, time]`. It multiplies the state before each step, so 0 resets the state, as at
                the start of an episode.
            initial_state: Of shape `[batch, units]`. By default, zeros that you can feed.

        Returns:
            The tuple `(y, (initial_state, final_state))`, where each state is one tensor. The shape of `y` is
                `[batch, units]`, or with `return_sequences`, `[batch, time, units]`.

        Raises:
            InputError: The input isn't of rank 3, or its number of features is unknown.
        """
        with self._owning(), tf.variable_scope(name, "gru"):
            kernel, recurrent = self.__kernels(x, units, 3, ("kernel", "recurrent_kernel"), GLOROT)
            input_bias, recurrent_bias = tf.unstack(_filled("bias", [2, 3 * units], x))

            def step(projected: tf.Tensor, state: State) -> State:
                new, old = tf.split(projected, 3, 1), tf.split(project(state[0], recurrent) + recurrent_bias, 3, 1)
                keep, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
                return (keep * state[0] + (1 - keep) * tf.tanh(new[2] + reset * old[2]),)

            initial = _zero_state(x, units, "h") if initial_state is None else initial_state
            ys, (final,) = _run(step, project(x, kernel) + input_bias, (initial,), masks)
            return ys if return_sequences else final, (initial, final)

    def lstm_norm(
        self,
        xs: tf.Tensor,
        units: int,
        masks: tf.Tensor | None = None,
        name: str | None = None,
        initial_state: State | None = None,
    ) -> Result:
        """An LSTM with layer normalisation (Ba et al. 2016) of its two projections and its cell state.

        Args:
            xs: Sequences of shape `[batch, time, features]`.
            units: The size of the hidden state.
            masks: Of shape `[batch, time]`. It multiplies the state before each step, so 0 resets the state, as at
                the start of an episode.
            name: The variable scope. By default, the next free one of `lstm_norm`, `lstm_norm_1`, …
            initial_state: The pair `(h, c)`, each of shape `[batch, units]`. By default, zeros that you can feed.

        Returns:
            The tuple `(ys, (initial_state, final_state))`, where each state is `(h, c)`, and `ys` has the shape
                `[batch, time, units]`.

        Raises:
            InputError: The input isn't of rank 3, or its number of features is unknown.
        """

        def norm(prefix: str, size: int) -> Callable[[tf.Tensor], tf.Tensor]:
            gain, bias = _filled(f"{prefix}_g", [size], xs, 1.0), _filled(f"{prefix}_b", [size], xs)
            mark_as_layer_norm(gain, bias)
            gain, bias = tf.convert_to_tensor(gain), tf.convert_to_tensor(bias)
            return lambda z: normalize_over(z, [z.shape.rank - 1], bias, gain, 1e-5)

        with self._owning(), tf.variable_scope(name, "lstm_norm"):
            x_w, h_w = self.__kernels(xs, units, 4, ("x_w", "h_w"), HE)
            x_norm, h_norm, c_norm = norm("x", 4 * units), norm("h", 4 * units), norm("c", units)

            def step(projected: tf.Tensor, state: State) -> State:
                forget, gate_in, gate_out, candidate = tf.split(projected + h_norm(project(state[0], h_w)), 4, 1)
                c = tf.sigmoid(forget) * state[1] + tf.sigmoid(gate_in) * tf.tanh(candidate)
                return tf.sigmoid(gate_out) * tf.tanh(c_norm(c)), c

            initial = initial_state or (_zero_state(xs, units, "h"), _zero_state(xs, units, "c"))
            ys, final = _run(step, x_norm(project(xs, x_w)) + _filled("b", [4 * units], xs), initial, masks)
            return ys, (initial, final)

    def __kernels(
        self, x: tf.Tensor, units: int, gates: int, names: Sequence[str], initializer: Initializer
    ) -> list[tf.Tensor]:
        if x.shape.rank != 3:
            raise InputError(f"A recurrent layer takes [batch, time, features], but the shape is {x.shape}.")
        return [
            tf.convert_to_tensor(
                tf.get_variable(name, [rows, gates * units], x.dtype, initializer, self.l2_regularizer)
            )
            for name, rows in zip(names, [input_width(x), units], strict=True)
        ]


def _filled(name: str, shape: list[int], like: tf.Tensor, value: float = 0.0) -> tf.Variable:
    return tf.get_variable(name, shape, like.dtype, tf.constant_initializer(value))


def _zero_state(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    zeros = tf.zeros([tf.shape(x)[0], units], x.dtype)
    return tf.placeholder_with_default(zeros, [x.shape.as_list()[0], units], f"initial_{name}")


def _run(
    step: Callable[[tf.Tensor, State], State], inputs: tf.Tensor, state: State, masks: tf.Tensor | None
) -> tuple[tf.Tensor, State]:
    """Apply `step` along the time axis, unrolled or in a loop. Returns every step's output, and the last state."""
    length, state = inputs.shape.as_list()[1], tuple(state)
    sequences = [tf.transpose(inputs, [1, 0, 2])]
    if masks is not None:
        masks = tf.reshape(tf.cast(masks, inputs.dtype), tf.shape(inputs)[:2])
        sequences.append(tf.expand_dims(tf.transpose(masks), 2))

    def advance(state: State, projected: tf.Tensor, mask: tf.Tensor | None = None) -> State:
        if mask is not None:
            state = tuple(part * mask for part in state)
        return step(projected, state)

    most_unrolled = _MAX_UNROLLED_STEPS if tf.control_flow_v2_enabled() else _MAX_UNROLLED_STEPS_IN_V1
    if length is not None and length <= most_unrolled:
        outputs = []
        for row in zip(*(tf.unstack(sequence, length) for sequence in sequences), strict=True):
            state = advance(state, *row)
            outputs.append(state[0])
        return tf.stack(outputs, 1), state

    # One row of initial state serves the whole batch, and a loop's variables keep their shapes.
    state = tuple(part + tf.zeros([tf.shape(inputs)[0], 1], inputs.dtype) for part in state)
    steps, shapes = tf.shape(inputs)[1], [part.shape for part in state]
    arrays = [tf.TensorArray(item.dtype, steps, element_shape=item.shape[1:]).unstack(item) for item in sequences]

    def body(time: tf.Tensor, state: State, outputs: tf.Tensor) -> tuple[tf.Tensor, State, tf.Tensor]:
        state = advance(state, *(array.read(time) for array in arrays))
        state = tuple(map(tf.ensure_shape, state, shapes))
        return time + 1, state, tf.raw_ops.TensorListSetItem(input_handle=outputs, index=time, item=state[0])

    # Unlike a TensorArray, this list is told the batch size, without which LiteRT refuses it.
    items = {"element_shape": tf.shape(state[0]), "element_dtype": inputs.dtype}
    start = 0, state, tf.raw_ops.TensorListReserve(num_elements=steps, **items)
    with tf.get_default_graph().gradient_override_map({"StatelessWhile": _LOOP_GRADIENT}):
        _, state, outputs = tf.while_loop(lambda time, *_: time < steps, body, start, maximum_iterations=steps)
    ys = tf.transpose(tf.raw_ops.TensorListStack(input_handle=outputs, num_elements=length or -1, **items), [1, 0, 2])
    ys.set_shape([inputs.shape[0], length, shapes[0][1]])
    return ys, state


@tf.RegisterGradient(_LOOP_GRADIENT)
def _loop_gradients(loop: tf.Operation, *gradients: tf.Tensor | None) -> list[tf.Tensor | None]:
    """The gradient of a recurrent layer's loop.

    TensorFlow's own changes the loop's op, which a session that has already run wouldn't see. So it then gets a copy.
    """
    if may_be_in_a_session(loop):
        loop = copy_of_op(loop)
    return loop_gradients(loop, *gradients)

"""Random draws that are seeded, saved with the run, and the same with and without XLA.

`tf.random.*` is none of these under XLA. Here each random op in the graph, a *draw site*, keeps its own Philox counter
in a variable. Everything is derived from Philox's raw bits, on which all back ends agree.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import state_variable
from basic_model.graph.private_api import finish_within_turn
from basic_model.graph.scopes import outer_graph
from basic_model.graph.variables import assign_values

_SITES = ("basic_model", "random_sites")
_PHILOX = 1
# Any constant serves as the key, as the sites differ by their counters.
_KEY = np.array([0x243F6A8885A308D3], np.uint64)
_FRACTION_BITS = 23
# The op that gives the bits of a `KeyedStream`'s draw has this name, followed by the draw's number.
KEYED_DRAW = "keyed_draw_"


class RandomStream:
    """Random ops that are seeded, saved in checkpoints, and the same with and without XLA. `Module.random` is one.

    Each call builds a tensor with its own Philox counter (Salmon et al. 2011), which has new values on every
    evaluation. The counters start from the graph's seed, which a Model takes from `args['seed']`.

    Args:
        building: Makes the context in which the ops are built. By default, they go to the current graph and scope.

    Examples:
        >>> from basic_model import Model
        >>> class Noise(Model):
        ...     def _build_graph(self):
        ...         self.draw = self.function([], self.random.normal([3]))
        >>> def draws(seed):
        ...     with Noise("noise", {"seed": seed}, verbose=False) as model:
        ...         return [model.draw().tolist() for _ in range(2)]
        >>> first, second = draws(0)
        >>> first == second, draws(0) == [first, second]
        (False, True)
    """

    def __init__(self, building: Callable[[], AbstractContextManager[Any]] = nullcontext) -> None:
        self._building = building

    def uniform(self, shape: Any, minval: Any = 0, maxval: Any = 1, dtype: Any = tf.float32) -> tf.Tensor:
        """Sample from a uniform distribution.

        Args:
            shape: The result's shape: a sequence, a `TensorShape` or an integer tensor.
            minval: The lower bound, which is included. Either bound may be a tensor that broadcasts to `shape`.
            maxval: The upper bound. It is excluded, though a float can be rounded up to it.
            dtype: A float or an integer type.

        Returns:
            A tensor of that shape and type.
        """
        with self._building(), tf.name_scope("uniform"):
            if tf.as_dtype(dtype).is_integer:
                low = tf.cast(minval, tf.int64)
                return tf.cast(low + self._bits("uniform", shape, tf.int64) % (tf.cast(maxval, tf.int64) - low), dtype)
            if isinstance(minval, list | tuple):
                minval = tf.convert_to_tensor(minval, dtype)
            if isinstance(maxval, list | tuple):
                maxval = tf.convert_to_tensor(maxval, dtype)
            return _moved(tf.cast(self._fractions("uniform", shape), dtype), minval, maxval - minval)

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tf.float32) -> tf.Tensor:
        """Sample from a normal distribution.

        Args:
            shape: The result's shape: a sequence, a `TensorShape` or an integer tensor.
            mean: A number, or a tensor that broadcasts to `shape`.
            stddev: The standard deviation, likewise.
            dtype: A float type.

        Returns:
            A tensor of that shape and type.
        """
        with self._building(), tf.name_scope("normal"):
            return _moved(tf.cast(self._normals("normal", shape, 1.0), dtype), mean, stddev)

    def truncated_normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tf.float32) -> tf.Tensor:
        """Sample from a normal distribution that is truncated at two standard deviations from its mean.

        Args:
            shape: The result's shape: a sequence, a `TensorShape` or an integer tensor.
            mean: A number, or a tensor that broadcasts to `shape`.
            stddev: The standard deviation before truncation, likewise.
            dtype: A float type.

        Returns:
            A tensor of that shape and type.
        """
        with self._building(), tf.name_scope("truncated_normal"):
            normals = self._normals("truncated_normal", shape, math.erf(math.sqrt(2)))
            return _moved(tf.cast(normals, dtype), mean, stddev)

    def categorical(self, logits: Any, num_samples: int | None = None, dtype: Any = tf.int32) -> tf.Tensor:
        """Sample from categorical distributions, by the Gumbel-max trick.

        Args:
            logits: Unnormalised log-probabilities of shape `[..., classes]`.
            num_samples: How many to draw from each distribution. By default one, with no axis for it.
            dtype: `tf.int32` or `tf.int64`.

        Returns:
            Class indices of shape `[...]`, or `[..., num_samples]`.
        """
        with self._building(), tf.name_scope("categorical"):
            logits = tf.cast(logits, tf.float32)
            if num_samples is not None:
                logits = logits[..., None, :] + tf.zeros([num_samples, 1])
            minus_gumbel = tf.log(-tf.log(self._fractions("categorical", tf.shape(logits))))
            minus_gumbel.set_shape(logits.shape)
            return tf.argmax(logits - minus_gumbel, -1, output_type=dtype)

    def permutation(self, size: Any) -> tf.Tensor:
        """Sample a permutation, such as for shuffling a batch.

        Args:
            size: An integer, or a scalar int32 tensor.

        Returns:
            The numbers 0 to `size - 1` in random order, as an int32 tensor of shape `[size]`.
        """
        with self._building(), tf.name_scope("permutation"):
            return tf.math.top_k(self._bits("permutation", [size], tf.int32), size).indices

    def _bits(self, kind: str, shape: Any, dtype: tf.DType) -> tf.Tensor:
        """Uniformly random integers, from which every other draw is made. `kind` names the site's counter."""
        counter = _next_counter(kind)
        return tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=_shape_tensor(shape), key=_KEY, counter=counter, alg=_PHILOX, dtype=dtype
        )

    def _fractions(self, kind: str, shape: Any) -> tf.Tensor:
        """Uniform float32 values strictly between 0 and 1. No step rounds, so no back end can differ."""
        steps = tf.bitwise.bitwise_and(self._bits(kind, shape, tf.int32), 2**_FRACTION_BITS - 1)
        return (tf.cast(steps, tf.float32) + 0.5) * 2.0**-_FRACTION_BITS

    def _normals(self, kind: str, shape: Any, central_mass: float) -> tf.Tensor:
        """Standard normal values, by the inverse of their distribution function, from this share around the mean."""
        return math.sqrt(2) * tf.math.erfinv(_moved(2 * self._fractions(kind, shape) - 1, 0, central_mass))


class KeyedStream(RandomStream):
    """Draws that are a pure function of some integers, such as a seed and a step, and of their order in the code.

    The bits are SplitMix64's (Steele et al. 2014), which XLA fuses with the ops around them.
    """

    def __init__(self, *keys: Any) -> None:
        super().__init__()
        self._key, self._draws = tf.constant(0, tf.uint64), 0
        for key in keys:
            self._key = _split_mix(self._key, tf.cast(key, tf.uint64))

    def _bits(self, kind: str, shape: Any, dtype: tf.DType) -> tf.Tensor:
        self._draws += 1
        shape = _shape_tensor(shape)
        positions = tf.reshape(tf.cast(tf.range(tf.reduce_prod(shape)), tf.uint64), shape)
        bits = _split_mix(_split_mix(self._key, np.uint64(self._draws)), positions)
        return tf.cast(bits, dtype, f"{KEYED_DRAW}{self._draws}")


def _shape_tensor(shape: Any) -> tf.Tensor:
    if isinstance(shape, tf.TensorShape):
        shape = shape.as_list()
    return tf.cast(shape, tf.int32)


def _split_mix(seed: tf.Tensor, position: Any) -> tf.Tensor:
    """The number at `position` in the sequence that starts from `seed`."""
    bits = seed + tf.add(position, np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, np.uint64(shift))) * np.uint64(factor)
    return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, np.uint64(31)))


def reseed(session: tf.Session, variables: Sequence[tf.Variable], seed: int) -> None:
    """Restart the random counters among `variables` from `seed`."""
    counters = first_counters(variables, seed)
    assign_values(session, [(site, counters[site.name]) for site in variables if site.name in counters])


def first_counters(variables: Sequence[tf.Variable], seed: int) -> dict[str, np.ndarray]:
    """The values with which the random counters among `variables` start from `seed`, by name."""
    sites = {id(site) for site in variables[0].graph.get_collection(_SITES)} if variables else set()
    return {site.name: _first_counter(seed, site.op.name) for site in variables if id(site) in sites}


def _first_counter(seed: int | None, site: str) -> np.ndarray:
    name = int.from_bytes(hashlib.sha256(site.encode()).digest()[:16], "little")
    entropy = None if seed is None else seed % 2**64
    words = np.random.SeedSequence(entropy, spawn_key=[name]).generate_state(2, np.uint64)
    # This leaves room to count up in both words.
    return (words >> np.uint64(2)).astype(np.int64)


def _next_counter(kind: str) -> tf.Tensor:
    """Make a new draw site. The result is its counter, which moves on each time that it is evaluated."""
    if tf.executing_eagerly():
        return tf.bitcast(tf.random.uniform([2], maxval=2**62, dtype=tf.int64), tf.uint64)
    graph = outer_graph()
    position = f"{tf.get_variable_scope().name}/{len(graph.get_collection_ref(_SITES))}"
    site = state_variable(f"random/{kind}", _first_counter(graph.seed, position))
    graph.get_collection_ref(_SITES).append(site)
    # Philox counts through one draw in the low word; we count the draws in the high one.
    words = site.value()
    advance = site.assign(words + np.array([0, 1], np.int64), read_value=False)
    # Otherwise two turns of a loop could read one count, and draw the same numbers.
    finish_within_turn(advance)
    with tf.control_dependencies([advance]):
        return tf.bitcast(words, tf.uint64)


def _moved(values: tf.Tensor, offset: Any, scale: Any) -> tf.Tensor:
    """`offset` + `scale` × `values`, without the ops that would change nothing, as acting pays for each."""
    if not (isinstance(scale, int | float) and scale == 1):
        values = scale * values
    if not (isinstance(offset, int | float) and offset == 0):
        values = offset + values
    return values

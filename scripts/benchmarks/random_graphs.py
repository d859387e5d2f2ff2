"""Small seeded graphs over the table of ops, and stacks to feed them, ordinary and awkward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from scripts.benchmarks.op_table import EXACT, OPS, ROUNDED, UPDATES, Entry, Operands

_SPECIAL_FLOATS = [np.nan, np.nan, np.inf, -np.inf, 0.0]
_SPECIAL_INTEGERS = [0, 0, -1, -2, 4, 7, 40, -(2**31)]
_NOISE = 1e-6


class RandomGraph:
    """The same `seed` gives the same graph. With `noisy`, each op that rounds is off by a few units in the last place.

    `ops` and `update` choose entries of the tables; which then get proper shapes and gradients.
    Else the seed chooses. Updates wait for all else, so nothing races.
    """

    def __init__(self, seed: int, ops: Sequence[str] = (), update: str | None = None, noisy: bool = False) -> None:
        self._rng, self._noisy = np.random.default_rng(seed), noisy
        rng, self._is_chosen = self._rng, bool(ops)
        self.names = list(ops) or [str(name) for name in rng.choice(list(OPS), rng.choice([1, 1, 1, 2, 2, 3]))]
        self.update = update or (str(rng.choice(list(UPDATES))) if not ops and rng.random() < 0.2 else None)
        self.uses_grappler = rng.random() < 0.15
        self._dtype = np.float32 if rng.random() < 0.85 else np.float64
        self._shapes, declared = self._choose_shapes()
        self.graph = tf.Graph()
        with self.graph.as_default():
            tf.set_random_seed(seed)
            dtypes = [self._dtype, self._dtype, tf.int32, tf.int32, tf.int32]
            self.inputs = [tf.placeholder(dtype, shape) for dtype, shape in zip(dtypes, declared, strict=True)]
            self.outputs, self.updates = self._build()
            self.variables = tf.global_variables()
            self.initializer = tf.variables_initializer(self.variables)

    def stacks(self) -> list[list[np.ndarray]]:
        """For all inputs: ordinary values, then twice with NaN and infinities, then twice with awkward integers."""
        length = self._rng.choice([1, 3, 3])
        kinds = [(0, 0), (0.05, 0), (0.4, 0), (0, 0.05), (0, 0.3)]
        return [self._stack(length, *shares) for shares in kinds]

    def _choose_shapes(self) -> tuple[list[tuple[int, ...]], list[list[int | None]]]:
        rng = self._rng
        rows, width = int(rng.choice([2, 3, 4, 6])), int(rng.choice([2, 3, 4, 6, 18]))
        self._width, self._id_limit = width, min(rows, width)
        kind = "proper" if self._is_chosen else rng.choice(["proper", "empty", "wrong"], p=[0.7, 0.08, 0.22])
        rows = 0 if kind == "empty" else rows
        sizes: list[list[int]] = [[rows, width], [rows, width], [rows, width], [rows], []]
        if kind == "wrong":
            changed = sizes[rng.choice([0, 0, 1, 1, 3])]
            axis = rng.integers(len(changed))
            changed[axis] = int(rng.choice([0, 1, changed[axis] // 2, changed[axis] + 1, 2 * changed[axis]]))
        known = 0 if kind == "wrong" else rng.integers(3)  # how many axes, from the last
        matrix, vector = [rows if known == 2 else None, width if known else None], [rows if known == 2 else None]
        return [tuple(shape) for shape in sizes], [matrix, matrix, matrix, vector, []]

    def _build(self) -> tuple[list[tf.Tensor], list[tf.Operation]]:
        rng = self._rng
        w, bias = (tf.Variable(self._floats(shape)) for shape in [(self._width, self._width), (self._width,)])
        a, b, i, ids, k = self.inputs
        operands, outputs = Operands(a, b, i, ids, k, w, bias, 0), []
        for name in self.names:
            operands = replace(operands, axis=int(rng.integers(2)))
            outputs.append(self._placed(name, operands))
            if name in EXACT or name in ROUNDED:
                operands = replace(operands, a=tf.cast(outputs[-1], self._dtype), b=[operands.a, b][rng.integers(2)])
        pairs = []
        if self.update or rng.random() < (0.7 if self._is_chosen else 0.2):
            *gradients, for_w, for_bias = self._gradients(outputs, [a, b, w, bias])
            outputs += [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
            pairs = [pair for pair in [(for_w, w), (for_bias, bias)] if pair[0] is not None]
            outputs += [tf.convert_to_tensor(gradient) for gradient, _ in pairs]
        with tf.control_dependencies(outputs):
            return outputs, [tf.group(UPDATES[self.update](operands, pairs))] if self.update else []

    def _placed(self, name: str, operands: Operands) -> tf.Tensor:
        """The op, by itself or inside a cond, a function or a loop."""
        entry: Entry = (lambda v: self._rounded(OPS[name](v))) if name in ROUNDED else OPS[name]
        place = self._rng.choice(["plain", "cond", "function", "loop"], p=[0.76, 0.1, 0.07, 0.07])
        if place == "plain" or name.startswith("own"):  # a draw makes a variable
            return entry(operands)
        if place == "cond":
            return tf.cond(operands.k > 0, lambda: entry(operands), lambda: entry(replace(operands, a=-operands.a)))
        if place == "function" or name not in EXACT | ROUNDED:
            return tf.function(lambda: entry(operands), autograph=False)()

        def step(a: tf.Tensor) -> list[tf.Tensor]:
            return [tf.ensure_shape(tf.cast(entry(replace(operands, a=a)), a.dtype), a.shape)]

        return tf.while_loop(lambda _: True, step, [operands.a], maximum_iterations=2, return_same_structure=True)[0]

    def _gradients(self, outputs: list[tf.Tensor], sources: list[tf.Tensor]) -> list[tf.Tensor | None]:
        floats = [output for output in outputs if output.dtype.is_floating]
        # Weights that differ by position show a gradient that went to the wrong entry.
        weights = [tf.reshape(tf.cast(tf.range(tf.size(x)) % 3 + 1, x.dtype), tf.shape(x)) for x in floats]
        try:
            return tf.gradients(floats, sources, weights) if floats else [None] * len(sources)
        except LookupError:  # an op that has none
            return [None] * len(sources)

    def _rounded(self, x: tf.Tensor) -> tf.Tensor:
        if not self._noisy:
            return x
        relative, absolute = (tf.random.normal(tf.shape(x), 0, size, x.dtype) for size in (_NOISE, _NOISE / 10))
        return x * (1 + relative) + absolute

    def _floats(self, shape: tuple[int, ...]) -> np.ndarray:
        """Eighths, so that there are ties, and values right at the bends of functions."""
        return (self._rng.integers(-16, 17, shape) / 8).astype(self._dtype)

    def _stack(self, length: int, special_floats: float, special_integers: float) -> list[np.ndarray]:
        rng = self._rng
        a, b, i, ids, k = ((length, *shape) for shape in self._shapes)
        floats = [self._mixed(self._floats(shape), _SPECIAL_FLOATS, special_floats) for shape in (a, b)]
        integers = [rng.integers(1, 4, i), rng.integers(self._id_limit, size=ids), rng.integers(self._id_limit, size=k)]
        return [*floats, *(self._mixed(x.astype(np.int32), _SPECIAL_INTEGERS, special_integers) for x in integers)]

    def _mixed(self, array: np.ndarray, specials: Sequence[float], share: float) -> np.ndarray:
        chosen = self._rng.random(array.shape) < share
        return np.where(chosen, self._rng.choice(specials, array.shape), array).astype(array.dtype)

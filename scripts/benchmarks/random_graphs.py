"""Small seeded graphs over the table of ops, and stacks to feed them, ordinary and awkward."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from scripts.benchmarks.op_table import EXACT, FINAL_OPS, OPS, OPTIMIZERS, ROUNDED, UPDATES, Entry, Operands

Option = TypeVar("Option")
# Gives an input's stack from its length, and the shares of special floats and integers.
Filler = Callable[[int, float, float], np.ndarray]

# On both sides of each width of a vector register, and of several of them.
WIDE_SIZES = (1, 2, 3, 5, 7, 8, 9, 16, 17, 24, 33, 64, 70)

_SPECIAL_FLOATS = [np.nan, np.nan, np.inf, -np.inf, 0.0]
_SPECIAL_INTEGERS = [0, 0, -1, -2, 4, 7, 40, -(2**31)]
_NOISE = 1e-6


class RandomGraph:
    """The same `seed` gives the same graph. With `noisy`, each op that rounds is off by a few units in the last place.

    `ops` and `update` choose entries of the tables, which then get inputs of the right shapes, and mostly gradients.
    Without them the seed chooses. Updates wait for all else, so nothing races.
    """

    TABLE: ClassVar = OPS
    SHARE_WITH_UPDATE: ClassVar = 0.2
    SIZES: ClassVar[Sequence[int]] = (2, 3, 4, 6, *WIDE_SIZES)

    def __init__(self, seed: int, ops: Sequence[str] = (), update: str | None = None, noisy: bool = False) -> None:
        self._rng = np.random.default_rng(seed)
        self._noise = np.random.default_rng(seed) if noisy else None
        self._is_chosen = bool(ops)
        self.names = list(ops) or self._choose_names()
        self.update = update if ops or update else self._choose_update()
        self.uses_grappler = self._rng.random() < 0.15
        # Whether it has ops whose stream of random numbers is the session's.
        self.has_draws = False
        self._dtype = np.float32 if self._rng.random() < 0.85 else np.float64
        self.inputs: list[tf.Tensor] = []
        self._fillers: list[Filler] = []
        self.graph = tf.Graph()
        with self.graph.as_default():
            tf.set_random_seed(seed)
            self.outputs, self.updates = self._build()
            self.variables = tf.global_variables()
            self.initializer = tf.variables_initializer(self.variables)

    def stacks(self) -> list[list[np.ndarray]]:
        """For all inputs: ordinary values, then twice with NaN and infinities, then twice with awkward integers."""
        length = 3 if self.has_draws else self._pick([1, 2, 3])
        kinds = [(0, 0), (0.01, 0), (0.3, 0), (0, 0.05), (0, 0.3)]
        return [[fill(length, *shares) for fill in self._fillers] for shares in kinds]

    def _pick(self, options: Sequence[Option]) -> Option:
        return options[self._rng.integers(len(options))]

    def _choose_names(self) -> list[str]:
        return [self._pick(list(OPS)) for _ in range(self._pick([1, 1, 1, 2, 2, 3]))]

    def _choose_update(self) -> str | None:
        return self._pick(list(UPDATES)) if self._rng.random() < self.SHARE_WITH_UPDATE else None

    def _input(self, dtype: tf.DType, declared: Sequence[int | None], fill: Filler) -> tf.Tensor:
        self.inputs.append(tf.placeholder(dtype, declared))
        self._fillers.append(fill)
        return self.inputs[-1]

    def _variable(self, shape: tuple[int, ...]) -> tf.Variable:
        return tf.Variable(self._floats(shape))

    def _flag(self, k: tf.Tensor) -> tf.Tensor | None:
        return None

    def _operands(self) -> Operands:
        rng = self._rng
        rows, width = self._pick(self.SIZES), self._pick(self.SIZES)
        id_limit = min(rows, width)
        kind = "proper" if self._is_chosen else rng.choice(["proper", "empty", "wrong"], p=[0.83, 0.05, 0.12])
        rows = 0 if kind == "empty" else rows
        sizes: list[list[int]] = [[rows, width], [rows, width], [rows, width], [rows], []]
        if kind == "wrong":
            changed = sizes[rng.choice([0, 0, 1, 1, 3])]
            axis = rng.integers(len(changed))
            changed[axis] = int(rng.choice([0, 1, changed[axis] // 2, changed[axis] + 1, 2 * changed[axis]]))
        # How many axes are declared, from the last.
        known = 0 if kind == "wrong" else rng.integers(3)
        matrix, vector = [rows if known == 2 else None, width if known else None], [rows if known == 2 else None]

        a, b = (self._input(self._dtype, matrix, partial(self._fed_floats, tuple(shape))) for shape in sizes[:2])
        i = self._input(tf.int32, matrix, partial(self._fed_integers, sizes[2], 1, 4))
        ids = self._input(tf.int32, vector, partial(self._fed_integers, sizes[3], 0, id_limit))
        k = self._input(tf.int32, [], partial(self._fed_integers, sizes[4], 0, min(id_limit, 4)))
        return Operands(a, b, i, ids, k, self._variable((width, width)), self._variable((width,)), 0, self._flag(k))

    def _build(self) -> tuple[list[tf.Tensor], list[tf.Operation]]:
        rng = self._rng
        operands, outputs = self._operands(), []
        a, b, w, bias = operands.a, operands.b, operands.w, operands.bias
        for name in self.names:
            operands = replace(operands, axis=int(rng.integers(2)))
            outputs.append(self._placed(name, operands))
            if name not in FINAL_OPS:
                operands = replace(operands, a=tf.cast(outputs[-1], self._dtype), b=self._pick([operands.a, b]))
        pairs = []
        if self.update in OPTIMIZERS or rng.random() < (0.7 if self._is_chosen else 0.2):
            *gradients, for_w, for_bias = self._gradients(outputs, [a, b, w, bias])
            outputs += [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
            pairs = [pair for pair in [(for_w, w), (for_bias, bias)] if pair[0] is not None]
            outputs += [tf.convert_to_tensor(gradient) for gradient, _ in pairs]
        if self.update is None:
            return outputs, []
        make_update = UPDATES[self.update]
        with tf.control_dependencies(outputs):
            later_outputs, update = self._updated(operands, lambda: tf.group(make_update(operands, pairs)))
        return [*outputs, *later_outputs], [update]

    def _updated(self, operands: Operands, update: Callable[[], tf.Operation]) -> tuple[list[tf.Tensor], tf.Operation]:
        """Any outputs that come after the update, and the update."""
        return [], update()

    def _entry(self, name: str) -> Entry:
        entry = self.TABLE[name]
        if name in EXACT:
            return entry
        return lambda v: self._rounded(entry(v))

    def _placed(self, name: str, operands: Operands) -> tf.Tensor:
        """The op, by itself or inside a cond, a function or a loop."""
        entry = self._entry(name)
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
        noise = self._noise
        if noise is None or not x.dtype.is_floating:
            return x

        def draw(shape: np.ndarray) -> np.ndarray:
            return noise.normal(0, _NOISE, [2, *shape]).astype(x.dtype.as_numpy_dtype)

        # TensorFlow's own random ops would give each session the same noise.
        relative, absolute = tf.unstack(tf.py_func(draw, [tf.shape(x)], x.dtype.base_dtype), 2)
        return tf.ensure_shape(x * (1 + relative) + absolute / 10, x.shape)

    def _floats(self, shape: tuple[int, ...]) -> np.ndarray:
        """Eighths, so that there are ties, and values right at the bends of functions."""
        return np.asarray(self._rng.integers(-16, 17, shape) / 8, self._dtype)

    def _fed_floats(self, shape: tuple[int, ...], length: int, share: float, _: float) -> np.ndarray:
        return self._mixed(self._floats((length, *shape)), _SPECIAL_FLOATS, share)

    def _fed_integers(self, shape: list[int], low: int, high: int, length: int, _: float, share: float) -> np.ndarray:
        integers = self._rng.integers(low, high, [length, *shape], np.int32)
        return self._mixed(integers, _SPECIAL_INTEGERS, share)

    def _mixed(self, array: np.ndarray, specials: Sequence[float], share: float) -> np.ndarray:
        chosen = self._rng.random(array.shape) < share
        return np.where(chosen, self._rng.choice(specials, array.shape), array).astype(array.dtype)

"""K-FAC (Martens and Grosse 2015; Grosse and Martens 2016): natural gradients from Kronecker factors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.distributions import Distribution
from basic_model.graph.linear_uses import LinearUse, recorded_uses
from basic_model.graph.ownership import state_variable
from basic_model.graph.private_api import functional_cond
from basic_model.graph.scopes import outer_graph
from basic_model.graph.variables import is_variable
from basic_model.optim.averages import WeightedMovingAverage
from basic_model.optim.linalg import pi_adjusted_inverse
from basic_model.optim.settings import OptimizerSettings
from basic_model.support.errors import InputError

_DISTRIBUTIONS = ("basic_model", "distributions")


def register_distribution(distribution: Distribution) -> None:
    outer_graph().add_to_collection(_DISTRIBUTIONS, distribution)


class KFAC(tf.train.MomentumOptimizer):
    """An optimizer that follows the natural gradient, by an estimate of the Fisher matrix in blocks.

    Dense and convolutional layers get two factors each. Any other variable gets a diagonal block.
    """

    def __init__(self, learning_rate: Any, settings: OptimizerSettings) -> None:
        super().__init__(learning_rate, settings.momentum or 0.0, name="KFAC")
        self._rate, self._settings = learning_rate, settings
        self._blocks: list[_KroneckerBlock | _DiagonalBlock] = []

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        super()._create_slots(var_list)
        if not self._blocks:
            self._updates = state_variable("kfac/updates", np.zeros((), np.int64))
            self._blocks = _blocks(var_list)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> tf.Operation:
        settings = self._settings
        gradients = {id(variable): gradient for gradient, variable in grads_and_vars}
        self._create_slots([variable for _, variable in grads_and_vars])

        def invert() -> tf.Tensor:
            with tf.control_dependencies([op for block in self._blocks for op in block.invert(settings.damping)]):
                return tf.constant(True)

        with tf.control_dependencies([op for block in self._blocks for op in block.observe(settings.factor_decay)]):
            is_due = tf.equal(self._updates % settings.invert_every, 0)
            inverted = functional_cond(is_due, invert, lambda: tf.constant(False))
        with tf.control_dependencies([inverted]):
            steps: list[tuple[tf.Tensor, tf.Variable]] = []
            for block in self._blocks:
                natural = block.solve([gradients[id(variable)] for variable in block.variables], settings.damping)
                steps += zip(natural, block.variables, strict=True)
            counted = self._updates.assign_add(1)
        # The trust region shortens the whole step, so that the model's predictions change by at most `kl_clip`.
        if settings.kl_clip is not None:
            curvature = tf.add_n([tf.reduce_sum(step * gradients[id(variable)]) for step, variable in steps])
            size = tf.square(tf.cast(self._rate, curvature.dtype)) * curvature
            factor = tf.sqrt(settings.kl_clip / tf.maximum(size, settings.kl_clip))
            steps = [(factor * step, variable) for step, variable in steps]
        return tf.group(super().apply_gradients(steps, global_step, name), counted)


class _KroneckerBlock:
    """The Fisher matrix of one layer, as the product of the second moments of its inputs and its output's gradients.

    The bias counts as one more row of the kernel. Each pixel, time step or use of the layer counts as a sample.
    """

    def __init__(self, variables: list[tf.Variable], uses: list[tuple[LinearUse, tf.Tensor]]) -> None:
        self.variables = variables
        *rows, self._width = variables[0].shape.as_list()
        self._heights = [int(np.prod(rows)), 1][: len(variables)]
        inputs = tf.concat([tf.reshape(use.inputs(), [-1, self._heights[0]]) for use, _ in uses], 0)
        if len(variables) == 2:
            inputs = tf.pad(inputs, [[0, 0], [0, 1]], constant_values=1)
        outputs = tf.concat([tf.reshape(gradient, [-1, self._width]) for _, gradient in uses], 0)
        count = tf.cast(tf.shape(inputs)[0], inputs.dtype)
        self._seen = [
            tf.matmul(inputs, inputs, transpose_a=True) / count,
            tf.matmul(outputs, outputs, transpose_a=True),
        ]
        name, dtype = f"kfac/{variables[0].op.name}", inputs.dtype
        sizes = {"inputs": sum(self._heights), "outputs": self._width}
        self._factors = [WeightedMovingAverage.zero([n, n], dtype, f"{name}/{side}") for side, n in sizes.items()]
        self._inverses = [
            state_variable(f"{name}/{side}/inverse", np.eye(n, dtype=dtype.as_numpy_dtype)) for side, n in sizes.items()
        ]

    def observe(self, decay: float) -> list[tf.Operation]:
        return [factor.update(seen, decay, 1 - decay) for factor, seen in zip(self._factors, self._seen, strict=True)]

    def invert(self, damping: float) -> list[Any]:
        first, second = (tf.cast(factor.value, tf.float64) for factor in self._factors)
        inverses = pi_adjusted_inverse(first, second, damping)
        # Rounding can leave a factor indefinite in spite of the damping. The old inverses are then kept.
        worked = tf.is_finite(tf.reduce_sum(inverses[0]) + tf.reduce_sum(inverses[1]))
        pairs = zip(self._inverses, inverses, strict=True)
        return [old.assign(tf.where_v2(worked, tf.cast(new, old.dtype), old)) for old, new in pairs]

    def solve(self, gradients: list[tf.Tensor], damping: float) -> list[tf.Tensor]:
        matrix = tf.concat([tf.reshape(gradient, [-1, self._width]) for gradient in gradients], 0)
        parts = tf.split(tf.matmul(tf.matmul(self._inverses[0], matrix), self._inverses[1]), self._heights)
        return [tf.reshape(part, variable.shape) for part, variable in zip(parts, self.variables, strict=True)]


class _DiagonalBlock:
    """The diagonal of the Fisher matrix, for a variable that is no layer's kernel or bias.

    The samples' gradients are independent and of mean 0, so the square of their sum estimates the sum of their squares.
    """

    def __init__(self, variable: tf.Variable, sampled_gradient: tf.Tensor) -> None:
        self.variables, self._seen = [variable], tf.square(tf.convert_to_tensor(sampled_gradient))
        self._diagonal = WeightedMovingAverage.zero(
            variable.shape.as_list(), self._seen.dtype, f"kfac/{variable.op.name}"
        )

    def observe(self, decay: float) -> list[tf.Operation]:
        return [self._diagonal.update(self._seen, decay, 1 - decay)]

    def invert(self, damping: float) -> list[Any]:
        return []

    def solve(self, gradients: list[tf.Tensor], damping: float) -> list[tf.Tensor]:
        return [gradients[0] / (self._diagonal.value + damping)]


def _blocks(variables: Sequence[tf.Variable]) -> list[_KroneckerBlock | _DiagonalBlock]:
    trained = {id(variable) for variable in variables}
    uses = [use for use in recorded_uses() if is_variable(use.kernel) and id(use.kernel) in trained]
    gradients = tf.gradients(_sampled_log_likelihood(), [*(use.output for use in uses), *variables])
    by_kernel = defaultdict(list)
    for use, gradient in zip(uses, gradients, strict=False):
        if gradient is not None:
            by_kernel[id(use.kernel)].append((use, gradient))
    blocks: list[_KroneckerBlock | _DiagonalBlock] = []
    for layer_uses in by_kernel.values():
        layer, _ = layer_uses[0]
        blocks.append(_KroneckerBlock([item for item in (layer.kernel, layer.bias) if id(item) in trained], layer_uses))
    covered = {id(variable) for block in blocks for variable in block.variables}
    for variable, gradient in zip(variables, gradients[len(uses) :], strict=True):
        if gradient is None:
            raise InputError(
                f"kfac trains {variable.op.name}, but no registered distribution depends on it. Register one for "
                "that output too; for a squared error, DiagGaussian((prediction, 0.0))."
            )
        if id(variable) not in covered:
            blocks.append(_DiagonalBlock(variable, gradient))
    return blocks


def _sampled_log_likelihood() -> tf.Tensor:
    """The log likelihood of samples from the model's own predictions, whose gradients estimate the Fisher matrix.

    It is divided by the root of the batch size, so that products of its gradients are means over the batch.
    """
    terms = [item.logp(tf.stop_gradient(item.sample())) for item in outer_graph().get_collection(_DISTRIBUTIONS)]
    if not terms:
        raise InputError(
            "kfac needs the model's output distribution. Call self.register_distribution(d) before the optimizer."
        )
    return tf.add_n([tf.reduce_sum(term) * tf.rsqrt(tf.cast(tf.size(term), term.dtype)) for term in terms])

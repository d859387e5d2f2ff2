"""Action distributions. Samples come from the graph's saved random stream."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.randomness import RandomStream

_LOG_2_PI = math.log(2 * math.pi)
_QUADRATURE_POINTS = 64
# No draw of a squashed Gaussian reaches a bound, where its density has no logarithm.
_NEARLY_1 = 1 - 1e-6


class Distribution(ABC):
    """A batch of probability distributions, each over the last axis of its parameters.

    In shapes, `...` stands for the batch axes, of which there may be any number. A subclass defines every method but
    `logp`.
    """

    @abstractmethod
    def sample(self) -> tf.Tensor:
        """One sample from each distribution, drawn from the graph's random stream, which is seeded and checkpointed."""

    @abstractmethod
    def mode(self) -> tf.Tensor:
        """The most likely value of each distribution, which is the greedy action. It has the shape of a sample."""

    @abstractmethod
    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        """The negative log probability, or for continuous values the negative log density.

        Args:
            x: One value for each distribution, in the shape of a sample.

        Returns:
            A tensor of shape `[..., 1]`. It keeps a last axis, unlike `entropy` and `kl`.
        """

    @abstractmethod
    def entropy(self) -> tf.Tensor:
        """The entropy in nats, of shape `[...]`."""

    @abstractmethod
    def kl(self, other: Self) -> tf.Tensor:
        """The KL divergence KL(self ‖ other), in closed form.

        Args:
            other: Distributions of the same class, over the same values.

        Returns:
            The divergence in nats, of shape `[...]`.
        """

    def logp(self, x: tf.Tensor) -> tf.Tensor:
        """The log probability, or for continuous values the log density.

        Args:
            x: As for `neglogp`.

        Returns:
            A tensor of shape `[..., 1]`. It keeps a last axis, unlike `entropy` and `kl`.
        """
        return -self.neglogp(x)


class Categorical(Distribution):
    """A categorical distribution over the classes 0 to n - 1. Samples and modes are int32, of shape `[...]`.

    Args:
        logits: Unnormalised log probabilities, of shape `[..., n]`. A logit of `-inf` masks its class out.

    Attributes:
        logits: As given, as a tensor.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from utility.tf_distributions import Categorical
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     policy = Categorical(tf.log([[0.25, 0.75]]))
        ...     action, logp, entropy = sess.run([policy.mode(), policy.logp([1]), policy.entropy()])
        >>> print(action, logp.round(3), entropy.round(3))
        [1] [[-0.288]] [0.562]
    """

    def __init__(self, logits: tf.Tensor) -> None:
        self.logits = tf.convert_to_tensor(logits)

    def sample(self) -> tf.Tensor:
        return RandomStream().categorical(self.logits)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self.logits, -1, output_type=tf.int32)

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        """The negative log probability, which is the cross-entropy with `x` as the labels.

        Args:
            x: Class indices, of shape `[...]` or `[..., 1]`. One that isn't a class gives NaN.

        Returns:
            A tensor of shape `[..., 1]`.
        """
        x, rank = tf.convert_to_tensor(x), self.logits.shape.rank
        if x.dtype.size < 4:
            # Its type may be too narrow to count the classes.
            x = tf.cast(x, tf.float32)
        if x.shape.rank is None and rank is not None:
            x = tf.reshape(x, tf.shape(x)[: rank - 1])
        elif x.shape.rank is not None and x.shape.rank == rank:
            x = tf.squeeze(x, -1)
        chosen = tf.equal(x[..., None], tf.cast(tf.range(tf.shape(self.logits)[-1]), x.dtype))
        neglogp = -tf.reduce_sum(tf.where_v2(chosen, tf.nn.log_softmax(self.logits), 0), -1, keepdims=True)
        # This is 0 / 0 for a label that is no class, and the gradient of that row is 0.
        return neglogp / tf.reduce_sum(tf.cast(chosen, neglogp.dtype), -1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        return -self._expected(tf.nn.log_softmax(self.logits))

    def kl(self, other: Self) -> tf.Tensor:
        return self._expected(tf.nn.log_softmax(self.logits) - tf.nn.log_softmax(other.logits))

    def _expected(self, values: tf.Tensor) -> tf.Tensor:
        """The expectation over the classes. A masked class adds nothing, though its value may be infinite."""
        probabilities = tf.nn.softmax(self.logits)
        return tf.reduce_sum(probabilities * tf.where_v2(tf.equal(probabilities, 0), 0 * probabilities, values), -1)


class MultiCategorical(Distribution):
    """Independent categorical distributions, as for a `MultiDiscrete` action space.

    Samples and modes are int32, of shape `[..., choices]`. Log probabilities, entropies and KL divergences are summed
    over the choices.

    Args:
        logits: For each choice, a tensor of shape `[..., n]`, where n is its own number of classes.

    Attributes:
        parts: The `Categorical` of each choice.
    """

    def __init__(self, logits: Sequence[tf.Tensor]) -> None:
        self.parts = [Categorical(part) for part in logits]

    def sample(self) -> tf.Tensor:
        return tf.stack([part.sample() for part in self.parts], -1)

    def mode(self) -> tf.Tensor:
        return tf.stack([part.mode() for part in self.parts], -1)

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        return tf.add_n([part.neglogp(x[..., index]) for index, part in enumerate(self.parts)])

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self.parts])

    def kl(self, other: Self) -> tf.Tensor:
        return tf.add_n([part.kl(theirs) for part, theirs in zip(self.parts, other.parts, strict=True)])


class DiagGaussian(Distribution):
    """A Gaussian distribution with diagonal covariance.

    Samples have the shape of the mean, and are reparameterised, so gradients flow through them. Log densities,
    entropies and KL divergences are summed over the last axis.

    Args:
        params: The pair `(mean, logstd)`. The mean has shape `[..., n]`, and the log standard deviation broadcasts
            to that.

    Attributes:
        mean: The mean, as a tensor.
        logstd: The log standard deviation, in the shape that it was given.
        std: `exp(logstd)`.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from utility.tf_distributions import DiagGaussian
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     old = DiagGaussian(([[0.0, 0.0]], [0.0, 0.0]))
        ...     new = DiagGaussian(([[1.0, 0.0]], [0.0, 0.0]))
        ...     logp, kl = sess.run([new.logp(new.mode()), old.kl(new)])
        >>> print(logp.round(3), kl)
        [[-1.838]] [0.5]
    """

    def __init__(self, params: tuple[tf.Tensor, tf.Tensor]) -> None:
        self.mean = tf.convert_to_tensor(params[0])
        self.logstd = tf.convert_to_tensor(params[1], self.mean.dtype)
        self.std = tf.exp(self.logstd)

    def sample(self) -> tf.Tensor:
        noise = RandomStream().normal(tf.shape(self.mean), dtype=self.mean.dtype)
        noise.set_shape(self.mean.shape)
        return self.mean + self.std * noise

    def mode(self) -> tf.Tensor:
        return self.mean

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        x = _as_sample(x, self.mean)
        terms = 0.5 * tf.square((x - self.mean) / self.std) + (self.logstd + 0.5 * _LOG_2_PI)
        return tf.reduce_sum(terms, -1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self.logstd + 0.5 * (_LOG_2_PI + 1) + tf.zeros_like(self.mean), -1)

    def kl(self, other: Self) -> tf.Tensor:
        spread = (tf.square(self.std) + tf.square(self.mean - other.mean)) / (2 * tf.square(other.std))
        return tf.reduce_sum(other.logstd - self.logstd + spread - 0.5, -1)


class SquashedGaussian(Distribution):
    """The tanh of a Gaussian's draw, which lies between -1 and 1, as SAC's actions do (Haarnoja et al. 2018).

    Samples are reparameterised. The log density of one of its own samples is exact, even at a bound.

    Args:
        params: The pair `(mean, logstd)` of the Gaussian, as for `DiagGaussian`.

    Attributes:
        gaussian: The distribution before the tanh.

    Examples:
        >>> import tensorflow.compat.v1 as tf
        >>> from basic_model.rl import SquashedGaussian
        >>> with tf.Graph().as_default(), tf.Session() as sess:
        ...     policy = SquashedGaussian(([[0.0]], [0.0]))
        ...     print(sess.run(policy.logp([[0.5]])).round(3))
        [[-0.782]]
    """

    def __init__(self, params: tuple[tf.Tensor, tf.Tensor]) -> None:
        self.gaussian = DiagGaussian(params)
        # Each of its samples, with the draw that it was squashed from.
        self._draws: list[tuple[tf.Tensor, tf.Tensor]] = []

    def sample(self) -> tf.Tensor:
        draw = self.gaussian.sample()
        sample = tf.tanh(draw)
        self._draws.append((sample, draw))
        return sample

    def mode(self) -> tf.Tensor:
        """The tanh of the Gaussian's mean, which is the usual greedy action. Strictly, that is the median."""
        return tf.tanh(self.gaussian.mean)

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        draw = next((draw for sample, draw in self._draws if sample is x), None)
        if draw is None:
            x = _as_sample(x, self.gaussian.mean)
            draw = tf.atanh(tf.clip_by_value(x, -_NEARLY_1, _NEARLY_1))
        return self.gaussian.neglogp(draw) + tf.reduce_sum(_log_slope_of_tanh(draw), -1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        """The entropy in nats, of shape `[...]`. It has no closed form, and is worked out by quadrature."""
        return self.gaussian.entropy() + tf.reduce_sum(self._expected(_log_slope_of_tanh), -1)

    def kl(self, other: Self) -> tf.Tensor:
        return self.gaussian.kl(other.gaussian)

    def stddev(self) -> tf.Tensor:
        """The standard deviation of each entry of a sample, by quadrature."""
        mean = self._expected(tf.tanh)
        return tf.sqrt(self._expected(lambda draws: tf.square(tf.tanh(draws) - mean[..., None])))

    def _expected(self, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """The expectation of a function of each entry of the Gaussian's draw, by Gauss-Hermite quadrature."""
        points, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
        draws = self.gaussian.mean[..., None] + self.gaussian.std[..., None] * points
        return tf.reduce_sum(function(draws) * (weights / weights.sum()), -1)


def _as_sample(x: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
    """`x` as a tensor. Values of a Gaussian with one entry get their last axis, if they lack it."""
    x = tf.convert_to_tensor(x, mean.dtype)
    if mean.shape.rank and mean.shape[-1] == 1 and x.shape.rank == mean.shape.rank - 1:
        # Otherwise each value would be paired with every mean.
        return x[..., None]
    return x


def _log_slope_of_tanh(x: tf.Tensor) -> tf.Tensor:
    """log(1 - tanh²), in a form that can't round to log 0."""
    return 2 * (math.log(2) - x - tf.nn.softplus(-2 * x))


class Product(Distribution):
    """Independent distributions whose values stand side by side, as for a Dict or Tuple action space.

    Args:
        parts: The distributions.
        shapes: The shape of one value of each, which is `()` or has one axis.
        dtype: The type of the joined values.
    """

    def __init__(self, parts: Sequence[Distribution], shapes: Sequence[tuple[int, ...]], dtype: tf.DType) -> None:
        self.parts = list(parts)
        self._shapes = shapes
        self._dtype = dtype

    def sample(self) -> tf.Tensor:
        return self._joined([part.sample() for part in self.parts])

    def mode(self) -> tf.Tensor:
        return self._joined([part.mode() for part in self.parts])

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        values = tf.split(x, [math.prod(shape) for shape in self._shapes], -1)
        return tf.add_n([part.neglogp(value) for part, value in zip(self.parts, values, strict=True)])

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self.parts])

    def kl(self, other: Self) -> tf.Tensor:
        return tf.add_n([part.kl(theirs) for part, theirs in zip(self.parts, other.parts, strict=True)])

    def _joined(self, values: Sequence[tf.Tensor]) -> tf.Tensor:
        columns = []
        for value, shape in zip(values, self._shapes, strict=True):
            column = value if shape else value[..., None]
            columns.append(tf.cast(column, self._dtype))
        return tf.concat(columns, -1)

"""Action distributions. Samples come from the graph's saved random stream."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import tensorflow.compat.v1 as tf

from basic_model.graph.randomness import RandomStream

_LOG_2_PI = math.log(2 * math.pi)


class Distribution(ABC):
    """A batch of distributions, each over the last axis of its parameters."""

    @abstractmethod
    def sample(self) -> tf.Tensor:
        """One draw from each."""

    @abstractmethod
    def mode(self) -> tf.Tensor:
        """The most likely value of each."""

    @abstractmethod
    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        """Minus the log-probability of `x`, of shape [..., 1]."""

    @abstractmethod
    def entropy(self) -> tf.Tensor:
        """The entropy in nats, of shape [...]."""

    @abstractmethod
    def kl(self, other: Self) -> tf.Tensor:
        """KL(self || other), of shape [...]."""

    def logp(self, x: tf.Tensor) -> tf.Tensor:
        """The log-probability of `x`, of shape [..., 1]."""
        return -self.neglogp(x)


class Categorical(Distribution):
    """Classes 0 to n - 1, from logits of shape [..., n]. A logit of -inf rules its class out."""

    def __init__(self, logits: tf.Tensor) -> None:
        self.logits = tf.convert_to_tensor(logits)

    def sample(self) -> tf.Tensor:
        return RandomStream().categorical(self.logits)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self.logits, -1, output_type=tf.int32)

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        """`x` holds class numbers, of shape [...] or [..., 1]."""
        x = tf.cast(x, tf.int32)
        if x.shape.rank is not None and x.shape.rank == self.logits.shape.rank:
            x = tf.squeeze(x, -1)
        chosen = tf.equal(x[..., None], tf.range(tf.shape(self.logits)[-1]))
        return -tf.reduce_sum(tf.where_v2(chosen, tf.nn.log_softmax(self.logits), 0), -1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        return -self._expected(tf.nn.log_softmax(self.logits))

    def kl(self, other: Self) -> tf.Tensor:
        return self._expected(tf.nn.log_softmax(self.logits) - tf.nn.log_softmax(other.logits))

    def _expected(self, values: tf.Tensor) -> tf.Tensor:
        probabilities = tf.nn.softmax(self.logits)
        return tf.reduce_sum(probabilities * tf.where_v2(tf.equal(probabilities, 0), 0 * probabilities, values), -1)


class MultiCategorical(Distribution):
    """Several independent choices, each from its own logits. Values have shape [..., choices]."""

    def __init__(self, logits: Sequence[tf.Tensor]) -> None:
        self.parts = [Categorical(part) for part in logits]

    def sample(self) -> tf.Tensor:
        return tf.stack([part.sample() for part in self.parts], -1)

    def mode(self) -> tf.Tensor:
        return tf.stack([part.mode() for part in self.parts], -1)

    def neglogp(self, x: tf.Tensor) -> tf.Tensor:
        return tf.add_n([part.neglogp(x[..., index]) for index, part in enumerate(self.parts)])

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self.parts])

    def kl(self, other: Self) -> tf.Tensor:
        return tf.add_n([part.kl(theirs) for part, theirs in zip(self.parts, other.parts, strict=True)])


class DiagGaussian(Distribution):
    """Independent normals, from `(mean, logstd)`. `logstd` broadcasts to `mean`, of shape [..., n]."""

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
        terms = 0.5 * tf.square((x - self.mean) / self.std) + (self.logstd + 0.5 * _LOG_2_PI)
        return tf.reduce_sum(terms, -1, keepdims=True)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self.logstd + 0.5 * (_LOG_2_PI + 1) + tf.zeros_like(self.mean), -1)

    def kl(self, other: Self) -> tf.Tensor:
        spread = (tf.square(self.std) + tf.square(self.mean - other.mean)) / (2 * tf.square(other.std))
        return tf.reduce_sum(other.logstd - self.logstd + spread - 0.5, -1)


class Product(Distribution):
    """Independent `parts`, whose values of `shapes` (each () or one axis) stand side by side as `dtype`."""

    def __init__(self, parts: Sequence[Distribution], shapes: Sequence[tuple[int, ...]], dtype: tf.DType) -> None:
        self.parts, self._shapes, self._dtype = list(parts), shapes, dtype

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
        pairs = zip(values, self._shapes, strict=True)
        return tf.concat([tf.cast(value if shape else value[..., None], self._dtype) for value, shape in pairs], -1)

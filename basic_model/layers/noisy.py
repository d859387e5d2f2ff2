"""Noisy layers (Fortunato et al. 2018)."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.initializers import Initializer
from basic_model.graph.norms import Activation, Norm, norm_activation, unique_layer_norm
from basic_model.graph.precision import project
from basic_model.graph.randomness import RandomStream
from basic_model.graph.scopes import wrap_layer
from basic_model.graph.tensors import input_width
from basic_model.layers.base import GLOROT, HE, Regularizer
from basic_model.layers.dense import DenseLayers


class NoisyLayers(DenseLayers):
    def noisy(
        self,
        x: tf.Tensor,
        units: int,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
        sigma: float = 0.4,
        return_noise: bool = False,
    ) -> Any:
        """A NoisyNet layer with factorised noise (Fortunato et al. 2018), for exploration.

        It is `dense`, plus a second layer whose `noisy_w` and `noisy_b` are multiplied by noise. That is drawn from a
        truncated normal distribution on every evaluation, and the whole batch shares it.

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            kernel_initializer: For both `kernel` and `noisy_w`. Glorot uniform by default.
            name: The variable scope of `noisy_w` and `noisy_b`, by default `noisy_<n>`. The mean has `dense`'s own.
            sigma: The standard deviation of the draws. `noisy_b` starts at `sigma / sqrt(units)`.
            return_noise: Whether to return the two terms apart.

        Returns:
            A tensor of shape `[..., units]`, or with `return_noise` a pair `(noise, mean)` of them.

        Raises:
            InputError: The size of the last axis of `x` is unknown.
        """
        return self.__noisy(x, units, kernel_initializer, name, sigma, return_noise, factorised=True)

    def noisy2(
        self,
        x: tf.Tensor,
        units: int,
        kernel_initializer: Initializer | None = GLOROT,
        name: str | None = None,
        sigma: float = 0.4,
        return_noise: bool = False,
    ) -> Any:
        """`noisy` with independent noise for each weight (Fortunato et al. 2018).

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            kernel_initializer: As for `noisy`.
            name: As for `noisy`.
            sigma: As for `noisy`.
            return_noise: Whether to return the two terms apart.

        Returns:
            A tensor of shape `[..., units]`, or with `return_noise` a pair `(noise, mean)` of them.

        Raises:
            InputError: The size of the last axis of `x` is unknown.
        """
        return self.__noisy(x, units, kernel_initializer, name, sigma, return_noise, factorised=False)

    def noisy_norm_activation(
        self,
        x: tf.Tensor,
        units: int,
        kernel_initializer: Initializer | None = HE,
        norm: Norm | None = unique_layer_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
        sigma: float = 0.4,
    ) -> tf.Tensor:
        """`noisy`, with its noise added after the normalisation and the activation of its mean.

        Args:
            x: Inputs of shape `[..., features]`.
            units: The number of output features.
            kernel_initializer: He initialisation by default.
            norm: A normalisation function, or None. Layer normalisation by default.
            activation: The activation function, or None.
            name: The variable scope. By default it adds none.
            sigma: As for `noisy`.

        Returns:
            The tensor `activation(norm(mean)) + noise`, of shape `[..., units]`.

        Raises:
            InputError: The size of the last axis of `x` is unknown.
        """

        def layer() -> tf.Tensor:
            noise, mean = self.noisy(x, units, kernel_initializer, name, sigma, return_noise=True)
            return noise + norm_activation(mean, norm, activation, self.training)

        with self._owning():
            return wrap_layer(name, layer)

    def __noisy(
        self,
        x: tf.Tensor,
        units: int,
        initializer: Initializer | None,
        name: str | None,
        sigma: float,
        return_noise: bool,
        factorised: bool,
    ) -> Any:
        with self._owning():
            mean = self.dense(x, units, kernel_initializer=initializer)
            with tf.variable_scope(self.get_name(name, "noisy")):
                noise = _noise(x, units, initializer, self.l2_regularizer, sigma, factorised)
            return (noise, mean) if return_noise else mean + noise


def _noise(
    x: tf.Tensor,
    units: int,
    initializer: Initializer | None,
    regularizer: Regularizer | None,
    sigma: float,
    factorised: bool,
) -> tf.Tensor:
    """x(`noisy_w` ∘ εw) + `noisy_b` ∘ εb, with new noise on every evaluation."""
    x = tf.convert_to_tensor(x)
    width = input_width(x)

    def draw(*shape: int) -> tf.Tensor:
        values = RandomStream().truncated_normal(shape, stddev=sigma, dtype=x.dtype)
        return tf.sign(values) * tf.sqrt(tf.abs(values)) if factorised else values

    bias_noise = draw(units)
    weight_noise = draw(width, 1) * bias_noise if factorised else draw(width, units)
    weight = tf.get_variable("noisy_w", [width, units], x.dtype, initializer, regularizer)
    bias = tf.get_variable("noisy_b", [units], x.dtype, tf.constant_initializer(sigma / math.sqrt(units)))
    return project(x, weight * weight_noise) + bias * bias_noise

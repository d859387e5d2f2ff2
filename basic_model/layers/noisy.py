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
        """A `dense` mean plus learned, factorised noise. With `return_noise`: (noise, mean)."""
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
        """`noisy` with independent noise for each weight."""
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
        """The noise of `noisy`, added to its mean after the norm and the activation."""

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

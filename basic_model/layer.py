"""`Layer`: the layers as methods, with their scopes and weight decay."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import tensorflow.compat.v1 as tf

from basic_model.layers import dense as dense_layers
from basic_model.layers import noisy as noisy_layers
from utility.settings import parse_setting, setting
from utility.tf_utils import kaiming_initializer, norm_activation, wrap_layer
from utility.tf_utils.initializers import Initializer
from utility.tf_utils.norms import Activation, Norm, unique_layer_norm
from utility.tf_utils.ownership import PENALTIES, Owner

__all__ = ["Layer"]

Value = TypeVar("Value")

_GLOROT = tf.glorot_uniform_initializer()
_HE = kaiming_initializer()


class derived(Generic[Value]):
    """A read-only property that gives way to an attribute of the same name, which old subclasses may set."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        return self if instance is None else self._compute(instance)  # type: ignore[return-value]


@dataclass
class LayerSettings:
    weight_decay: float | None = setting(None, "The weight of the kernels' sum of squares in `l2_loss`.", at_least=0)


class Layer:
    """Builds layers in the current variable scope. `args` may set `weight_decay`."""

    def __init__(self, name: str, args: Mapping[str, Any]) -> None:
        self.name = name
        self.args = args
        decay = (args or {}).get("weight_decay")
        self.__weight_decay = parse_setting(LayerSettings, "weight_decay", decay, "weight_decay")
        self.__name_counts: Counter[str] = Counter()
        self._ownership = Owner()

    @derived
    def training(self) -> bool | tf.Tensor:
        """`self._training` where a subclass sets it, else False. Norms that take `training` are given it."""
        return getattr(self, "_training", False)

    @derived
    def l2_regularizer(self) -> dense_layers.Regularizer | None:
        """Gives `weight_decay` × a tensor's sum of squares. None without the setting."""
        return partial(_l2_penalty, self.__weight_decay) if self.__weight_decay else None

    @derived
    def l2_loss(self) -> tf.Tensor:
        """The penalties of the kernels built so far, for you to add to a loss."""
        penalties = self._ownership.owned(PENALTIES)
        with self._owning():
            return tf.add_n(penalties, "l2_loss") if penalties else tf.constant(0.0, name="l2_loss")

    def get_name(self, name: str | None, default_name: str) -> str:
        """`name`, or else the next of `<default_name>_0`, `<default_name>_1`, …"""
        if name is not None:
            return name
        self.__name_counts[default_name] += 1
        return f"{default_name}_{self.__name_counts[default_name] - 1}"

    def reset_counter(self, name: str) -> None:
        """Start the default names of this kind of layer at 0 again, as before building it with reuse."""
        del self.__name_counts[name]

    def dense(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = _GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """x `kernel` + `bias`: [..., n] to [..., units]."""
        with self._owning(), tf.variable_scope(name, "dense"):
            return dense_layers.dense(x, units, use_bias, kernel_initializer, self.l2_regularizer)

    def sndense(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = _GLOROT,
        name: str | None = None,
    ) -> tf.Tensor:
        """`dense` with a spectrally normalised `weight`."""
        with self._owning(), tf.variable_scope(self.get_name(name, "sndense")):
            return dense_layers.dense(x, units, use_bias, kernel_initializer, self.l2_regularizer, spectral=True)

    def dense_norm_activation(
        self,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = _HE,
        norm: Norm | None = unique_layer_norm,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """`dense`, then the norm, then the activation."""
        layer = partial(self.dense, units=units, use_bias=use_bias, kernel_initializer=kernel_initializer)
        return self.layer_norm_activation(x, layer, norm, activation, name)

    def layer_norm_activation(
        self,
        x: tf.Tensor,
        layer: Callable[[tf.Tensor], tf.Tensor],
        norm: Norm | None = None,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """Any function `layer`, then the norm, then the activation."""
        with self._owning():
            return wrap_layer(name, lambda: norm_activation(layer(x), norm, activation, self.training))

    def noisy(
        self,
        x: tf.Tensor,
        units: int,
        kernel_initializer: Initializer | None = _GLOROT,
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
        kernel_initializer: Initializer | None = _GLOROT,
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
        kernel_initializer: Initializer | None = _HE,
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

    def embedding(
        self, x: tf.Tensor, n_classes: int, embedding_size: int, sn: bool, name: str = "embedding"
    ) -> tf.Tensor:
        """The rows `x` of `embedding_map`: [...] to [..., embedding_size]. `sn` normalises it spectrally."""
        with self._owning(), tf.variable_scope(name):
            return dense_layers.embedding(x, n_classes, embedding_size, sn)

    @contextmanager
    def _owning(self) -> Iterator[None]:
        """Whatever is built in this block is ours."""
        with self._ownership.recording():
            yield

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
                noise = noisy_layers.noise(x, units, initializer, self.l2_regularizer, sigma, factorised)
            return (noise, mean) if return_noise else mean + noise


def _l2_penalty(weight_decay: float, weights: tf.Tensor) -> tf.Tensor:
    return weight_decay * tf.reduce_sum(tf.square(weights))

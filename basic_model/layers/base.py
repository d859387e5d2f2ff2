"""What every family of layers builds on: ownership, default names and weight decay."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import parse_setting, setting
from basic_model.graph.initializers import kaiming_initializer
from basic_model.graph.norms import Activation, Norm, norm_activation
from basic_model.graph.ownership import PENALTIES, Owner
from basic_model.graph.scopes import name_counter, wrap_layer

Value = TypeVar("Value")
Regularizer = Callable[[tf.Tensor], tf.Tensor]

GLOROT = tf.glorot_uniform_initializer()
HE = kaiming_initializer()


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


class LayerBase:
    def __init__(self, name: str, args: Mapping[str, Any]) -> None:
        self.name = name
        self.args = args
        decay = (args or {}).get("weight_decay")
        self.__weight_decay = parse_setting(LayerSettings, "weight_decay", decay, "weight_decay")
        self.__name_counts = name_counter()
        self._ownership = Owner()

    @derived
    def training(self) -> bool | tf.Tensor:
        """`self._training` where a subclass sets it, else False. Norms that take `training` are given it."""
        return getattr(self, "_training", False)

    @derived
    def l2_regularizer(self) -> Regularizer | None:
        """The kernels' L2 regularizer: `weight_decay` × a tensor's sum of squares. None if that is unset."""
        return partial(_l2_penalty, self.__weight_decay) if self.__weight_decay else None

    @derived
    def l2_loss(self) -> tf.Tensor:
        """The L2 penalty of the kernels built so far, a scalar for you to add to a loss."""
        penalties = self._ownership.owned(PENALTIES)
        with self._owning():
            return tf.add_n(penalties, "l2_loss") if penalties else tf.constant(0.0, name="l2_loss")

    def get_name(self, name: str | None, default_name: str) -> str:
        """Choose a layer's scope, counting the unnamed layers of each kind that this object has built.

        Args:
            name: The name that the caller gave, if any.
            default_name: The kind of layer, such as `sndense`.

        Returns:
            `name`, or else the next of `<default_name>_0`, `<default_name>_1`, …
        """
        if name is not None:
            return name
        self.__name_counts[default_name] += 1
        return f"{default_name}_{self.__name_counts[default_name] - 1}"

    def reset_counter(self, name: str) -> None:
        """Start the default names of one kind of layer at 0 again, as before building it with reuse.

        Args:
            name: The kind of layer, which is the `default_name` of `get_name`.
        """
        del self.__name_counts[name]

    def layer_norm_activation(
        self,
        x: tf.Tensor,
        layer: Callable[[tf.Tensor], tf.Tensor],
        norm: Norm | None = None,
        activation: Activation | None = tf.nn.relu,
        name: str | None = None,
    ) -> tf.Tensor:
        """Any layer, then a normalisation, then an activation.

        Args:
            x: The input of `layer`.
            layer: A function from a tensor to a tensor.
            norm: A normalisation function, or None. If it takes `training`, it is given `self.training`.
            activation: The activation function, or None.
            name: The variable scope. By default it adds none.

        Returns:
            The tensor `activation(norm(layer(x)))`.
        """
        with self._owning():
            return wrap_layer(name, lambda: norm_activation(layer(x), norm, activation, self.training))

    @contextmanager
    def _owning(self) -> Iterator[None]:
        """This object owns the variables, summaries and penalties that are made in the block."""
        with self._ownership.recording():
            yield


def building_in(layer: LayerBase) -> AbstractContextManager[None]:
    """A block that builds in the layer's graph, and whose variables the layer owns."""
    return layer._owning()  # noqa: SLF001


def _l2_penalty(weight_decay: float, weights: tf.Tensor) -> tf.Tensor:
    return weight_decay * tf.reduce_sum(tf.square(weights))

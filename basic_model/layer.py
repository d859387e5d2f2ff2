"""`Layer`: every family of layers, as methods."""

from basic_model.layers.attention import AttentionLayers
from basic_model.layers.noisy import NoisyLayers
from basic_model.layers.recurrent import RecurrentLayers
from basic_model.layers.residual import ResidualLayers

__all__ = ["Layer"]


class Layer(AttentionLayers, ResidualLayers, NoisyLayers, RecurrentLayers):
    """Neural network layers as methods, which every Module, Model and Agent inherits.

    Each call makes its variables in the current variable scope. Images are NHWC, and the batch size may be unknown.
    A `norm` is a function of one tensor, such as `utility.tf_utils.get_norm` gives.

    Args:
        name: The object's name. A plain Layer opens no scope for it.
        args: The settings, free-form. `weight_decay` is the coefficient of `l2_loss`.

    Attributes:
        name: As given.
        args: As given.

    Raises:
        InputError: `weight_decay` is negative, or isn't a number.
    """

"""`Layer`: every family of layers, as methods."""

from basic_model.layers.attention import AttentionLayers
from basic_model.layers.noisy import NoisyLayers
from basic_model.layers.recurrent import RecurrentLayers
from basic_model.layers.residual import ResidualLayers

__all__ = ["Layer"]


class Layer(AttentionLayers, ResidualLayers, NoisyLayers, RecurrentLayers):
    """Builds layers in the current variable scope. `args` may set `weight_decay`. Images are NHWC."""

"""TensorFlow helpers, in one flat namespace."""

from utility.tf_utils.functions import function
from utility.tf_utils.initializers import constant_initializer, kaiming_initializer, xavier_initializer
from utility.tf_utils.norms import get_norm, instance_norm, layer_norm, norm_activation, spectral_norm
from utility.tf_utils.scopes import wrap_layer

__all__ = [
    "constant_initializer",
    "function",
    "get_norm",
    "instance_norm",
    "kaiming_initializer",
    "layer_norm",
    "norm_activation",
    "spectral_norm",
    "wrap_layer",
    "xavier_initializer",
]

"""TensorFlow helpers, in one flat namespace."""

from basic_model.execution.functions import function
from basic_model.graph.devices import get_available_gpus
from basic_model.graph.getters import float32_variable_storage_getter, weight_norm_getter
from basic_model.graph.images import padding, upsample
from basic_model.graph.initializers import kaiming_initializer
from basic_model.graph.norms import get_norm, instance_norm, layer_norm, norm_activation, spectral_norm
from basic_model.graph.private_api import assign_moving_average
from basic_model.graph.scopes import wrap_layer
from basic_model.graph.tensors import flattenallbut0, huber_loss, intprod, numel, shape_list, var_shape
from basic_model.optim.flat import GetFlat, SetFromFlat, flatgrad
from basic_model.support.text import display_var_info
from utility.tf_utils.getters import get_variable
from utility.tf_utils.images import conv2d
from utility.tf_utils.initializers import constant_initializer, normc_initializer, xavier_initializer
from utility.tf_utils.scopes import get_globals_vars, get_trainable_vars, outer_scope_getter
from utility.tf_utils.sessions import (
    get_sess_config,
    in_session,
    initialize,
    load_state,
    make_session,
    save_state,
    single_threaded_session,
)
from utility.tf_utils.tensor_methods import enable_tensor_methods
from utility.tf_utils.tensors import leaky_relu, n_step_target, square_sum, stats_summary, switch

__all__ = [
    "GetFlat",
    "SetFromFlat",
    "assign_moving_average",
    "constant_initializer",
    "conv2d",
    "display_var_info",
    "enable_tensor_methods",
    "flatgrad",
    "flattenallbut0",
    "float32_variable_storage_getter",
    "function",
    "get_available_gpus",
    "get_globals_vars",
    "get_norm",
    "get_sess_config",
    "get_trainable_vars",
    "get_variable",
    "huber_loss",
    "in_session",
    "initialize",
    "instance_norm",
    "intprod",
    "kaiming_initializer",
    "layer_norm",
    "leaky_relu",
    "load_state",
    "make_session",
    "n_step_target",
    "norm_activation",
    "normc_initializer",
    "numel",
    "outer_scope_getter",
    "padding",
    "save_state",
    "shape_list",
    "single_threaded_session",
    "spectral_norm",
    "square_sum",
    "stats_summary",
    "switch",
    "upsample",
    "var_shape",
    "weight_norm_getter",
    "wrap_layer",
    "xavier_initializer",
]

"""Small helpers: coloured text, seeds, flags and array scaling."""

from basic_model.graph.devices import get_available_gpus
from basic_model.graph.global_seed import set_global_seed
from basic_model.support.moments import normalize
from basic_model.support.text import colorize, pwc, str2bool

__all__ = ["colorize", "get_available_gpus", "normalize", "pwc", "set_global_seed", "str2bool"]

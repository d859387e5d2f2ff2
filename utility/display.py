"""Coloured text and tables for a terminal."""

from basic_model.support.text import colorize, display_var_info, pwc
from utility.debug_tools import assert_colorize

__all__ = ["assert_colorize", "colorize", "display_var_info", "pwc"]

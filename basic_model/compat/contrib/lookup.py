"""The functions of `contrib.lookup`, whose first argument has since been renamed from `mapping`."""

from collections.abc import Callable
from typing import Any

from basic_model.compat.lookalike import load

__all__ = ["index_table_from_tensor", "index_to_string_table_from_tensor", "string_to_index_table_from_tensor"]

_TODAY = load("tensorflow.python.ops.lookup_ops")


def _taking_mapping(make_table: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mapping, *args, **kwargs: make_table(mapping, *args, **kwargs)


index_table_from_tensor = string_to_index_table_from_tensor = _taking_mapping(_TODAY.index_table_from_tensor)
index_to_string_table_from_tensor = _taking_mapping(_TODAY.index_to_string_table_from_tensor)

"""Arithmetic on nested tensors and dataclasses."""

from basic_model.graph.trees import (
    check_first_dim_is_batch_size,
    check_structure_shapes_and_dtype,
    inner_product,
    scalar_div,
    scalar_mul,
)

__all__ = [
    "check_first_dim_is_batch_size",
    "check_structure_shapes_and_dtype",
    "inner_product",
    "scalar_div",
    "scalar_mul",
]

"""Inputs on which a converted function is checked, where the caller has given none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.exports.graph import Arrays, ExportedGraph
from basic_model.storage.checkpoint_folder import last_cause
from basic_model.support.errors import InputError

# The sizes that are tried in turn. All unknown axes get the same one, as nothing tells which of them must agree.
# A graph that cuts its rows into sequences takes only multiples of their length, and 120 has many divisors.
_SIZES = (32, 120, 1)
_LARGEST_EXAMPLE = 2**24


def find_examples(graph: ExportedGraph, given: Mapping[str, Any]) -> Arrays:
    """Find a value for each input that the graph accepts, if possible so that its outputs are finite."""
    own = {name: np.asarray(value, graph.inputs[name].dtype.as_numpy_dtype) for name, value in given.items()}
    missing = {name: tensor for name, tensor in graph.inputs.items() if name not in own}
    sizes = [*_unknown_sizes(graph, own), *_SIZES]
    taken, fault = None, ""
    for size in sizes:
        # A logarithm or a root needs positive numbers.
        for is_positive in False, True:
            rng = np.random.default_rng(0)
            made_up = {name: _example(tensor, size, is_positive, rng) for name, tensor in missing.items()}
            examples = {name: (own | made_up)[name] for name in graph.inputs}
            try:
                outputs = graph.run(examples)
            except (tf.errors.OpError, ValueError) as error:
                fault = fault or last_cause(error)
                continue
            if all(np.isfinite(item).all() for item in outputs.values() if item.dtype.kind == "f"):
                return examples
            taken = taken or examples
        if taken is not None:
            return taken
    raise InputError(
        f"The function refuses the inputs on which the export would be checked: {fault}. Give some that it takes, as "
        "examples={name: array}."
    )


def _unknown_sizes(graph: ExportedGraph, given: Arrays) -> list[int]:
    """The sizes that the given examples have on the axes whose sizes their inputs leave unknown."""
    pairs = [zip(graph.inputs[name].shape, value.shape, strict=False) for name, value in given.items()]
    return list(dict.fromkeys(size for axes in pairs for known, size in axes if known is None))


def _example(tensor: tf.Tensor, size: int, is_positive: bool, rng: np.random.Generator) -> np.ndarray:
    shape = [size if known is None else known for known in tensor.shape.as_list()]
    if np.prod(shape) > _LARGEST_EXAMPLE:
        shape = [8 if known is None else known for known in tensor.shape.as_list()]
    values: np.ndarray
    if tensor.dtype == tf.uint8 and not is_positive:
        values = rng.integers(256, size=shape)
    elif tensor.dtype.is_integer and not shape:
        values = np.array(1)
    elif tensor.dtype.is_integer or tensor.dtype.is_bool:
        # These are valid as the indices of nearly any table.
        values = rng.integers(2, size=shape)
    elif is_positive:
        values = rng.uniform(0.1, 0.9, shape)
    else:
        values = rng.normal(size=shape)
    return np.asarray(values, tensor.dtype.as_numpy_dtype)

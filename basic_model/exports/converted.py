"""A graph as one file for another runtime. It is written only once that runtime has given the graph's own outputs."""

import itertools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.exports import draws, litert, onnx
from basic_model.exports.float_types import in_float32
from basic_model.exports.graph import Arrays, ExportedGraph
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import replacing

# Each of these modules has NAME, RUNTIME, EXTRA, `convert` and `load`.
_FORMATS = {".onnx": onnx, ".tflite": litert}

# How many rows of the check may differ, as rounding may tip a near tie between two choices.
_MOST_UNEQUAL_ROWS = 1
# Among fewer rows, none may differ.
_FEWEST_ROWS = 16
# How far floats may differ, as a share of an output's largest value.
_TOLERANCE = 2e-3
# The number of calls within which random draws must show.
_REPEATS = 32
_ADVICE = "A SavedModel takes any graph: give a folder as the path."


def write(graph: ExportedGraph, path: Path) -> None:
    """Convert the graph to the format of the path's suffix, and check it on its examples."""
    target = _FORMATS[path.suffix.lower()]
    import_extra(target.RUNTIME, target.EXTRA)
    trained = graph.frozen()
    # Neither runtime multiplies in bfloat16.
    frozen = in_float32(trained, tf.bfloat16)
    expected = graph.run(graph.examples)
    varies = _varies(graph.run, graph.examples, _REPEATS)
    is_random = varies or _depends_on_draws(graph, frozen)

    # Two generators never agree, so the arithmetic is checked with each draw held at one value.
    held = graph.pruned(draws.held_at(frozen, quantile=0.7))
    if is_random:
        _refuse_other_draws(target, graph, held)
    if is_random or frozen != trained:
        expected = graph.run_frozen(held)
    model, outputs = _converted(target, graph, held)
    for unequal in _unequal_rows(outputs, expected):
        allowed = _MOST_UNEQUAL_ROWS if unequal.size >= _FEWEST_ROWS else 0
        if unequal.sum() > allowed:
            rows = "observations" if graph.has_batches else "rows"
            raise InputError(
                f"In {target.NAME} the {graph.subject} acts differently on {unequal.sum()} of {unequal.size} {rows}, "
                f"so nothing was written. {_ADVICE}"
            )

    if is_random:
        model, _ = _converted(target, graph, graph.pruned(draws.drawn_by_the_runtime(frozen)))
    if varies and not _varies(target.load(model), graph.examples, 8 * _REPEATS):
        raise InputError(
            f"This {graph.subject} acts differently from call to call, by random draws or by changing its variables, "
            f"and in {target.NAME} it wouldn't. {_ADVICE}"
        )
    with replacing(path) as draft:
        draft.write_bytes(model)


def _converted(target: ModuleType, graph: ExportedGraph, frozen: tf.GraphDef) -> tuple[bytes, Arrays]:
    """The file's content, and its outputs for the examples."""
    try:
        model = target.convert(graph, frozen)
        return model, target.load(model)(graph.examples)
    except InputError:
        raise
    except Exception as error:
        # The converters and the runtimes raise classes of their own, which have no common base.
        raise InputError(
            f"This {graph.subject} can't be converted to {target.NAME}. {_ADVICE}\n{error!s:.600}"
        ) from error


def _varies(run: Callable[[Arrays], Arrays], inputs: Arrays, calls: int) -> bool:
    """Whether the same inputs give other outputs within so many calls."""
    first = run(inputs)
    return any(_differ(run(inputs), first) for _ in range(calls))


def _depends_on_draws(graph: ExportedGraph, frozen: tf.GraphDef) -> bool:
    """Whether extreme draws change the outputs. Those of dropout or of a noisy layer don't, for greedy actions."""
    if not draws.draws_in(frozen):
        return False
    # A categorical draw changes only if its classes get different numbers.
    extremes = itertools.product((1e-6, 1 - 1e-6), repeat=2)
    first, *others = (graph.run_frozen(draws.held_at(frozen, *quantiles)) for quantiles in extremes)
    return any(_differ(other, first) for other in others)


def _refuse_other_draws(target: ModuleType, graph: ExportedGraph, held: tf.GraphDef) -> None:
    """Refuse a graph that still draws random numbers once the draws of all known kinds are held fixed."""
    if remaining := draws.draws_in(held):
        raise InputError(
            f"This {graph.subject} makes random draws of a kind that {target.NAME} can't get, at {remaining[0].name}. "
            f"Only uniform, normal and categorical draws are converted. {_ADVICE}"
        )


def _differ(found: Arrays, expected: Arrays) -> bool:
    return any(unequal.any() for unequal in _unequal_rows(found, expected))


def _unequal_rows(found: Arrays, expected: Arrays) -> list[np.ndarray]:
    """For each row, whether an output differs there by more than rounding. Outputs of one length share their rows."""
    by_length: dict[int, np.ndarray] = {}
    for name, values in expected.items():
        if np.shape(found[name]) != np.shape(values):
            return [np.ones(len(np.atleast_1d(values)) or 1, bool)]
        values, others = np.atleast_1d(values, found[name])
        if values.dtype.kind == "f":
            largest = np.abs(values[np.isfinite(values)]).max(initial=1e-2)
            is_close = np.isclose(others, values, rtol=0, atol=_TOLERANCE * largest, equal_nan=True)
        else:
            is_close = others == values
        is_unequal = ~is_close.all(tuple(range(1, values.ndim)))
        by_length[len(values)] = is_unequal | by_length.get(len(values), False)
    return list(by_length.values())

"""A policy as one file for another runtime. It is written only once that runtime has given the policy's actions."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl.actor import Actor
from basic_model.rl.learner import Learner
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.masked import MASK
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import replacing
from basic_model.tools.exports import draws, litert, onnx
from basic_model.tools.exports.acting import Acting, Arrays, acting_graph

_CHECKED_ROWS = 64
# Rounding may tip a near tie between two choices.
_MOST_UNEQUAL_ROWS = 1
# Of an output's largest value.
_TOLERANCE = 2e-3
# The calls in which a policy must show that it draws.
_REPEATS = 32
_ADVICE = "A SavedModel takes any policy: give a folder as the path."


@dataclass(frozen=True)
class _Format:
    name: str
    # It has `convert` and `load`.
    module: ModuleType
    runtime: str
    extra: str


_FORMATS = {
    ".onnx": _Format("ONNX", onnx, "onnxruntime", "onnx"),
    ".tflite": _Format("LiteRT", litert, "ai_edge_litert", "litert"),
}


def write(learner: Learner, path: Path) -> None:
    format_ = _FORMATS[path.suffix.lower()]
    import_extra(format_.runtime, format_.extra)
    with acting_graph(learner) as acting:
        inputs, expected = _examples(learner.actor, acting)
        frozen = acting.frozen()
        if _draws_matter(acting, frozen, inputs):
            model = _with_draws(format_, acting, frozen, inputs)
        else:
            model = _checked(format_, acting, draws.held_at(frozen, 0.5), inputs, expected)
    with replacing(path) as draft:
        draft.write_bytes(model)


def _draws_matter(acting: Acting, frozen: tf.GraphDef, inputs: Arrays) -> bool:
    """Those of dropout, or of a noisy layer, have no effect on greedy actions."""
    if _varies(acting.run, inputs, _REPEATS):
        return True
    if not any(map(draws.is_draw, frozen.node)):
        return False
    low, high = (acting.run_frozen(draws.held_at(frozen, quantile), inputs) for quantile in (1e-3, 1 - 1e-3))
    return _unequal_rows(low, high) > 0


def _with_draws(format_: _Format, acting: Acting, frozen: tf.GraphDef, inputs: Arrays) -> bytes:
    """Two generators never agree, so the arithmetic is checked on a twin whose draws are held."""
    held = acting.pruned(draws.held_at(frozen, 0.7))
    nodes = [*held.node, *(node for function in held.library.function for node in function.node_def)]
    if other := next(filter(draws.is_draw, nodes), None):
        raise InputError(
            f"This policy makes random draws of a kind that {format_.name} can't get, at {other.name}. Only uniform, "
            f"normal and categorical draws of floats, outside any loop or cond, are converted. {_ADVICE}"
        )
    _checked(format_, acting, held, inputs, acting.run_frozen(held, inputs))
    with _naming_faults(format_):
        model = format_.module.convert(acting, acting.pruned(draws.drawn_by_the_runtime(frozen)))
        file_varies = _varies(format_.module.load(model), inputs, 8 * _REPEATS)
    if not file_varies and _varies(acting.run, inputs, _REPEATS):
        raise InputError(
            f"This policy acts differently from call to call, by random draws or by changing its variables, and in "
            f"{format_.name} it wouldn't. {_ADVICE}"
        )
    return model


def _checked(format_: _Format, acting: Acting, frozen: tf.GraphDef, inputs: Arrays, expected: Arrays) -> bytes:
    with _naming_faults(format_):
        model = format_.module.convert(acting, acting.pruned(frozen))
        found = format_.module.load(model)(inputs)
    if (unequal := _unequal_rows(found, expected)) > _MOST_UNEQUAL_ROWS:
        raise InputError(
            f"In {format_.name} the policy acts differently on {unequal} of {_CHECKED_ROWS} observations, so nothing "
            f"was written. {_ADVICE}"
        )
    return model


@contextmanager
def _naming_faults(format_: _Format) -> Iterator[None]:
    """The converters and runtimes raise classes of their own, with no common base."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"This policy can't be converted to {format_.name}. {_ADVICE}\n{error!s:.600}") from error


def _varies(run: Callable[[Arrays], Arrays], inputs: Arrays, calls: int) -> bool:
    first = run(inputs)
    return any(_unequal_rows(run(inputs), first) for _ in range(calls))


def _examples(actor: Actor, acting: Acting) -> tuple[Arrays, Arrays]:
    """Random inputs by their names, and the policy's own outputs for them."""
    rng, raw = np.random.default_rng(0), _observations(actor)
    if isinstance(actor.observations, MaskedObservations):
        legal = [rng.random((len(raw), count)) for count in actor.actions.counts]
        raw[MASK] = np.concatenate([item >= np.median(item, 1, keepdims=True) for item in legal], 1)
        for key in [key for name, key in acting.leaf_of.items() if name == MASK]:  # the observation may hold it
            fields(raw)[key][...] = raw[MASK].reshape(fields(raw)[key].shape)
    inputs = {name: fields(raw)[key] for name, key in acting.leaf_of.items()}
    if (state := actor.initial_state(len(raw))) is not None:
        state = inputs["state"] = actor.decide(actor.perceive(raw[::-1]), state, greedy=True)[2]
    action, _, next_state = actor.decide(actor.perceive(raw), state, greedy=True)
    outputs = [*([] if next_state is None else [next_state]), *fields(actor.actions.to_env(action)).values()]
    typed = {name: inputs[name].astype(tensor.dtype.as_numpy_dtype) for name, tensor in acting.inputs.items()}
    return typed, dict(zip(acting.outputs, outputs, strict=True))


def _observations(actor: Actor) -> np.ndarray:
    """Like those of training where the normaliser tells how those were, and else from all over the space."""
    rng, moments = np.random.default_rng(1), actor.normalizer.moments() if actor.normalizer else {}
    raw = np.zeros((_CHECKED_ROWS, *actor.observations.shape), actor.observations.dtype)
    for key, leaf in actor.observations.leaves.items():
        space, values = copy.deepcopy(leaf.space), fields(raw)[key]
        space.seed(0)
        if isinstance(space, gym.spaces.Box) and leaf.has_statistics:
            mean, std = moments.get(key, (0, 1))
            drawn = rng.normal(mean, std, values.shape)
            values[...] = np.clip(drawn, space.low, space.high).astype(space.dtype)
        else:
            values[...] = [space.sample() for _ in values]
    return raw


def _unequal_rows(found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> int:
    is_equal = np.ones(_CHECKED_ROWS, bool)
    for name, values in expected.items():
        if found[name].shape != values.shape:
            return _CHECKED_ROWS
        tolerance = _TOLERANCE * max(np.abs(values).max(), 1e-2) if values.dtype.kind == "f" else 0
        is_equal &= np.isclose(found[name], values, 0, tolerance).reshape(_CHECKED_ROWS, -1).all(1)
    return int(np.count_nonzero(~is_equal))

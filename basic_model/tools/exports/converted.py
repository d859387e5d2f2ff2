"""A policy as one file for another runtime. It is written only once that runtime has given the policy's actions."""

import copy
from collections.abc import Mapping
from pathlib import Path

import gymnasium as gym
import numpy as np

from basic_model.rl.actor import Actor
from basic_model.rl.learner import Learner
from basic_model.spaces import MaskedObservations, fields
from basic_model.spaces.masked import MASK
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import replacing
from basic_model.tools.exports import litert, onnx
from basic_model.tools.exports.acting import Acting, acting_graph

_FORMATS = {".onnx": ("ONNX", onnx, "onnxruntime", "onnx"), ".tflite": ("LiteRT", litert, "ai_edge_litert", "litert")}
_CHECKED_ROWS = 64
_MOST_UNEQUAL_ROWS = 1  # rounding may tip a near tie between two choices
_TOLERANCE = 2e-3  # of an output's largest value


def write(learner: Learner, path: Path) -> None:
    name, format_, runtime, extra = _FORMATS[path.suffix.lower()]
    import_extra(runtime, extra)
    advice = "A SavedModel takes any policy: give a folder as the path."
    with acting_graph(learner) as acting:
        inputs, expected = _examples(learner.actor, acting)
        try:
            model = format_.convert(acting)
            found = format_.run(model, inputs)
        except InputError:
            raise
        except Exception as error:  # the converters and runtimes raise classes of their own, with no common base
            raise InputError(f"This policy can't be converted to {name}. {advice}\n{error!s:.600}") from error
    if (unequal := _unequal_rows(found, expected)) > _MOST_UNEQUAL_ROWS:
        raise InputError(
            f"In {name} the policy acts differently on {unequal} of {_CHECKED_ROWS} observations, so nothing was "
            f"written. {advice}"
        )
    with replacing(path) as draft:
        draft.write_bytes(model)


def _examples(actor: Actor, acting: Acting) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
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
    typed = {name: values.astype(acting.inputs[name].dtype.as_numpy_dtype) for name, values in inputs.items()}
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

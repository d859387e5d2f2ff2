"""What an agent's `save_weights` holds besides variables: all else that decides its actions."""

import warnings
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import scales
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.storage.weights import NORMALIZER, Extras
from basic_model.support.errors import InputError

_COMPATIBLE = "compatibility"


def gathered(
    session: tf.Session, normalizer: ObservationNormalizer | None, bounds: scales.Scales, is_compatible: tf.Variable
) -> Extras:
    extras = {_COMPATIBLE: np.asarray(session.run(is_compatible))}
    extras |= {f"{scales.KEY}/{name}": np.asarray(text) for name, text in bounds.get_state().items()}
    statistics = normalizer.get_state()["statistics"] if normalizer else {}
    for leaf, state in statistics.items():
        folder = f"{NORMALIZER}/{leaf}" if leaf else NORMALIZER
        extras |= {f"{folder}/{name}": np.asarray(value) for name, value in state.items()}
    return extras


def is_compatible_in(extras: Extras) -> bool:
    """A file of release 0.1 has no extras."""
    return bool(extras.get(_COMPATIBLE, True))


def scales_in(extras: Extras) -> dict[str, str]:
    start = f"{scales.KEY}/"
    return {name.removeprefix(start): str(text) for name, text in extras.items() if name.startswith(start)}


def statistics_in(extras: Extras) -> dict[str, dict[str, Any]]:
    """The normaliser's state for each leaf, by its path."""
    found: dict[str, dict[str, Any]] = {}
    for full_name, value in extras.items():
        if full_name.startswith(f"{NORMALIZER}/"):
            leaf, _, name = full_name.removeprefix(f"{NORMALIZER}/").rpartition("/")
            found.setdefault(leaf, {})[name] = value[()]
    return found


def moments_in(extras: Extras) -> list[Any]:
    """The same in the order of the leaves."""
    return list(statistics_in(extras).values())


def refuse_missing_normalizer(extras: Extras) -> None:
    """For an agent that normalises its observations."""
    if not extras:
        warnings.warn(
            "This file is of release 0.1, which saved no normaliser with the weights, so the agent keeps its own. "
            "The checkpoint that the weights came from has the normaliser too.",
            stacklevel=4,
        )
    elif not statistics_in(extras):
        raise InputError(
            "These weights were trained with no normaliser, and this agent has one, so it would act otherwise. Build "
            "it without normalize_observations."
        )

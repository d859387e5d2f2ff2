"""What an agent's `save_weights` holds besides variables: all else that decides its actions."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl.actor import Actor
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.storage.weights import NORMALIZER, Extras

_COMPATIBLE = "compatibility"
_MOMENTS = ("mean", "var", "count")


def gathered(session: tf.Session, actor: Actor, is_compatible: tf.Variable) -> Extras:
    statistics = actor.normalizer.statistics if actor.normalizer else {}
    moments = {
        _name(key, name): np.asarray(getattr(item, name)) for key, item in statistics.items() for name in _MOMENTS
    }
    return {_COMPATIBLE: np.asarray(session.run(is_compatible)), **moments}


def is_compatible_in(extras: Extras) -> bool:
    """A file of release 0.1 has no extras."""
    return bool(extras.get(_COMPATIBLE, True))


def moments_in(extras: Extras) -> list[Mapping[str, Any]]:
    """The normaliser's state for each leaf, in their order."""
    leaves = dict.fromkeys(name.rpartition("/")[0] for name in extras if name.startswith(NORMALIZER))
    return [{moment: extras[f"{leaf}/{moment}"][()] for moment in _MOMENTS} for leaf in leaves]


def take_normalizer(extras: Extras, actor: Actor) -> None:
    normalizer = ObservationNormalizer(actor.observations)
    names = {key: {name: _name(key, name) for name in _MOMENTS} for key in normalizer.statistics}
    if names and all(name in extras for entry in names.values() for name in entry.values()):
        saved = {key: {name: extras[full][()] for name, full in entry.items()} for key, entry in names.items()}
        actor.normalizer = actor.normalizer or normalizer
        actor.normalizer.set_state({"statistics": saved})
    elif actor.normalizer or extras.keys() - {_COMPATIBLE}:
        warnings.warn(
            "The file has no normaliser for these observations, so the agent keeps its own and may act otherwise "
            "than the one that was saved. Restore that one's checkpoint, which has all of it.",
            stacklevel=4,
        )


def _name(leaf: str, moment: str) -> str:
    return "/".join(filter(None, [NORMALIZER, leaf, moment]))

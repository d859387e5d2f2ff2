"""`Scaling`: how a rollout was normalised, so that a replay buffer can keep the raw values and normalise afresh."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.spaces import fields

CLIP = 10.0

Moments = dict[str, tuple[np.ndarray, np.ndarray]]  # the mean and the standard deviation of each leaf that is scaled


def scaled_observations(raw: np.ndarray, moments: Moments, dtype: np.dtype, clip: float = CLIP) -> np.ndarray:
    result = raw.astype(dtype)
    given, scaled = fields(raw), fields(result)
    for key, (mean, std) in moments.items():
        scaled[key][...] = np.minimum(np.maximum(np.subtract(given[key], mean) / std, -clip), clip)
    return result


def scaled_rewards(raw: np.ndarray, std: float) -> np.ndarray:
    return np.where(np.isfinite(raw), np.clip(raw / std, -CLIP, CLIP), raw)


def scaled_in_graph(moments: Moments, key: str, leaf: tf.Tensor, clip: float = CLIP) -> tf.Tensor:
    """One leaf of `scaled_observations`, before its cast."""
    if key not in moments:
        return leaf
    mean, std = moments[key]
    return tf.clip_by_value((tf.cast(leaf, tf.float64) - mean) / std, -clip, clip)


def scaled_rewards_in_graph(raw: tf.Tensor, std: Any) -> tf.Tensor:
    return scaled_in_graph({"": (np.zeros(()), std)}, "", raw)


@dataclass(frozen=True)
class Scaling:
    """`originals` holds, by the name of a rollout's array, a copy of it as it was made and what it was made from."""

    moments: Moments
    reward_std: float | None
    originals: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def is_of_rewards_only(self) -> bool:
        return self.reward_std is not None and not self.moments

    def rewards(self, raw: np.ndarray) -> np.ndarray:
        return raw if self.reward_std is None else scaled_rewards(raw, self.reward_std)

    def undone(self, name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A rollout's array in the environment's units. What an agent has changed, as by a bonus, is scaled back."""
        of_reward = {} if self.reward_std is None else {"": (0.0, self.reward_std)}
        moments = of_reward if name == "reward" else self.moments
        made, raw = self.originals.get(name, (None, None))
        result = values.astype(dtype, copy=bool(moments))
        for key, (mean, std) in moments.items():
            given = fields(values)[key]
            back = given * std + mean
            if made is not None and made.shape == values.shape:
                back = np.where(given == fields(made)[key], fields(raw)[key], back)
            fields(result)[key][...] = back
        return result

"""Scaling observations and rewards by running statistics."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl.scaling import CLIP, Moments, scaled_observations, scaled_rewards
from basic_model.spaces import Observations, fields
from basic_model.support.errors import InputError
from basic_model.support.moments import LEAST_VARIANCE, RunningMeanStd, merged_moments
from basic_model.support.stateful import Stateful, stored

# A smaller spread than this share of the mean is rounding, within these limits.
_ROUNDING = 1e-6
_LEAST_SPREAD, _SURE_SPREAD = 1e-12, 1e-4
_FINE = "is_fine"  # in a leaf's state. Release 0.2 and earlier had `LEAST_VARIANCE` for every scale.


@stored(statistics="_saved")
class ObservationNormalizer(Stateful):
    """Standardises each leaf of an observation that `has_statistics`, whatever its offset and its scale.

    A leaf in `also_takes` will be given the values of another leaf, and so counts those as its own too.
    """

    def __init__(self, observations: Observations, also_takes: Mapping[str, str] | None = None) -> None:
        leaves = {key: leaf for key, leaf in observations.leaves.items() if leaf.has_statistics}
        # Without an initial count, as samples at 0 would swamp the variance of values that lie far from it.
        self.statistics = {key: RunningMeanStd(0, leaf.shape) for key, leaf in leaves.items()}
        self.scales_flags = False  # as release 0.1 did
        self.clip = CLIP
        self._flags = {key for key, leaf in leaves.items() if leaf.is_flags}
        self._is_fine = dict.fromkeys(leaves, True)
        self._also_takes = also_takes or {}
        self._dtype = observations.dtype
        self._seen: dict[str, RunningMeanStd] = {}

    def get_state(self) -> dict[str, Any]:
        states = {key: item.get_state() for key, item in self.statistics.items()}
        for key, state in states.items():
            state |= {_FINE: self._is_fine[key], "clip": self.clip}
        return {"statistics": states}

    def set_state(self, state: Mapping[str, Any]) -> Self:
        saved = {key: dict(item) for key, item in state["statistics"].items()}
        self.check_fit(saved)
        for key, item in saved.items():
            self._is_fine[key] = bool(item.pop(_FINE, False))
            self.clip = float(item.pop("clip", CLIP))
            self.statistics[key].set_state(item)
        return self

    def check_fit(self, statistics: Mapping[str, Mapping[str, Any]]) -> None:
        """Refuse statistics of other observations."""
        saved = {key: np.shape(item["mean"]) for key, item in statistics.items()}
        own = {key: item.mean.shape for key, item in self.statistics.items()}
        if saved != own:
            raise InputError(
                f"The saved normaliser is for observations of the shapes {saved}, and these have {own}. Build the "
                "agent on the observation space that it was trained with."
            )

    def moments(self) -> Moments:
        """Of the leaves that it scales."""
        scaled = {key: item for key, item in self.statistics.items() if self.scales_flags or key not in self._flags}
        return {key: (item.mean, _scale(item) if self._is_fine[key] else item.std) for key, item in scaled.items()}

    def update(self, observations: np.ndarray) -> None:
        parts = fields(observations)
        for key, statistics in [*self.statistics.items(), *self._seen.items()]:
            for source in self._sources(key):
                statistics.update(parts[source])

    def take_seen(self) -> dict[str, RunningMeanStd]:
        """The moments of the observations since the last call alone, for another normaliser to `merge`."""
        seen = self._seen
        self._seen = {key: RunningMeanStd(0, item.mean.shape) for key, item in self.statistics.items()}
        return seen

    def merge(self, seen: Mapping[str, RunningMeanStd]) -> None:
        for key, part in seen.items():
            self.statistics[key].update_from_moments(part.mean, part.var, part.count)

    def carried(self) -> Any:
        """Its state as a nest of arrays, for a compiled loop. `adopt` takes it back."""
        return [{key: _carried(item) for key, item in group.items()} for group in (self.statistics, self._seen)]

    def adopt(self, carried: Any) -> None:
        for group, values in zip((self.statistics, self._seen), carried, strict=True):
            for key, item in group.items():
                _adopt(item, values[key])

    def updated_in_graph(self, carried: Any, observations: Any) -> Any:
        parts = fields(observations)
        updated = [dict(group) for group in carried]
        for group in updated:
            for key in group:
                for source in self._sources(key):
                    group[key] = _updated(group[key], parts[source])
        return updated

    def moments_in_graph(self, carried: Any) -> Moments:
        scaled = {key: carried[0][key] for key in self.moments()}
        return {
            key: (item[0], _scale_in_graph(item) if self._is_fine[key] else _deviation(item))
            for key, item in scaled.items()
        }

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return scaled_observations(observations, self.moments(), self._dtype, self.clip)

    def _sources(self, key: str) -> list[str]:
        return [key, self._also_takes[key]] if key in self._also_takes else [key]


@stored(statistics="statistics", discounted="_discounted")
class RewardNormalizer(Stateful):
    """Divides rewards by the running standard deviation of the discounted return."""

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.statistics = RunningMeanStd()
        self._discounted = np.zeros(n_envs)
        self._gamma = gamma

    def __call__(self, reward: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Count these rewards, of shape [time, env], and scale them."""
        returns = np.where(np.isfinite(reward), reward, 0.0)  # one bad reward must not spoil the statistics for good
        for time in range(len(returns)):
            returns[time] += self._gamma * self._discounted
            self._discounted = returns[time] * ~ended[time]
        self.statistics.update(returns.ravel())
        return scaled_rewards(reward, float(self.statistics.std))

    def carried(self) -> Any:
        """As `ObservationNormalizer.carried`."""
        return _carried(self.statistics), self._discounted

    def adopt(self, carried: Any) -> None:
        _adopt(self.statistics, carried[0])
        self._discounted = carried[1]

    def updated_in_graph(self, carried: Any, reward: tf.Tensor, ended: tf.Tensor) -> tuple[Any, tf.Tensor]:
        """And the standard deviation to divide by."""

        def add(so_far: Any, now: Any) -> tuple[tf.Tensor, tf.Tensor]:
            returns = now[0] + self._gamma * so_far[1]
            return returns, tf.where_v2(now[1], np.float64(0), returns)

        returns, discounted = tf.scan(add, (reward, ended), (carried[1], carried[1]))
        statistics = _updated(carried[0], tf.reshape(returns, [-1]))
        return (statistics, discounted[-1]), _deviation(statistics)


def _scale(statistics: RunningMeanStd) -> np.ndarray:
    """The standard deviation, or 1 for an entry that has been constant."""
    spread = np.sqrt(statistics.var)
    rounding = np.minimum(np.maximum(_ROUNDING * np.abs(statistics.mean), _LEAST_SPREAD), _SURE_SPREAD)
    return np.where(spread > rounding, spread, 1.0)


def _scale_in_graph(carried: Sequence[tf.Tensor]) -> tf.Tensor:
    spread = tf.sqrt(carried[1])
    rounding = tf.clip_by_value(_ROUNDING * tf.abs(carried[0]), _LEAST_SPREAD, _SURE_SPREAD)
    return tf.where_v2(spread > rounding, spread, tf.ones_like(spread))


def _carried(statistics: RunningMeanStd) -> tuple[np.ndarray, ...]:
    return tuple(np.asarray(item, float) for item in (statistics.mean, statistics.var, statistics.count))


def _adopt(statistics: RunningMeanStd, carried: Sequence[np.ndarray]) -> None:
    statistics.mean, statistics.var, statistics.count = carried[0], carried[1], float(carried[2])


def _updated(carried: Sequence[tf.Tensor], samples: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return merged_moments(carried, (*tf.nn.moments(tf.cast(samples, tf.float64), [0]), float(int(samples.shape[0]))))


def _deviation(carried: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.sqrt(carried[1] + LEAST_VARIANCE)

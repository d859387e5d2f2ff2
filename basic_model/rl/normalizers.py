"""Scaling observations and rewards by running statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl.scaling import Moments, scaled_observations, scaled_rewards
from basic_model.spaces import Observations, fields
from basic_model.support.moments import LEAST_VARIANCE, RunningMeanStd, merged_moments
from basic_model.support.stateful import Stateful, stored


@stored(statistics="statistics")
class ObservationNormalizer(Stateful):
    """For each leaf of an observation that `has_statistics`."""

    def __init__(self, observations: Observations) -> None:
        leaves = {key: leaf for key, leaf in observations.leaves.items() if leaf.has_statistics}
        self.statistics = {key: RunningMeanStd(shape=leaf.shape) for key, leaf in leaves.items()}
        self.scales_flags = False  # as release 0.1 did
        self._flags = {key for key, leaf in leaves.items() if leaf.is_flags}
        self._dtype = observations.dtype
        self._seen: dict[str, RunningMeanStd] = {}

    def moments(self) -> Moments:
        """Of the leaves that it scales."""
        skipped = () if self.scales_flags else self._flags
        return {key: (item.mean, item.std) for key, item in self.statistics.items() if key not in skipped}

    def update(self, observations: np.ndarray) -> None:
        parts = fields(observations)
        for key, statistics in [*self.statistics.items(), *self._seen.items()]:
            statistics.update(parts[key])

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
        return [{key: _updated(item, parts[key]) for key, item in group.items()} for group in carried]

    def moments_in_graph(self, carried: Any) -> Moments:
        return {key: (carried[0][key][0], _deviation(carried[0][key])) for key in self.moments()}

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return scaled_observations(observations, self.moments(), self._dtype)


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


def _carried(statistics: RunningMeanStd) -> tuple[np.ndarray, ...]:
    return tuple(np.asarray(item, float) for item in (statistics.mean, statistics.var, statistics.count))


def _adopt(statistics: RunningMeanStd, carried: Sequence[np.ndarray]) -> None:
    statistics.mean, statistics.var, statistics.count = carried[0], carried[1], float(carried[2])


def _updated(carried: Sequence[tf.Tensor], samples: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return merged_moments(carried, (*tf.nn.moments(tf.cast(samples, tf.float64), [0]), float(int(samples.shape[0]))))


def _deviation(carried: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.sqrt(carried[1] + LEAST_VARIANCE)

"""Scaling observations and rewards by running statistics."""

from collections.abc import Mapping

import numpy as np

from basic_model.rl.scaling import Moments, scaled_observations, scaled_rewards
from basic_model.spaces import Observations, fields
from basic_model.support.moments import RunningMeanStd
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

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return scaled_observations(observations, self.moments(), self._dtype)


@stored(statistics="statistics", discounted="_discounted")
class RewardNormalizer(Stateful):
    """Divides rewards by the running deviation of the discounted return."""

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

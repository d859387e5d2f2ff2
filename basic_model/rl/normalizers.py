"""Scaling observations and rewards by running statistics."""

from collections.abc import Mapping

import numpy as np

from basic_model.spaces.formats import ObservationFormat, fields
from basic_model.support.moments import RunningMeanStd
from basic_model.support.stateful import Stateful

CLIP = 10.0


@Stateful.infer_class_state
class ObservationNormalizer(Stateful):
    """For each part of an observation that is a Box and no image."""

    statistics: dict[str, RunningMeanStd]

    def __init__(self, format: ObservationFormat) -> None:
        parts = {key: part for key, part in format.parts.items() if part.dtype == np.float32}
        self.statistics = {key: RunningMeanStd(shape=part.shape) for key, part in parts.items()}
        self._dtype = format.dtype
        self._seen: dict[str, RunningMeanStd] = {}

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
        result = observations.astype(self._dtype)
        raw, scaled = fields(observations), fields(result)
        for key, statistics in self.statistics.items():
            scaled[key][...] = np.minimum(np.maximum(statistics.normalize(raw[key]), -CLIP), CLIP)
        return result


@Stateful.infer_class_state
class RewardNormalizer(Stateful):
    """Divides rewards by the running deviation of the discounted return."""

    statistics: RunningMeanStd
    discounted: np.ndarray

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.statistics = RunningMeanStd()
        self.discounted = np.zeros(n_envs)
        self._gamma = gamma

    def __call__(self, reward: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Count these rewards, of shape [time, env], and scale them."""
        finite = np.isfinite(reward)
        returns = np.where(finite, reward, 0.0)  # one bad reward must not spoil the statistics for good
        for time in range(len(returns)):
            returns[time] += self._gamma * self.discounted
            self.discounted = returns[time] * ~ended[time]
        self.statistics.update(returns.ravel())
        return np.where(finite, np.clip(reward / self.statistics.std, -CLIP, CLIP), reward)

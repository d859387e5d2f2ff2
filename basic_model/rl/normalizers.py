"""Scaling observations and rewards by running statistics."""

import numpy as np

from utility.run_avg import RunningMeanStd
from utility.stateful import Stateful

CLIP = 10.0


class ObservationNormalizer(RunningMeanStd):
    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(self.normalize(observations), -CLIP), CLIP).astype(np.float32)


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
        return np.where(finite, np.clip(reward / np.sqrt(self.statistics.var + 1e-8), -CLIP, CLIP), reward)

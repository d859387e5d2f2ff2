"""Returns and advantages, as pure functions of arrays."""

import numpy as np

from basic_model.rl.batch import Batch
from basic_model.support.errors import InputError


def generalized_advantages(
    batch: Batch, value: np.ndarray, next_value: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """GAE (Schulman et al. 2016), of shape [time, env], from the values of `observation` and `next_observation`."""
    if not value.shape == next_value.shape == batch.reward.shape:
        shapes = f"{value.shape} and {next_value.shape}"
        raise InputError(f"The values must have the rewards' shape {batch.reward.shape}, but have {shapes}.")
    advantage = batch.reward + gamma * np.where(batch.terminated, 0, next_value) - value
    carried = gamma * gae_lambda * ~batch.ended
    for time in range(len(advantage) - 2, -1, -1):
        advantage[time] += carried[time] * advantage[time + 1]
    return advantage

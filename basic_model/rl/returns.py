"""Returns and advantages, as pure functions of arrays."""

import numpy as np

from basic_model.rl.batch import Batch
from basic_model.support.errors import InputError


def generalized_advantages(
    batch: Batch, value: np.ndarray, next_value: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Generalised advantage estimation (GAE; Schulman et al. 2016).

    It sums the TD errors up to the end of each episode or of the rollout. A truncated episode bootstraps from
    `next_value`, and a terminated one doesn't. Add `value` to the result for the TD(λ) returns, the critic's targets.

    Args:
        batch: The rollout, for its `reward`, `terminated` and `truncated`.
        value: The values of `batch.observation`, `[time, env]`.
        next_value: The values of `batch.next_observation`, `[time, env]`.
        gamma: The discount factor.
        gae_lambda: From 0, for one-step TD errors, to 1, for discounted returns less the value.

    Returns:
        The advantages, `[time, env]`. They aren't normalised.

    Raises:
        InputError: `value` or `next_value` has another shape than the rewards.

    Examples:
        One episode of three steps, each with a reward of 1:

        >>> import numpy as np
        >>> from basic_model.rl import Batch, generalized_advantages
        >>> zeros, terminated = np.zeros((3, 1)), np.array([[False], [False], [True]])
        >>> batch = Batch(zeros, zeros, np.ones((3, 1)), zeros, terminated, truncated=np.zeros((3, 1), bool))
        >>> generalized_advantages(batch, value=zeros, next_value=zeros, gamma=0.5, gae_lambda=1.0)[:, 0]
        array([1.75, 1.5 , 1.  ])
    """
    if not value.shape == next_value.shape == batch.reward.shape:
        shapes = f"{value.shape} and {next_value.shape}"
        raise InputError(f"The values must have the rewards' shape {batch.reward.shape}, but have {shapes}.")
    advantage = batch.reward + gamma * np.where(batch.terminated, 0, next_value) - value
    carried = gamma * gae_lambda * ~batch.ended
    for time in range(len(advantage) - 2, -1, -1):
        advantage[time] += carried[time] * advantage[time + 1]
    return advantage

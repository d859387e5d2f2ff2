"""A stretch of experience, and cutting it into minibatches."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from basic_model.rl.scaling import Scaling


@dataclass
class Batch:
    """Arrays of shape [time, env, ...], as the policy sees them: normalised, with actions on its own scale.

    Where an episode ended, `next_observation` is its final observation, and the next step starts a new episode.
    A `truncated` episode was cut off, so its value goes on; a `terminated` one has none left.
    """

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    state: np.ndarray | None = None  # of a recurrent policy, before each step
    starts: np.ndarray | None = None  # whether a step is the first of its episode, as also after a restart
    scaling: "Scaling | None" = field(default=None, repr=False)  # what a ReplayBuffer needs under `env.normalize`

    @property
    def size(self) -> int:
        return self.reward.size

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @staticmethod
    def flat(array: np.ndarray) -> np.ndarray:
        """[time, env, ...] as [time × env, ...]."""
        return array.reshape(-1, *array.shape[2:])


def minibatches(rng: np.random.Generator, size: int, batch_size: int, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled row numbers for `repeat`, of shape [updates, batch_size], and which of them count.

    Each epoch holds each row once. Its last minibatch is padded, so that all have one shape.
    """
    batch_size = min(batch_size, size)
    rows, counts = minibatch_layout(size, batch_size, epochs)
    if batch_size < size:
        rng.permuted(rows[:, :size], axis=1, out=rows[:, :size])
    return rows.reshape(-1, batch_size), counts.reshape(-1, batch_size)


def minibatch_layout(size: int, batch_size: int, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """The same before shuffling, with one epoch in each row."""
    positions = np.arange(size + -size % min(batch_size, size))
    return np.tile(positions % size, (epochs, 1)), np.tile(positions < size, (epochs, 1))

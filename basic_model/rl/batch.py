"""`Batch`, a rollout, and cutting it into minibatches."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from basic_model.rl.scaling import Scaling


@dataclass
class Batch:
    """A rollout: `n_steps` of every environment, as arrays of shape `[time, env, ...]`.

    They are as the policy sees them. Observations and rewards are normalised if `env.normalize` says so, and actions
    have the form that `Policy` describes.

    Attributes:
        observation: `[time, env, ...]`. That of a Dict or Tuple space is a structured array, with its parts as
            `observation["key"]` or `observation["0"]`.
        action: `[time, env]` for a Discrete space, and `[time, env, entries]` for others.
        reward: `[time, env]`.
        next_observation: The observation after each step. Where an episode ended it is the final one, and the next step
            starts a new episode.
        terminated: `[time, env]`, true where an episode reached a terminal state, which has no value left.
        truncated: `[time, env]`, true where an episode was cut off, as by a time limit. Bootstrap from the value of
            `next_observation` there.
        extras: The values of `Policy.extras` by name, each `[time, env, ...]`.
        state: A recurrent policy's state before each step, `[time, env, ...]`; otherwise None.
        starts: `[time, env]`, true at the first step of an episode, as also after an environment's restart.
        scaling: How the rollout was normalised, for a `ReplayBuffer` to undo. None without `env.normalize`.
    """

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    state: np.ndarray | None = None
    starts: np.ndarray | None = None
    scaling: "Scaling | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # A loop of one's own often has 0 and 1 for these, of which `~` would make -1 and -2.
        for name in "terminated", "truncated", "starts":
            flags = getattr(self, name)
            if isinstance(flags, np.ndarray) and flags.dtype != bool:
                setattr(self, name, flags.astype(bool))

    @property
    def size(self) -> int:
        """The number of transitions, `time × env`."""
        return self.reward.size

    @property
    def ended(self) -> np.ndarray:
        """Where an episode was terminated or truncated (Gym's `done`), as `[time, env]`."""
        return self.terminated | self.truncated

    @staticmethod
    def flat(array: np.ndarray) -> np.ndarray:
        """Merge the axes of time and environment.

        Args:
            array: Of shape `[time, env, ...]`.

        Returns:
            The same values as `[time × env, ...]`, with all environments of one step before those of the next.
        """
        return array.reshape(-1, *array.shape[2:])


def minibatches(rng: np.random.Generator, size: int, batch_size: int, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffle row numbers into minibatches, for `Function.repeat`.

    Each epoch holds each row once. Its last minibatch is padded, so that all have one shape.

    Args:
        rng: The generator that shuffles, such as `Agent.rng`.
        size: The number of rows, such as `Batch.size`.
        batch_size: The minibatch size. From `size` up, each epoch is one minibatch of all rows in their order.
        epochs: The number of passes over the rows.

    Returns:
        The row numbers, and a mask that is false for the padding. Both are `[updates, min(batch_size, size)]`, where
            `updates` is `epochs × ceil(size / batch_size)`.

    Examples:
        >>> import numpy as np
        >>> from basic_model.rl import minibatches
        >>> rows, mask = minibatches(np.random.default_rng(0), size=5, batch_size=3, epochs=1)
        >>> mask
        array([[ True,  True,  True],
               [ True,  True, False]])
        >>> np.sort(rows[mask])
        array([0, 1, 2, 3, 4])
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

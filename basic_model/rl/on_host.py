"""What `learn` does to the arrays of a rollout, in NumPy. `in_graph.py` has the same names for a compiled run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import reshape

from basic_model.rl.batch import Batch, minibatches
from basic_model.rl.returns import generalized_advantages
from basic_model.support.moments import normalize

__all__ = ["for_all_rows", "generalized_advantages", "minibatches", "next_values", "normalize", "reshape", "take"]


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return array.take(rows, 0)


def for_all_rows(function: Callable[..., Any], *arrays: np.ndarray) -> Any:
    return function(*arrays)


def next_values(batch: Batch, value: np.ndarray, critic: Callable[..., Any], more: Sequence[Any]) -> np.ndarray:
    """The value of each `next_observation`, as [time, env]. `more` are the critic's other inputs, as flat rows.

    Inside an episode it is known already, and after a termination it doesn't count.
    """
    next_value, unknown = np.concatenate([value[1:], value[:1]]), batch.truncated.copy()
    unknown[-1] = True
    next_value[unknown] = critic(batch.next_observation[unknown], *(rows[unknown.ravel()] for rows in more))
    return next_value

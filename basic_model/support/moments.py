"""Means and variances of arrays, and scaling by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from basic_model.support.stateful import Stateful, stored

LEAST_VARIANCE = 1e-8


@stored(mean="mean", var="var", count="count")
class RunningMeanStd(Stateful):
    """The mean and variance of all batches so far, by the parallel rule of Chan, Golub and LeVeque.

    It starts as if it had seen `epsilon` samples of mean 0 and variance 1.
    """

    mean: np.ndarray
    var: np.ndarray
    count: float

    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.mean = np.zeros(shape, np.float64)
        self.var = np.ones(shape, np.float64)
        self.count = epsilon

    def update(self, x: npt.ArrayLike) -> None:
        """Add the samples along the first axis of `x`."""
        samples = np.asarray(x, np.float64)
        if len(samples):
            self.update_from_moments(samples.mean(0), samples.var(0), len(samples))

    def update_from_moments(self, batch_mean: npt.ArrayLike, batch_var: npt.ArrayLike, batch_count: float) -> None:
        if not batch_count:
            return
        added = np.asarray(batch_mean), np.asarray(batch_var), batch_count
        self.mean, self.var, self.count = merged_moments((self.mean, self.var, self.count), added)

    def normalize(self, x: npt.ArrayLike) -> np.ndarray:
        return np.subtract(x, self.mean) / self.std

    @property
    def std(self) -> np.ndarray:
        """Never quite 0."""
        return np.sqrt(self.var + LEAST_VARIANCE)


def merged_moments(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, Any, Any]:
    """Each is a mean, a variance and a count, as arrays or as tensors."""
    (mean, var, count), (other_mean, other_var, other_count) = first, second
    share, shift = other_count / (count + other_count), other_mean - mean
    return mean + shift * share, (1 - share) * (var + share * (shift * shift)) + share * other_var, count + other_count


def normalize(
    x: npt.ArrayLike,
    axis: int | Sequence[int] | None = None,
    mean: float = 0.0,
    std: float = 1.0,
    epsilon: float = 1e-8,
    mask: npt.ArrayLike | None = None,
) -> np.ndarray:
    """Shift and scale `x` to this mean and deviation along `axis`.

    `mask` covers the leading axes of `x`. Entries where it is 0 don't count, and come back as 0.
    """
    values = np.asarray(x)
    axes = tuple(axis) if isinstance(axis, Sequence) else axis
    if mask is None:
        centred = values - values.mean(axes, keepdims=True)
        result = centred * (std / (np.sqrt(np.square(centred).mean(axes, keepdims=True)) + epsilon)) + mean
    else:
        kept = spread_mask(mask, values.shape)
        count = np.maximum(kept.sum(axes, keepdims=True), 1)
        centred = np.where(kept, values - np.where(kept, values, 0).sum(axes, keepdims=True) / count, 0)
        deviation = np.sqrt(np.square(centred).sum(axes, keepdims=True) / count)
        result = np.where(kept, centred / (deviation + epsilon) * std + mean, 0)
    return result.astype(values.dtype if values.dtype.kind == "f" else float)


def spread_mask(mask: npt.ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the leading axes, as bools of the whole `shape`."""
    kept = np.asarray(mask, bool)
    return np.broadcast_to(kept.reshape(kept.shape + (1,) * (len(shape) - kept.ndim)), shape)

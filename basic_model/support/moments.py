"""Means and variances of arrays, and scaling by them."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from basic_model.support.arrays import Array, Axes, average, cast, is_tensor, namespace, total
from basic_model.support.stateful import Stateful, stored

LEAST_VARIANCE = 1e-8


@stored(mean="mean", var="var", count="count")
class RunningMeanStd(Stateful):
    """The running mean and variance of a stream of batches, as for normalising observations.

    Batches are merged by the parallel algorithm of Chan, Golub and LeVeque (1979). It is `Stateful`, and its state is
    `mean`, `var` and `count`.

    Args:
        epsilon: The initial count: it starts as if it had seen this many samples of mean 0 and variance 1. Give
            0 for values that lie far from 0, whose variance those samples would swamp.
        shape: The shape of one sample. Each entry has its own statistics.

    Attributes:
        mean: The mean so far, in float64, of shape `shape`.
        var: The population variance so far, likewise.
        count: The number of samples so far, plus `epsilon`.

    Examples:
        >>> from utility.run_avg import RunningMeanStd
        >>> stats = RunningMeanStd(shape=(2,))
        >>> stats.update([[0.0, 10.0], [2.0, 30.0]])
        >>> stats.mean.round(2).tolist(), stats.std.round(2).tolist()
        ([1.0, 20.0], [1.0, 10.0])
        >>> stats.normalize([3.0, 10.0]).round(2).tolist()
        [2.0, -1.0]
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
        """Add a batch of samples.

        Args:
            x: An array of shape `[batch, *shape]`. An empty batch changes nothing.
        """
        samples = np.asarray(x, np.float64)
        if len(samples):
            self.update_from_moments(samples.mean(0), samples.var(0), len(samples))

    def update_from_moments(self, batch_mean: npt.ArrayLike, batch_var: npt.ArrayLike, batch_count: float) -> None:
        """Add a batch of samples by its statistics, such as those of another worker.

        Args:
            batch_mean: Its mean, of shape `shape`.
            batch_var: Its population variance, of the same shape.
            batch_count: Its number of samples. With 0, nothing changes.
        """
        if not batch_count:
            return
        added = np.asarray(batch_mean), np.asarray(batch_var), batch_count
        self.mean, self.var, self.count = merged_moments((self.mean, self.var, self.count), added)

    def normalize(self, x: npt.ArrayLike) -> np.ndarray:
        """Standardise by the statistics so far, without updating them.

        Args:
            x: An array of shape `[..., *shape]`.

        Returns:
            `(x - mean) / std`, of the shape of `x`. It isn't clipped.
        """
        return np.subtract(x, self.mean) / self.std

    @property
    def std(self) -> np.ndarray:
        """The standard deviation `sqrt(var + 1e-8)`, which is never 0."""
        return np.sqrt(self.var + LEAST_VARIANCE)


def merged_moments(first: Sequence[Array], second: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The mean, the variance and the count of two sets of samples together, from those of each."""
    mean, var, count = first
    other_mean, other_var, other_count = second
    share = other_count / (count + other_count)
    shift = other_mean - mean
    merged_var = (1 - share) * (var + share * (shift * shift)) + share * other_var
    return mean + shift * share, merged_var, count + other_count


def normalize(
    x: Array,
    axis: Axes = None,
    mean: float = 0.0,
    std: float = 1.0,
    epsilon: float = 1e-8,
    mask: Array = None,
) -> Array:
    """Shift and scale an array to a given mean and standard deviation.

    Args:
        x: An array of any shape, or a tensor of floats.
        axis: The axis or axes over which the statistics are taken. By default, all.
        mean: The mean that the result has.
        std: The standard deviation that the result has.
        epsilon: Added to the standard deviation of `x` before dividing.
        mask: Covers the leading axes of `x`, such as `[batch, time]` for `[batch, time, features]`. Entries where it
            is 0 don't count, and come back as 0.

    Returns:
        An array or a tensor like `x`. Floats keep their dtype, and others become float64.

    Examples:
        >>> from utility.utils import normalize
        >>> normalize([[1.0, 10.0], [3.0, 30.0]], axis=0).round(3).tolist()
        [[-1.0, -1.0], [1.0, 1.0]]
        >>> normalize([1.0, 3.0, 99.0], mask=[1, 1, 0]).round(3).tolist()
        [-1.0, 1.0, 0.0]
    """
    values = x if is_tensor(x) else _as_floats(x)
    xp = namespace(values)
    axes = tuple(axis) if isinstance(axis, Sequence) else axis
    if mask is None:
        centred = values - average(values, axes, keepdims=True)
        variance = average(xp.square(centred), axes, keepdims=True)
        return centred * (std / (xp.sqrt(variance) + epsilon)) + mean

    kept = spread_mask(mask, values)
    count = xp.maximum(cast(total(cast(kept, np.int32), axes, keepdims=True), values.dtype), 1)
    centred = xp.where(kept, values - total(xp.where(kept, values, 0), axes, keepdims=True) / count, 0)
    variance = total(xp.square(centred), axes, keepdims=True) / count
    return xp.where(kept, centred / (xp.sqrt(variance) + epsilon) * std + mean, 0)


def spread_mask(mask: Array, values: Array) -> Array:
    """A mask of the leading axes of `values`, as bools of their whole shape."""
    xp = namespace(values)
    kept = cast(mask, bool)
    for _ in range(len(values.shape) - len(kept.shape)):
        kept = kept[..., None]
    return xp.broadcast_to(kept, xp.shape(values))


def _as_floats(x: npt.ArrayLike) -> np.ndarray:
    values = np.asarray(x)
    return values if values.dtype.kind == "f" else values.astype(float)

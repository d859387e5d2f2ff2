"""Running mean and variance."""

import numpy as np
import numpy.typing as npt

from utility.stateful import Stateful

__all__ = ["RunningMeanStd"]


@Stateful.infer_class_state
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
        total = self.count + batch_count
        share = batch_count / total
        shift = np.subtract(batch_mean, self.mean)
        self.mean = self.mean + shift * share
        self.var = (1 - share) * (self.var + share * np.square(shift)) + share * np.asarray(batch_var)
        self.count = total

    def normalize(self, x: npt.ArrayLike) -> np.ndarray:
        return np.subtract(x, self.mean) / self.std

    @property
    def std(self) -> np.ndarray:
        """Never quite 0."""
        return np.sqrt(self.var + 1e-8)

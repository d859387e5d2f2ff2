"""Running mean and variance."""

from basic_model.support.moments import RunningMeanStd

__all__ = ["RunningMeanStd"]

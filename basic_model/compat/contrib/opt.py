"""`contrib.opt`."""

from basic_model.optim.adam_variants import AdaMaxOptimizer, NadamOptimizer
from basic_model.optim.averages import MovingAverageOptimizer

__all__ = ["AdaMaxOptimizer", "MovingAverageOptimizer", "NadamOptimizer"]

"""`contrib.opt`."""

from basic_model.optim.averages import MovingAverageOptimizer
from basic_model.optim.optimizers import AdaMaxOptimizer, NadamOptimizer

__all__ = ["AdaMaxOptimizer", "MovingAverageOptimizer", "NadamOptimizer"]

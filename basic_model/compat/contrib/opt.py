"""`contrib.opt`."""

from basic_model.optim.adam_variants import AdaMaxOptimizer, NadamOptimizer
from basic_model.optim.tf_averages import MovingAverageOptimizer

__all__ = ["AdaMaxOptimizer", "MovingAverageOptimizer", "NadamOptimizer"]

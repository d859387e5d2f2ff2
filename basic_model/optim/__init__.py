"""The pipeline behind `_optimization_op`: schedule, gradients, clip, finite check, apply."""

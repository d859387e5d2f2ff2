"""Action distributions."""

from basic_model.graph.distributions import Categorical, DiagGaussian, Distribution, MultiCategorical

__all__ = ["Categorical", "DiagGaussian", "Distribution", "MultiCategorical"]

"""One pipeline from a loss to an update, reached through `Module._optimization_op`, `Optimizer` or `get_train_op`."""

from typing import TYPE_CHECKING

from utility.lazy_exports import lazy_exports

if TYPE_CHECKING:
    from basic_model.optim.averages import ExponentialMovingAverage as ExponentialMovingAverage
    from basic_model.optim.averages import MovingAverageOptimizer as MovingAverageOptimizer
    from basic_model.optim.averages import WeightedMovingAverage as WeightedMovingAverage
    from basic_model.optim.optimizer import Optimizer as Optimizer
    from basic_model.optim.train_op import get_learning_rate_decay_fn as get_learning_rate_decay_fn
    from basic_model.optim.train_op import get_optimizer_fn as get_optimizer_fn
    from basic_model.optim.train_op import get_train_op as get_train_op
    from basic_model.optim.train_op import halve_learning_rate_decay as halve_learning_rate_decay
    from basic_model.optim.train_op import noam_learning_rate_decay as noam_learning_rate_decay

__all__, __getattr__ = lazy_exports(
    {
        "basic_model.optim.averages": ["ExponentialMovingAverage", "MovingAverageOptimizer", "WeightedMovingAverage"],
        "basic_model.optim.optimizer": ["Optimizer"],
        "basic_model.optim.replicas": ["replicas"],
        "basic_model.optim.train_op": [
            "get_learning_rate_decay_fn",
            "get_optimizer_fn",
            "get_train_op",
            "halve_learning_rate_decay",
            "noam_learning_rate_decay",
        ],
    }
)

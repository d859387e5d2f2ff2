"""Stand-ins for the internal names that `tensorflow-estimator` imports and today's TensorFlow lacks.

They all serve TPUs or clusters, and raise when they are used. Training on one machine doesn't use them.
"""

import functools
import importlib
import sys
from typing import Any

from basic_model.compat import old_tree, private_api
from basic_model.compat.lookalike import lookalike, unsupported

_EMBEDDING_OPTIMIZERS = "Adagrad Adam Ftrl Momentum ProximalAdagrad RMSProp StochasticGradientDescent"


@functools.cache
def restore_what_it_imports() -> None:
    private_api.allow_estimator_exports()
    optimizers = {f"{name}Parameters": _refusing("A TPU embedding") for name in _EMBEDDING_OPTIMIZERS.split()}
    coordinated = _refusing("An Estimator with a distribution strategy")
    modules: dict[str, dict[str, Any]] = {
        "tpu.tpu_embedding": optimizers,
        "tpu.tpu_embedding_gradient": {},
        "tpu.session_support": {},
        "distribute.estimator_training": {
            "init_run_config": coordinated,
            # No config that asks for it can be made.
            "should_run_distribute_coordinator": lambda config: False,
        },
    }
    for path, members in modules.items():
        name = f"tensorflow.python.{path}"
        rest = old_tree.completed(name)
        parent, _, child = name.rpartition(".")
        sys.modules[name] = vars(importlib.import_module(parent))[child] = lookalike(name, members, rest)


def _refusing(what: str) -> type:
    """A class whose constructor says that `what` isn't supported."""

    class Refusing:
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            raise NotImplementedError(unsupported(what))

    return Refusing

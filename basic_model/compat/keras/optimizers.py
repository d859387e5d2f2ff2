"""The separate Keras's optimizers. tf-keras still has them, and their default learning rates differ from its own."""

import functools
from collections.abc import Callable
from typing import Any

from basic_model.compat.lookalike import load

_OLD = load("tf_keras.src.optimizers.optimizer_v1")
_TODAY = load("tf_keras.src.optimizers")
_CLASSES = {name: getattr(_OLD, name) for name in ("Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "RMSprop", "SGD")}
BY_NAME = {name.lower(): cls for name, cls in _CLASSES.items()}

__all__ = [*_CLASSES, *BY_NAME, "Optimizer", "TFOptimizer", "clip_norm", "deserialize", "get", "serialize"]
globals().update(_CLASSES | BY_NAME)
Optimizer, TFOptimizer, K = _OLD.Optimizer, _OLD.TFOptimizer, _OLD.backend


def serialize(optimizer: Any) -> dict[str, Any]:
    return {"class_name": type(optimizer).__name__, "config": optimizer.get_config()}


def deserialize(config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
    name = config["class_name"]
    return ((custom_objects or {}).get(name) or BY_NAME[name.lower()]).from_config(config["config"])


def get(identifier: Any) -> Any:
    if isinstance(identifier, str) and identifier.lower() in BY_NAME:
        return BY_NAME[identifier.lower()]()
    return deserialize(identifier) if isinstance(identifier, dict) else _TODAY.get(identifier)


def clip_norm(g: Any, c: float, n: Any) -> Any:
    return g if c <= 0 else g * c / K.maximum(n, c)


def _taking_either_rate(initialize: Callable[..., None]) -> Callable[..., None]:
    """Keras 2.3 renamed `lr`."""

    @functools.wraps(initialize)
    def old(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        initialize(optimizer, *args, **{"lr" if key == "learning_rate" else key: kwargs[key] for key in kwargs})

    return old


def _taking_either_order(get_updates: Callable[..., Any]) -> Callable[..., Any]:
    """Up to Keras 2.0.6 it took `(params, constraints, loss)`."""

    @functools.wraps(get_updates)
    def old(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) + len(kwargs) < 3:
            return get_updates(optimizer, *args, **kwargs)
        given = dict(zip(["params", "constraints", "loss"], args, strict=False), **kwargs)
        return get_updates(optimizer, given["loss"], given["params"])

    return old


for _class in _CLASSES.values():
    _class.__init__ = _taking_either_rate(_class.__init__)
    _class.get_updates = _taking_either_order(_class.get_updates)
    _class.learning_rate = property(lambda optimizer: optimizer.lr)

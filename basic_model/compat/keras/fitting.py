"""What the separate Keras's `fit` and `fit_generator` took, and showed their callbacks."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np


def adopt(model: Any) -> None:
    model.fit, model.fit_generator = _showing_validation_data(model.fit), _counting_samples(model.fit_generator)


def _counting_samples(fit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fit)
    def old(model: Any, generator: Any, *args: Any, **kwargs: Any) -> Any:
        if "samples_per_epoch" in kwargs:
            kwargs["steps_per_epoch"] = kwargs.pop("samples_per_epoch") // getattr(generator, "batch_size", 1)
        return fit(model, generator, *args, **kwargs)

    return old


def _showing_validation_data(fit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fit)
    def old(model: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("callbacks") and (data := _validation_data(model, dict(zip("xy", args, strict=False)) | kwargs)):
            for callback in kwargs["callbacks"]:
                callback.validation_data = data
        return fit(model, *args, **kwargs)

    return old


def _validation_data(model: Any, given: dict[str, Any]) -> list[np.ndarray]:
    """As callbacks had it: the inputs, the targets, and each target's weights. Empty unless all are arrays."""
    data = given.get("validation_data")
    share = given.get("validation_split") if data is None else None
    data = (given.get("x"), given.get("y"), given.get("sample_weight")) if share else data
    if not isinstance(data, list | tuple) or len(data) < 2:
        return []
    inputs = _listed(data[0], model.input_names)
    targets, weights = (_listed(part, model.output_names) for part in (*data, None)[1:3])
    if not all(isinstance(item, np.ndarray) for item in [*inputs, *targets, *weights]):
        return []
    arrays = [*inputs, *targets, *(weights or [np.ones(len(target)) for target in targets])]
    return [item[int(len(item) * (1 - share)) :] for item in arrays] if share else arrays


def _listed(data: Any, names: list[str] | None) -> list[Any]:
    if isinstance(data, dict):
        return [data[name] for name in names or sorted(data) if name in data]
    return [] if data is None else list(data) if isinstance(data, list | tuple) else [data]

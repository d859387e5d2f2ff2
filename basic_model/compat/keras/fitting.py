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
    """Callbacks had it as one list: the inputs, the targets, and each target's weights."""

    @functools.wraps(fit)
    def old(model: Any, *args: Any, **kwargs: Any) -> Any:
        data, share = kwargs.get("validation_data"), kwargs.get("validation_split")
        given = dict(zip("xy", args, strict=False)) | kwargs
        if data is None and share and given.get("y") is not None:
            parts = _listed(given["x"], model.input_names), _listed(given["y"], model.output_names)
            data = [[item[int(len(item) * (1 - share)) :] for item in part] for part in parts]
        if kwargs.get("callbacks") and isinstance(data, list | tuple) and len(data) > 1:
            inputs, targets = _listed(data[0], model.input_names), _listed(data[1], model.output_names)
            weights = _listed(data[2], model.output_names) if len(data) > 2 else [np.ones(len(y)) for y in targets]
            for callback in kwargs["callbacks"]:
                callback.validation_data = [*inputs, *targets, *weights]
        return fit(model, *args, **kwargs)

    return old


def _listed(data: Any, names: list[str]) -> list[Any]:
    if isinstance(data, dict):
        return [np.asarray(data[name]) for name in names if name in data]
    is_listed = isinstance(data, list | tuple) and len(data) == len(names) and np.ndim(data[0]) > 0
    return list(map(np.asarray, data if is_listed else [data]))

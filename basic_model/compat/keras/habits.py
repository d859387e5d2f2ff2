"""How layers and models of the separate Keras differed from tf-keras's: it took Keras 1's arguments, for one."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from basic_model.compat import private_api
from basic_model.compat.keras import channels_first, fitting, hdf5, optimizers
from basic_model.compat.keras.backend import data_format
from basic_model.compat.lookalike import load

_WEIGHTS = (
    "init=kernel_initializer W_regularizer=kernel_regularizer b_regularizer=bias_regularizer "
    "W_constraint=kernel_constraint b_constraint=bias_constraint bias=use_bias"
)
_WINDOWS = "border_mode=padding dim_ordering=data_format"
_CONVOLUTIONS = (
    f"{_WEIGHTS} {_WINDOWS} nb_filter=filters filter_length=kernel_size subsample=strides subsample_length=strides"
)
# For the layers whose names hold a key: Keras 1's keywords, and today's.
_LAYER_KEYWORDS = {
    "Dense": f"{_WEIGHTS} output_dim=units",
    "Conv": _CONVOLUTIONS,
    "Pooling": f"{_WINDOWS} pool_length=pool_size stride=strides",
    "Padding": "dim_ordering=data_format",
    "UpSampling": "dim_ordering=data_format length=size",
    "Dropout": "p=rate",
    "GaussianNoise": "sigma=stddev",
    "PReLU": "init=alpha_initializer",
    "Embedding": "init=embeddings_initializer W_regularizer=embeddings_regularizer W_constraint=embeddings_constraint",
    "BatchNormalization": "beta_init=beta_initializer gamma_init=gamma_initializer",
    **dict.fromkeys(
        ["GRU", "LSTM", "SimpleRNN"],
        f"{_WEIGHTS} output_dim=units inner_init=recurrent_initializer inner_activation=recurrent_activation "
        "U_regularizer=recurrent_regularizer dropout_W=dropout dropout_U=recurrent_dropout",
    ),
}
_GENERATORS = "nb_worker=workers pickle_safe=use_multiprocessing max_q_size=max_queue_size"
_MODEL_KEYWORDS = {
    "fit": "nb_epoch=epochs",
    "fit_generator": f"nb_epoch=epochs nb_val_samples=validation_steps {_GENERATORS}",
    "evaluate_generator": f"val_samples=steps {_GENERATORS}",
    "predict_generator": f"val_samples=steps {_GENERATORS}",
}


@functools.cache
def adopt() -> None:
    keras = private_api.keras()
    private_api.number_keras_layers_from_one()
    cls: Any
    for cls in {value for name in dir(keras.layers) if isinstance(value := getattr(keras.layers, name), type)}:
        if keywords := " ".join(words for key, words in _LAYER_KEYWORDS.items() if key in cls.__name__):
            cls.__init__ = _renaming(cls.__init__, keywords)
    keras.layers.Conv2D.__init__ = _taking_rows_and_columns(keras.layers.Conv2D.__init__)
    model = load("tf_keras.src.engine.training_v1").Model
    for method, keywords in _MODEL_KEYWORDS.items():
        setattr(model, method, _renaming(getattr(model, method), keywords))
    fitting.adopt(model)
    hdf5.adopt(keras.Model)
    private_api.let_tensorboard_write_logs()
    channels_first.adopt()
    norm = keras.layers.BatchNormalization
    norm.__init__ = _taking_mode_0(norm.__init__)
    model.compile = _with_its_own_optimizers(model.compile)
    model.uses_learning_phase = property(_uses_learning_phase)
    _take_singular_keywords(keras.Model)
    _give_builders_plain_shapes(load("tf_keras.src.engine.base_layer_v1").Layer)
    private_api.give_tensors_a_keras_shape(_Shape())


def _renamed(kwargs: Mapping[str, Any], keywords: str) -> dict[str, Any]:
    new_names = dict(pair.split("=") for pair in keywords.split())
    return {
        new_names.get(key, key): data_format(value) if key == "dim_ordering" else value for key, value in kwargs.items()
    }


def _renaming(function: Callable[..., Any], keywords: str) -> Callable[..., Any]:
    return _like(function, lambda *args, **kwargs: function(*args, **_renamed(kwargs, keywords)))


def _like(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(wrapper)


def _taking_rows_and_columns(initialize: Callable[..., None]) -> Callable[..., None]:
    """There `Conv2D(32, 3, 3)` had a kernel of 3 × 3. In tf-keras the second 3 is the stride."""

    def old(layer: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) == 3 and all(isinstance(size, int) for size in args[1:]):
            args = args[0], args[1:]
        elif "nb_col" in kwargs:
            rows = kwargs.pop("nb_row") if "nb_row" in kwargs else args[1]
            args, kwargs["kernel_size"] = args[:1], (rows, kwargs.pop("nb_col"))
        initialize(layer, *args, **kwargs)

    return _like(initialize, old)


def _taking_mode_0(initialize: Callable[..., None]) -> Callable[..., None]:
    def old(*args: Any, mode: int = 0, **kwargs: Any) -> None:
        if mode:
            raise TypeError("BatchNormalization has only mode=0, as in Keras 2. Remove that argument.")
        initialize(*args, **kwargs)

    return _like(initialize, old)


def _with_its_own_optimizers(compile_model: Callable[..., None]) -> Callable[..., None]:
    def old(model: Any, optimizer: Any = "rmsprop", *args: Any, **kwargs: Any) -> None:
        compile_model(model, optimizers.get(optimizer) if isinstance(optimizer, str) else optimizer, *args, **kwargs)

    return _like(compile_model, old)


def _take_singular_keywords(model: Any) -> None:
    """`Model(input=, output=)`, which `Model.__new__` must see too, as it picks the class by them."""
    keywords = "input=inputs output=outputs"
    functional = load("tf_keras.src.engine.functional").Functional
    model.__new__ = staticmethod(_renaming(model.__new__, keywords))
    for cls in model, functional:
        cls.__init__ = _renaming(cls.__init__, keywords)


def _give_builders_plain_shapes(layer: Any) -> None:
    """A program's own layer got tuples of integers in `build`, and could set `trainable_weights` there."""

    def mend_subclass(cls: Any) -> None:
        build = vars(cls).get("build")
        if build and not cls.__module__.startswith(("tf_keras.", "tensorflow", "tf_slim.", "basic_model.", "_basic_")):
            cls.build = _like(build, lambda self, input_shape=None: build(self, _as_tuples(input_shape)))

    for base in layer, private_api.keras().layers.Layer:
        base.__init_subclass__ = classmethod(mend_subclass)
        base.trainable_weights = base.trainable_weights.setter(_keep_trainable)
        base.name = base.name.setter(lambda self, name: setattr(self, "_name", name))
        base.add_weight = _taking_the_shape_first(base.add_weight)


def _taking_the_shape_first(add_weight: Callable[..., Any]) -> Callable[..., Any]:
    def old(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], list | tuple):
            args = (args[1] if len(args) > 1 else kwargs.pop("name", None)), args[0], *args[2:]
        return add_weight(layer, *args, **kwargs)

    return _like(add_weight, old)


def _as_tuples(shape: Any) -> Any:
    if isinstance(shape, list):
        return [_as_tuples(item) for item in shape]
    return tuple(shape.as_list()) if getattr(shape, "rank", None) is not None else shape


def _keep_trainable(layer: Any, variables: Any) -> None:
    layer.assigned_weights = list(variables)  # a layer owns the variables in its attributes


def _uses_learning_phase(model: Any) -> bool:
    return any(getattr(output, "_uses_learning_phase", False) for output in model.outputs)


class _Shape:
    """A tensor's shape as a tuple, unless the program has set another."""

    def __get__(self, tensor: Any, owner: type | None = None) -> Any:
        return self if tensor is None else _as_tuples(tensor.shape)

"""Sharing the variables that variable scopes know nothing of: those of `tf.Variable`, and so of Keras's layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import STATE, TRAINABLE, VARIABLES, own
from basic_model.support.errors import InputError


class VariableSharing:
    """Within each later `call`, making the nth such variable gives the first call's nth."""

    def __init__(self, name: str, trainable: bool) -> None:
        self._name, self._trainable = name, trainable
        self._first: list[tuple[str | None, tf.Variable]] | None = None
        self._made: list[tuple[str | None, tf.Variable]] = []
        self._is_getting = False

    @contextmanager
    def call(self) -> Iterator[None]:
        self._made = []
        with tf.variable_creator_scope(self._create):
            yield
        self._first = self._made if self._first is None else self._first

    def getter(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A custom getter, which tells that `tf.get_variable` is at work and shares by itself."""
        was_getting, self._is_getting = self._is_getting, True
        try:
            return getter(*args, **kwargs)
        finally:
            self._is_getting = was_getting

    def _create(self, create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        if self._is_getting or STATE in (options.get("collections") or ()):  # each random draw has a state of its own
            return create(**options)
        if self._first is None:
            variable = create(**options if self._trainable else {**options, "trainable": False})
        else:
            variable = self._earlier(self._first[len(self._made) :], options)
            own(VARIABLES, [variable])
            own(TRAINABLE, [variable] if variable.trainable else [])
        self._made.append((options.get("name"), variable))
        return variable

    def _earlier(self, left: list[tuple[str | None, tf.Variable]], options: dict[str, Any]) -> tf.Variable:
        value = options.get("initial_value")
        shape = tf.convert_to_tensor(value() if callable(value) else value).shape
        if left and left[0][0] == options.get("name") and left[0][1].shape.is_compatible_with(shape):
            return left[0][1]
        raise InputError(
            f"The Network {self._name!r} makes a variable {options.get('name') or ''} of shape {shape} that its first "
            "call didn't make at that point, so the two calls would use other weights. Make the same layers in each."
        )

"""Sharing the variables that variable scopes know nothing of: those of `tf.Variable`, and so of Keras's layers."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.graph.building import current_rules
from basic_model.graph.keras_layers import adapted
from basic_model.graph.ownership import STATE, TRAINABLE, VARIABLES, own
from basic_model.graph.scopes import outer_graph
from basic_model.support.errors import InputError

# The graph's collection of the VariableSharings that are in a call, the innermost last.
_CALLING = ("basic_model", "sharing_calls")


class _Made(NamedTuple):
    name: str | None
    variable: tf.Variable


class VariableSharing:
    """Shares such variables among the calls of one Network. A later call's nth variable is the first call's nth."""

    def __init__(self, name: str, trainable: bool) -> None:
        self._name = name
        self._trainable = trainable
        self._made_within = list(_calling())
        # The variables of the first call with each set of numbers and strings among its arguments.
        self._firsts: dict[tuple[int | str, ...], list[_Made]] = {}
        # The entry of `_firsts` for the current call, and the variables that this call has made so far.
        self._first: list[_Made] | None = None
        self._made: list[_Made] = []
        self._is_getting = False

    @contextmanager
    def call(self, arguments: Sequence[object]) -> Iterator[None]:
        """Wrap one call. Numbers and strings among `arguments` may choose other layers, so only equal ones share."""
        if not current_rules().shares_variables:
            yield
            return
        choices = tuple(item for item in arguments if isinstance(item, int | str) and not isinstance(item, bool))
        self._first, self._made = self._firsts.get(choices), []
        _calling().append(self)
        try:
            with tf.variable_creator_scope(self._create):
                yield
        finally:
            _calling().pop()
        if self._first is None and self._made and self._firsts:
            warnings.warn(
                f"The Network {self._name!r} has made new variables for a call with the arguments {choices}, and "
                "shares them only with calls that have the same. To share them with all, use tf.get_variable.",
                stacklevel=4,
            )
        self._firsts.setdefault(choices, self._made)

    def getter(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A custom getter that notes when `tf.get_variable` is at work, as that shares its variables by itself."""
        was_getting, self._is_getting = self._is_getting, True
        try:
            return getter(*args, **kwargs)
        finally:
            self._is_getting = was_getting

    def _create(self, create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        # The creators around this one aren't called for a variable that is shared.
        options = adapted(options)
        # Each random draw has a counter of its own.
        is_random_state = STATE in (options.get("collections") or ())
        if self._is_getting or is_random_state or self._is_anothers():
            return create(**options)
        if self._first is None:
            if not self._trainable:
                options = {**options, "trainable": False}
            variable = create(**options)
        else:
            variable = self._earlier(self._first[len(self._made) :], options)
            own(VARIABLES, [variable])
            if variable.trainable:
                own(TRAINABLE, [variable])
            current_rules().has_shared = True
        self._made.append(_Made(options.get("name"), variable))
        return variable

    def _is_anothers(self) -> bool:
        """Whether another Network, built outside this one, is making the variable. It won't in our next call."""
        calling = _calling()
        if self not in calling:
            return False
        inner = calling[calling.index(self) + 1 :]
        return any(self not in other._made_within or other._is_getting for other in inner)

    def _earlier(self, left: list[_Made], options: dict[str, Any]) -> tf.Variable:
        """The next of the first call's variables that are `left`, if it is like the one that is asked for."""
        value = options.get("initial_value")
        shape = tf.convert_to_tensor(value() if callable(value) else value).shape
        if left and left[0].name == options.get("name") and left[0].variable.shape.is_compatible_with(shape):
            return left[0].variable
        raise InputError(
            f"The Network {self._name!r} makes a variable {options.get('name') or ''} of shape {shape} that its first "
            "call didn't make at that point, so the two calls would use other weights. Make the same layers in each."
        )


def _calling() -> list[VariableSharing]:
    return outer_graph().get_collection_ref(_CALLING)

"""Making the layers of Keras 3 work in a graph. It has all the private names of Keras that we use.

Keras 3 expects eager execution or `tf.function`. In a plain graph it builds its assignments and never runs them, keeps
its constraints and its frozen layers from the optimizers, and numbers its layers through the whole process.
"""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.ownership import FIRST_VALUES, VARIABLES, own, set_trainable
from basic_model.graph.private_api import set_constraint
from basic_model.graph.scopes import outer_graph

# Under this key, a Module owns a `Numbering` for each variable of an unnamed layer.
UNNAMED = ("basic_model", "unnamed")

# It is looked up by name, so that Keras loads only if the user's code imports it.
_GLOBAL_STATE = "keras.src.backend.common.global_state"
_PER_MODEL = ("object_name_uids", "global_seed_generator")
_RANDOM_STATE = "seed_generator_state"


class Numbering(NamedTuple):
    """The parts of a variable's name that Keras has made up, such as `dense_2`, split into kinds and numbers."""

    variable: tf.Variable
    kinds: list[str]
    numbers: list[int]


class KerasState:
    """One Model's own counts of Keras's names, and its own default generator."""

    def __init__(self) -> None:
        self._values: dict[str, object] = dict.fromkeys(_PER_MODEL)
        self._is_active = False

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within the block, Keras uses this state in place of the thread's."""
        if self._is_active:
            yield
            return
        outer = _swap(self._values)
        self._is_active = True
        try:
            yield
        finally:
            self._values = _swap(outer)
            self._is_active = False


def creating_for_keras(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """A variable creator that adapts each variable that Keras makes."""
    variable = create(**adapted(options))
    of_keras = _captured(options.get("initial_value")).get("self")
    if isinstance(of_keras, _InGraph):
        numbering = _numbering(variable, of_keras)
        if numbering.kinds:
            own(UNNAMED, [numbering])
    return variable


def adapted(options: dict[str, Any]) -> dict[str, Any]:
    """If Keras is making a variable with these options, make that work in a graph. Returns the options to use."""
    captured = _captured(options.get("initial_value"))
    variable: Any = captured.get("self")
    if not hasattr(variable, "_direct_assign") or isinstance(variable, _InGraph) or tf.executing_eagerly():
        return options
    kind = _RandomState if options.get("name") == _RANDOM_STATE else _InGraph
    variable.__class__ = _mixed(kind, variable.__class__)
    graph, initializer = outer_graph(), captured["initializer"]
    if graph.seed is None:
        return options
    # Where it is given no seed, Keras draws one from Python's global generator.
    position = len(graph.get_collection_ref(VARIABLES))
    seed = int(np.random.SeedSequence([graph.seed % 2**64, position]).generate_state(1)[0] >> 1)
    if getattr(initializer, "_init_seed", 0) is None:
        initializer.seed = seed
    if kind is _RandomState and _captured(initializer)["self"]._initial_seed is None:  # noqa: SLF001
        return {**options, "initial_value": lambda: tf.constant([seed, 0], options["dtype"])}
    return options


class _InGraph:
    """Mixed into the class of one Keras variable, whose `_value` is the `tf.Variable`."""

    _value: tf.Variable
    _constraint: Callable[[tf.Tensor], tf.Tensor] | None
    _trainable: bool
    # Whether Keras has frozen it. Only then may Keras thaw it: a target network's variables are never trainable.
    _is_frozen = False

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = bool(value)
        has_to_change = self._is_frozen if value else self._value.trainable
        if has_to_change:
            self._is_frozen = not value
            set_trainable(self._value, bool(value))

    @property
    def constraint(self) -> Callable[[tf.Tensor], tf.Tensor] | None:
        return self._constraint

    @constraint.setter
    def constraint(self, function: Callable[[tf.Tensor], tf.Tensor] | None) -> None:
        self._constraint = function
        set_constraint(self._value, function)

    def _direct_assign(self, value: tf.Tensor) -> None:
        update = self._value.assign(tf.cast(value, self._value.dtype), read_value=False)
        if update is None or update.graph is not self._value.graph:
            # Eager code and a `tf.function` run their own assignments.
            return
        if tf.get_static_value(value) is None:
            # A computed value, such as a batch norm's moving average, is assigned at each update.
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        else:
            # A constant, such as pretrained weights, is assigned once.
            own(FIRST_VALUES, [update])


class _RandomState(_InGraph):
    """The key and the counter of a random layer. Each read advances the counter."""

    _reads = 0

    @property
    def value(self) -> tf.Tensor:
        # `Session.run` may let two calls of one layer read the same counter, so each has a key of its own.
        offset = [self._reads, 0]
        self._reads += 1
        words = self._value.read_value()
        with tf.control_dependencies([self._value.assign(words + tf.constant([0, 1], words.dtype), read_value=False)]):
            return words + tf.constant(offset, words.dtype)

    @property
    def handle(self) -> tf.Tensor:
        return self._value.handle

    def _direct_assign(self, value: tf.Tensor) -> None:
        """Ignore Keras's update of the counter, as `value` has advanced it already."""


@functools.cache
def _mixed(mixin: type, keras_class: type) -> type:
    return type(keras_class.__name__, (mixin, keras_class), {})


def _captured(function: object) -> dict[str, Any]:
    """The variables in the closure of a function of Keras. That is a creator's only way to the Keras variable."""
    if not inspect.isfunction(function) or not str(function.__module__).startswith("keras."):
        return {}
    return dict(inspect.getclosurevars(function).nonlocals)


def _numbering(variable: tf.Variable, of_keras: Any) -> Numbering:
    """The parts of a variable's name that Keras has made up.

    Keras derives such a name from the class, so `dense_2` on a `Dense` is taken to be made up.
    """
    scopes = sys.modules[_GLOBAL_STATE].get_global_attribute("name_scope_stack") or []
    numbering = Numbering(variable, [], [])
    for name, named in [*((scope.name, scope.caller) for scope in scopes), (of_keras.name, of_keras)]:
        kind = re.sub(r"_\d+$", "", name)
        if kind.replace("_", "") == type(named).__name__.lower().replace("_", ""):
            numbering.kinds.append(kind)
            numbering.numbers.append(int(name[len(kind) + 1 :] or 0))
    return numbering


def _swap(values: dict[str, object]) -> dict[str, object]:
    """Set Keras's state for this thread, and return what it was."""
    state = sys.modules.get(_GLOBAL_STATE)
    if state is None:
        return values
    before = {name: state.get_global_attribute(name) for name in values}
    for name, value in values.items():
        state.set_global_attribute(name, value)
    return before

"""The `kwargs` of environments, wrappers and callbacks, between what a config can hold and what Python is passed.

A config holds plain data. So a tuple or an array stands there in a *form*, `{$tuple: …}` or `{$array: …}`, and a class
or a function as its name. `from_python` makes those, and `as_passed` turns them back.
"""

import os
import re
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

import numpy as np

from basic_model.configuration.annotations import ArgumentType, argument_types
from basic_model.configuration.nested import MAX_DEPTH, joined, map_items, map_leaves
from basic_model.configuration.object_reference import reference_to
from basic_model.configuration.spellings import Ambiguous, is_argument, value_of
from basic_model.configuration.variables import Expanded, unescaped
from basic_model.configuration.yaml_reader import parse_yaml
from basic_model.configuration.yaml_writer import plain_data
from basic_model.support.errors import InputError

_TUPLE = "$tuple"
_ARRAY = "$array"
_DTYPE = "dtype"
_TAKES_CODE = re.compile(
    r"agent\.(algorithm|network)|(env|train\.eval_env)\.(name|wrappers(\.name)?)|train\.callbacks(\.name)?"
)
# `gymnasium.make` takes these itself, so no environment declares them.
_ARGUMENTS_OF_MAKE = {"max_episode_steps": ArgumentType(int | None), "disable_env_checker": ArgumentType(bool | None)}


def from_python(value: object, key: str = "") -> Any:
    """Turn a config that was given in Python, or the value of its dotted `key`, into one that a file could hold."""
    return plain_data(_with_forms(value, key, depth=1), key=key)


def is_form(value: object) -> bool:
    """Whether `value` is a dict that stands for one tuple or array."""
    return isinstance(value, dict) and value.keys() - {_DTYPE} in ({_TUPLE}, {_ARRAY})


def as_passed(kwargs: Mapping[str, Any], function: Callable[..., object] | None = None) -> dict[str, Any]:
    """The `kwargs` for one call of `function`, whose signature settles what YAML has left open.

    They are in containers of their own, which the user's code may change.

    Raises:
        InputError: An environment variable isn't set, or a tuple or an array is written wrongly.
    """
    types = argument_types(function) if function and kwargs else {}
    types |= _ARGUMENTS_OF_MAKE
    passed = {}
    for name, value in kwargs.items():
        expected = types.get(name, ArgumentType())
        argument = _passed(value, expected, f"The argument {name}")
        if isinstance(argument, list) and expected.takes_tuple:
            argument = tuple(argument)
        passed[name] = argument
    return passed


def as_written(data: Any) -> Any:
    """A config for the user, which can be given to `train` again. It has `${NAME}`, and built-in types only."""

    def written(value: object) -> object:
        if isinstance(value, Expanded):
            return value.written
        if isinstance(value, Ambiguous) and isinstance(value.value, tuple):
            return {_TUPLE: list(value.value)}
        if isinstance(value, Ambiguous):
            return value.value
        return value

    return map_leaves(written, data)


def as_read(data: Any) -> Any:
    """A config as JSON data that has the values of the variables which it has read."""
    return map_leaves(lambda value: value.value if isinstance(value, Ambiguous) else value, data)


def as_comparable(data: Any) -> Any:
    """A config as JSON data for comparing with another. It has `${NAME}`, and a list for each tuple or array."""
    if isinstance(data, Expanded | Ambiguous):
        data = as_written(data)
    if type(data) is str:
        return unescaped(data)
    if is_form(data):
        data = _items_of(data)
    return map_items(as_comparable, data)


def without_arguments(data: Any, name: str = "") -> Any:
    """A config for others to see. It has the names of all `kwargs` but not their values, which may be secrets."""
    if not isinstance(data, dict):
        return map_items(without_arguments, data)
    # An agent's own setting, such as `encoder_kwargs`, is of the same kind.
    if name.endswith("kwargs"):
        return dict.fromkeys(data, "(not shown)")
    return {name: without_arguments(value, str(name)) for name, value in data.items()}


def _with_forms(value: object, key: str, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise InputError(f"{key:.80} is nested more than {MAX_DEPTH} levels deep, or holds itself. Flatten it.")
    if isinstance(value, Mapping):
        return {name: _with_forms(item, joined(key, name), depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_with_forms(item, key, depth + 1) for item in value]
        if isinstance(value, tuple) and is_argument(key):
            return {_TUPLE: items}
        return items
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and is_argument(key):
        return {_ARRAY: value.tolist(), _DTYPE: value.dtype.name}
    if _TAKES_CODE.fullmatch(key) and not isinstance(value, str | os.PathLike | int | float | None):
        return reference_to(value, key)
    return value


def _passed(value: Any, expected: ArgumentType, what: str) -> object:
    if is_form(value):
        return _from_form(value, expected, what)
    if isinstance(value, dict | list):
        of_items = expected.of_items
        return map_items(lambda item: _passed(item, of_items, what), value)
    if isinstance(value, Expanded):
        return _from_variables(value, expected, what)
    if isinstance(value, Ambiguous):
        return _settled(value, expected)
    if type(value) in (int, float) and expected.takes_only(str):
        return str(value)
    if type(value) is str and expected.takes_only(bool, int, float):
        # Some tools quote every value, and the text "false" would count as true.
        unquoted = value_of(value.strip())
        if isinstance(unquoted, bool | int | float):
            return _settled(Ambiguous(value, unquoted), expected)
    return value


def _settled(argument: Ambiguous, expected: ArgumentType) -> object:
    """The argument's text if the function wants text, and otherwise its value."""
    text, value = argument.text, argument.value
    if isinstance(value, bool | tuple):
        wants_text = str in expected.classes and type(value) not in expected.classes
    else:
        wants_text = expected.takes_only(str) and type(value) not in expected.classes
    if wants_text or text in expected.choices:
        return text
    if isinstance(value, float) and value.is_integer() and expected.annotated - {NoneType} == {int}:
        return int(value)
    return value


def _from_variables(value: Expanded, expected: ArgumentType, what: str) -> object:
    """The value of a `${NAME}`. It stays text, as an API key may be all digits, unless it is declared otherwise."""
    text = value.needed_for(what)
    is_undeclared = expected.classes <= {NoneType}
    takes_text = any(issubclass(cls, str | bytes | os.PathLike) for cls in expected.classes)
    if is_undeclared or takes_text or not value.variables:
        return text
    try:
        return parse_yaml(text, what)
    except InputError:
        # That error would quote a part of the value.
        raise InputError(f"{what} isn't declared as text, and {value!r} doesn't hold a value in YAML.") from None


def _from_form(form: dict[str, Any], expected: ArgumentType, what: str) -> tuple[object, ...] | np.ndarray:
    if _ARRAY in form:
        expected = ArgumentType(list[float])
    items: Any = _passed(_items_of(form), expected, what)
    try:
        if _TUPLE in form:
            return tuple(items)
        return np.array(items, form.get(_DTYPE))
    except (TypeError, ValueError, OverflowError) as error:
        advice = f"Write {{{_TUPLE}: [1, 2]}}, or {{{_ARRAY}: [1, 2], {_DTYPE}: float32}}."
        raise InputError(f"{what} can't be made: {error}. {advice}") from None


def _items_of(form: dict[str, Any]) -> object:
    return form.get(_TUPLE, form.get(_ARRAY))

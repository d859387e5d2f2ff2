"""Tuples and arrays in `kwargs`. YAML has only lists, so a config holds them as `{$tuple: …}` and `{$array: …}`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from basic_model.configuration.given import with_code_named
from basic_model.configuration.yaml_reader import MAX_DEPTH
from basic_model.support.errors import InputError

_TUPLE, _ARRAY, _DTYPE = "$tuple", "$array", "dtype"
_OF_PYTHON = re.compile(r"None|\([-+\d][-+\d.e, ]*\)?")
_ARGUMENT = re.compile(r"((env|train\.eval_env)(\.wrappers\.\d+)?|train\.callbacks\.\d+)\.kwargs\.")


def from_python(value: Any, key: str = "") -> Any:
    """A config that was given in Python, or the value of its dotted `key`, in the terms of one that is written."""
    return with_code_named(_with_forms(value, key, 0), key)


def is_form(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() - {_DTYPE} in ({_TUPLE}, {_ARRAY})


def as_passed(value: Any) -> Any:
    """`kwargs` for one call, in containers of their own, which the user's code may change."""
    if not is_form(value):
        return _mapped(as_passed, value)
    try:
        return tuple(as_passed(value[_TUPLE])) if _TUPLE in value else np.array(value[_ARRAY], value.get(_DTYPE))
    except (TypeError, ValueError, OverflowError) as error:
        advice = f"Write {{{_TUPLE}: [1, 2]}}, or {{{_ARRAY}: [1, 2], {_DTYPE}: float32}}."
        raise InputError(f"The argument {value!r:.80} can't be made: {error}. {advice}") from None


def as_lists(value: Any) -> Any:
    """As JSON holds them, and as runs of release 0.1 do."""
    return _mapped(as_lists, value.get(_TUPLE, value.get(_ARRAY)) if is_form(value) else value)


def python_spellings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """The key of each argument that is text though it looks like a value of Python, and what to say of it."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            place = f"{key}.{name}" if key else str(name)
            if item is None and ":" in str(name) and _ARGUMENT.match(place):
                yield place, f"{key} has the key {name!r:.60} and no value. Put a space after the colon."
            yield from python_spellings(item, place)
    elif isinstance(value, str) and _ARGUMENT.match(key) and _OF_PYTHON.fullmatch(value):
        instead = "null" if value == "None" else f"a list in brackets, or {{{_TUPLE}: […]}}"
        yield key, f"{key} is passed as the text {value!r:.60}. For Python's value, write {instead}."


def _mapped(function: Any, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: function(item) for name, item in value.items()}
    return list(map(function, value)) if isinstance(value, list) else value


def _with_forms(value: Any, key: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"{key:.80} is nested more than {MAX_DEPTH} levels deep, or holds itself. Flatten it.")
    if isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        return {name: _with_forms(item, f"{prefix}{name}", depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_with_forms(item, f"{key}.{index}", depth + 1) for index, item in enumerate(value)]
        return {_TUPLE: items} if isinstance(value, tuple) and _ARGUMENT.match(key) else items
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and _ARGUMENT.match(key):
        return {_ARRAY: value.tolist(), _DTYPE: value.dtype.name}
    return value

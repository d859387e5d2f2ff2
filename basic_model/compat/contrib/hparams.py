"""`contrib.training.HParams`: named settings that keep the types of their first values."""

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any, Self

from basic_model.compat.lookalike import lacking
from basic_model.support.errors import suggest

__all__ = ["HParams", "parse_values"]

_ASSIGNMENT = re.compile(
    r"(?P<name>[a-zA-Z][\w.]*)(?:\[\s*(?P<index>\d+)\s*\])?\s*=\s*(?:\[(?P<many>[^\]]*)\]|(?P<one>[^,\[]*))(?:$|,\s*)"
)
_TRUTH_VALUES = {"true": "1", "True": "1", "false": "0", "False": "0"}


class HParams:
    """Named settings. Programs subclass and unpickle them, so the two private attributes keep their old names."""

    @lacking("hparam_def")
    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        is_list = isinstance(value, list | tuple)
        if getattr(self, name, None) is not None:
            raise ValueError(f"The hyperparameter name {name!r} is taken. Change its value with set_hparam.")
        if is_list and not value:
            raise ValueError(f"The hyperparameter {name!r} is an empty list, which gives it no type.")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, self._fitted(name, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> Self:
        """Take values from text such as `rate=0.1,units=[64,64]`."""
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def parse_json(self, values_json: str) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> Self:
        return self.override_from_dict(values_map)

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            return default
        if default is not None:
            # A default of the wrong type raises, as it did.
            self._fitted(key, default)
        return getattr(self, key)

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"

    def _fitted(self, name: str, value: Any) -> Any:
        """`value` in the type of the hyperparameter `name`. It raises if that would lose anything."""
        kind, is_list = self._hparam_types[name]
        if is_list != isinstance(value, list):
            expected = "a list" if is_list else "one value"
            raise ValueError(f"The hyperparameter {name!r} takes {expected}, not {value!r}.")
        return [_cast(name, kind, item) for item in value] if is_list else _cast(name, kind, value)


def parse_values(values: str, type_map: Mapping[str, type], ignore_unknown: bool = False) -> dict[str, Any]:
    """Read text such as `rate=0.1,units=[64,64]` into a dict. `name[2]=x` gives `{name: {2: x}}`."""
    found: dict[str, Any] = {}
    while values:
        if not (match := _ASSIGNMENT.match(values)):
            raise ValueError(f"Malformed hyperparameter value: {values!r}. Write name=value or name=[a,b].")
        name, index, many, one = match.group("name", "index", "many", "one")
        values = values[match.end() :]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter type for {name}. {suggest(name, type_map)}")
        if many is None:
            parsed = _parse(name, type_map[name], one)
        else:
            parsed = [_parse(name, type_map[name], text) for text in many.replace(",", " ").split()]
        holder: Any = found
        key: str | int = name
        if index is not None:
            holder, key = found.setdefault(name, {}), int(index)
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(f"Multiple assignments to the hyperparameter {name!r}.")
        holder[key] = parsed
    return found


def _parse(name: str, kind: Any, text: str) -> Any:
    try:
        if kind is bool:
            return bool(int(_TRUTH_VALUES.get(text, text)))
        return kind(text)
    except ValueError:
        raise ValueError(f"The hyperparameter {name!r} is of type {kind.__name__}, which {text!r} isn't.") from None


def _cast(name: str, kind: Any, value: Any) -> Any:
    if type(value) is kind or kind is type(None):
        return value
    families: list[Any] = [str | bytes, numbers.Integral, numbers.Number]
    fits = all(isinstance(value, family) for family in families if issubclass(kind, family))
    if not fits or issubclass(kind, bool) != isinstance(value, bool):
        raise ValueError(f"The hyperparameter {name!r} is of type {kind.__name__}, which {value!r} isn't.")
    return kind(value)

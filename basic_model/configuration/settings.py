"""Typed settings: declared once in a dataclass, then checked and converted from YAML or the command line."""

import dataclasses
import math
import numbers
import operator
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from basic_model.configuration.variables import Expanded
from basic_model.configuration.yaml_reader import parse_yaml
from basic_model.support.errors import InputError, suggest
from basic_model.support.text import str2bool

Settings = TypeVar("Settings")

_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", types.NoneType: "null"}


class SettingError(InputError):
    """Bad settings. Each of `problems` is a dotted key, which tells where it was written, and a message."""

    def __init__(self, key: str, message: str, *others: tuple[str, str]) -> None:
        self.key, self.problems = key, [(key, message), *others]
        super().__init__("\n".join(text for _, text in self.problems))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (*self.problems[0], *self.problems[1:])


class Problems:
    """Gathers bad settings, so that all are told at once."""

    def __init__(self, found: Iterable[tuple[str, str]] = ()) -> None:
        self.found = list(found)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            self.found += [problem for problem in error.problems if problem not in self.found]

    def refuse_any(self) -> None:
        if self.found:
            raise SettingError(*self.found[0], *self.found[1:])


def setting(
    default: Any = dataclasses.MISSING,
    doc: str = "",
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    adjustable: bool = False,
    formerly: Any = dataclasses.MISSING,
) -> Any:
    """Declare a field of a `Settings` dataclass. A subclass that only gives a new default inherits the rest.

    A config's value is converted to the field's annotated type. The bounds hold for a number, or each number of a list.

    Args:
        default: Its value where a config leaves it out. Without one it is required.
        doc: What it means.
        at_least: An inclusive lower bound.
        above: An exclusive lower bound.
        at_most: An inclusive upper bound.
        below: An exclusive upper bound.
        adjustable: Whether it may be changed when a run is resumed.
        formerly: For a setting that is added later: the value that keeps the behaviour of runs stored without it.

    Returns:
        A `dataclasses.field`. A list or dict default is copied for each instance.

    Examples:
        >>> from dataclasses import dataclass
        >>> from basic_model.rl import AgentSettings, setting
        >>> @dataclass(kw_only=True)
        ... class MySettings(AgentSettings):
        ...     gamma: float = 0.9
        ...     bonus: float = setting(0.1, "The weight of the exploration bonus.", at_least=0, adjustable=True)
        >>> MySettings().gamma, MySettings().bonus
        (0.9, 0.1)
    """
    bounds = {"at_least": at_least, "above": above, "at_most": at_most, "below": below}
    metadata = {"doc": doc, "adjustable": adjustable, **bounds}
    if formerly is not dataclasses.MISSING:
        metadata["formerly"] = formerly
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def setting_names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def declaration(cls: type, name: str) -> Mapping[str, Any]:
    """What `setting` was given for this field, in `cls` or the nearest base that used it."""
    fields = (vars(base).get("__dataclass_fields__", {}).get(name) for base in cls.__mro__)
    return next((field.metadata for field in fields if field and "doc" in field.metadata), {})


def former_values(cls: type) -> dict[str, Any]:
    """What a stored config means by lacking a setting, for those that declare it."""
    declared = {name: declaration(cls, name) for name in setting_names(cls)}
    return {name: found["formerly"] for name, found in declared.items() if "formerly" in found}


def parse_settings(cls: type[Settings], values: Mapping[str, Any], prefix: str = "") -> Settings:
    """Build the dataclass `cls` from loose values, or raise a SettingError that names each bad `prefix` + key."""
    problems = Problems()
    settings = parse_good_settings(cls, values, prefix, problems)
    problems.refuse_any()
    return typing.cast(Settings, settings)


def parse_good_settings(
    cls: type[Settings],
    values: Mapping[str, Any],
    prefix: str,
    problems: Problems,
    advise: Callable[[str], str | None] = lambda name: None,
) -> Settings | None:
    """`cls` from those values that are good, if they are enough. `advise` may know better than a likeness of names."""
    names, good = setting_names(cls), {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        with problems.gathering():
            if name not in names:
                raise SettingError(key, f"Unknown setting {key!r}. {advise(name) or suggest(name, names)}")
            good[name] = parse_setting(cls, name, value, key)
    fields = dataclasses.fields(typing.cast(Any, cls))
    required = [item.name for item in fields if item.init and item.default is item.default_factory]  # both MISSING
    problems.found += [
        (prefix + n, f"The setting {prefix}{n} is missing. Add it.") for n in required if n not in values
    ]
    try:
        return cls(**good) if good.keys() >= set(required) else None
    except SettingError as error:  # of a `__post_init__`, which knows no prefix
        bad = values.keys() - good.keys()
        problems.found += [(prefix + name, text) for name, text in error.problems if name not in bad]
        return None


def parse_setting(cls: type, name: str, value: Any, key: str) -> Any:
    """`value` as the type of the field `name`, within its bounds. Errors call it `key`."""
    kind = typing.get_type_hints(cls)[name]
    try:
        result = _convert(value, kind, key)
    except SettingError:
        raise
    except (ValueError, TypeError, OverflowError):
        raise SettingError(
            key, f"{key} must be {describe_kind(kind)}, but is {value!r:.80}.{_hint(value, kind)}"
        ) from None
    declared = declaration(cls, name)
    for item in result if isinstance(result, list | tuple) else [result]:
        for bound, holds in _BOUNDS.items():
            if isinstance(item, numbers.Real) and declared.get(bound) is not None and not holds(item, declared[bound]):
                off = " Use null to turn it off." if item == 0 and types.NoneType in _options(kind) else ""
                raise SettingError(key, f"{key} must be {bound.replace('_', ' ')} {declared[bound]}, not {item}.{off}")
    return result


def describe_kind(kind: Any) -> str:
    """A type annotation in plain words."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if len(_options(kind)) > 1:
        return " or ".join(map(describe_kind, arguments))
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is tuple and Ellipsis not in arguments:
        return f"[{', '.join(map(describe_kind, arguments))}]"
    if (origin or kind) in (list, tuple, Sequence):
        return "a list" + (
            f", each item {describe_kind(arguments[0])}" if arguments and arguments[0] is not Any else ""
        )
    if (origin or kind) in (dict, Mapping) or dataclasses.is_dataclass(kind):
        return "a mapping"
    return _KIND_NAMES.get(kind, getattr(kind, "__name__", str(kind)))


def _options(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


def _hint(value: Any, kind: Any) -> str:
    choices = [word for part in _options(kind) if typing.get_origin(part) is Literal for word in typing.get_args(part)]
    if choices and isinstance(value, str):
        advice = suggest(value, map(str, choices))
        return f" {advice}" if advice.endswith("?") else ""
    if isinstance(value, str) and value.startswith("lin_"):  # the RL Baselines3 Zoo's way to write a schedule
        return f" Write {value[4:]:.20}, and set lr_decay (for clip_range, clip_decay) to linear."
    return " Put it in quotes." if str in _options(kind) and isinstance(value, numbers.Number) else ""


def _convert(value: Any, kind: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if isinstance(value, Expanded) and str not in _options(kind):
        return _convert_variable(value, kind, key)
    if origin is Literal and value in arguments:
        return value
    if origin is Literal and isinstance(value, bool):
        # YAML has read one of these words as true or false.
        for word in ("on", "yes") if value else ("off", "no"):
            if word in arguments:
                return word
    if len(_options(kind)) > 1:
        return _convert_to_one_of(value, arguments, key)
    if kind is bool:
        return str2bool(value)
    if kind in (int, float):
        return _number(value, kind)
    if (origin or kind) in (list, tuple, Sequence) and isinstance(value, list | tuple):
        fixed = origin is tuple and Ellipsis not in arguments
        kinds = arguments if fixed else (arguments[:1] or (Any,)) * len(value)
        items = [_convert(item, item_kind, key) for item, item_kind in zip(value, kinds, strict=True)]
        return items if (origin or kind) is list else tuple(items)
    if (origin or kind) in (dict, Mapping) and isinstance(value, Mapping):
        return {name: _convert(item, arguments[1] if arguments else Any, key) for name, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return parse_settings(kind, value, f"{key}.")
    if origin is not Literal and isinstance(value, origin or kind):
        return value
    raise ValueError(value)


def _convert_variable(value: Expanded, kind: Any, key: str) -> Any:
    """A variable holds text, which is read as it would be in an override."""
    if message := value.unset_message(key):
        raise SettingError(key, message)
    return _convert(parse_yaml(str(value), key)[0], kind, key)


def _convert_to_one_of(value: Any, options: Sequence[Any], key: str) -> Any:
    if types.NoneType in options and (value is None or (isinstance(value, str) and value.lower() in ("none", "null"))):
        return None
    for option in sorted(options, key=lambda option: option is not type(value)):
        try:
            return _convert(value, option, key)
        except SettingError:
            raise
        except (ValueError, TypeError):
            continue
    raise ValueError(value)


def _number(value: Any, kind: type) -> int | float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError(value)
    if kind is float:
        return float(value)
    if not float(value).is_integer():
        raise ValueError(value)
    return int(value) if isinstance(value, numbers.Integral) else int(float(value))

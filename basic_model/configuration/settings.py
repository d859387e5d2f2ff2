"""Typed settings: declared once in a dataclass, then checked and converted from YAML or the command line."""

import dataclasses
import functools
import math
import numbers
import operator
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import NoneType
from typing import Any, Literal, TypeVar

from basic_model.configuration.annotations import Annotation, choices_of, class_of, in_words, options_of
from basic_model.configuration.spellings import value_of
from basic_model.configuration.variables import Expanded
from basic_model.configuration.yaml_reader import parse_yaml
from basic_model.support.errors import InputError, suggest
from basic_model.support.text import str2bool

Settings = TypeVar("Settings")
# A setting's dotted key, which tells where it was written, and what is wrong with it.
Problem = tuple[str, str]

BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


class SettingError(InputError):
    """One or more bad settings, which are its `problems`. A `Settings` raises it in `__post_init__`.

    Args:
        key: The name of the setting, by which the error tells where it was written.
        message: Whole sentences that name the problem and the fix.
        *others: Further pairs of a key and a message.
    """

    def __init__(self, key: str, message: str, *others: Problem) -> None:
        self.key = key
        self.problems = [(key, message), *others]
        super().__init__("\n".join(text for _, text in self.problems))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (*self.problems[0], *self.problems[1:])


class Problems:
    """Gathers bad settings, so that all are told at once."""

    def __init__(self, found: Iterable[Problem] = ()) -> None:
        self.found = list(found)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note a SettingError of the block, and go on after it."""
        try:
            yield
        except SettingError as error:
            self.found += [problem for problem in error.problems if problem not in self.found]

    def refuse_any(self) -> None:
        """Raise one SettingError with all that were found, if any were."""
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
    affects_learning: bool = True,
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
        affects_learning: If False, `plot` and `compare` take runs that differ in it for repeats of one config.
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
    metadata = {"doc": doc, "adjustable": adjustable, "affects_learning": affects_learning, **bounds}
    if formerly is not dataclasses.MISSING:
        metadata["formerly"] = formerly
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def setting_names(cls: Any) -> list[str]:
    """The settings of a dataclass, or of an instance of one."""
    return [field.name for field in dataclasses.fields(cls) if field.init]


def declaration(cls: type, name: str) -> Mapping[str, Any]:
    """What `setting` was given for a field, in `cls` or in the nearest base that used it."""
    for base in cls.__mro__:
        field = vars(base).get("__dataclass_fields__", {}).get(name)
        if field and "doc" in field.metadata:
            return field.metadata
    return {}


def neutral_settings(cls: type) -> list[str]:
    """The settings that are declared not to affect learning."""
    return [name for name in setting_names(cls) if not declaration(cls, name).get("affects_learning", True)]


def default_of(cls: Any, name: str) -> Any:
    """The default of a setting, which is `dataclasses.MISSING` if it is required."""
    field = cls.__dataclass_fields__[name]
    if field.default_factory is dataclasses.MISSING:
        return field.default
    return field.default_factory()


def changed_settings(settings: object) -> list[str]:
    """The names of the settings that differ from their defaults."""
    return [name for name in setting_names(settings) if getattr(settings, name) != default_of(settings, name)]


def former_values(cls: type) -> dict[str, Any]:
    """For each setting that declares `formerly`, the value that it has in a stored run which lacks it."""
    declarations = {name: declaration(cls, name) for name in setting_names(cls)}
    return {name: declared["formerly"] for name, declared in declarations.items() if "formerly" in declared}


class ParsedArgs(dict[str, Any]):
    """A model's `args`, made of `settings` that have been parsed, so that the model needn't parse them again."""

    def __init__(self, settings: Any, /, **others: Any) -> None:
        super().__init__({name: getattr(settings, name) for name in setting_names(settings)}, **others)
        self.settings = settings


def already_parsed(cls: type[Settings], args: Mapping[str, Any]) -> Settings | None:
    """The instance of `cls` that `args` were made of, unless a subclass's constructor has changed one of them."""
    if not (isinstance(args, ParsedArgs) and isinstance(args.settings, cls)):
        return None
    if all(name in args and args[name] is getattr(args.settings, name) for name in setting_names(cls)):
        return args.settings
    return None


def parse_settings(cls: type[Settings], values: Mapping[str, Any], prefix: str = "") -> Settings:
    """Build the dataclass `cls` from loose values, or raise a SettingError that names each bad one after `prefix`."""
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
    """Build `cls` from those values that are good, if they are enough, and add the bad ones to `problems`.

    `advise` may know what was meant by an unknown name. Otherwise the most similar setting is suggested.
    """
    names = setting_names(cls)
    own = _own_settings(cls, values)
    good = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        with problems.gathering():
            if name not in names:
                raise SettingError(key, f"Unknown setting {key!r}. {advise(name) or suggest(name, names)}")
            good[name] = parse_setting(cls, name, value, key, inherits_bounds=name not in own)

    required = [name for name in names if default_of(cls, name) is dataclasses.MISSING]
    for name in required:
        if name not in values:
            problems.found.append((prefix + name, f"The setting {prefix}{name} is missing. Add it."))
    if not all(name in good for name in required):
        return None
    try:
        return cls(**good)
    except SettingError as error:
        # Its `__post_init__` knows no prefix, and may miss a value that has been refused above.
        refused = values.keys() - good.keys()
        problems.found += [(prefix + name, message) for name, message in error.problems if name not in refused]
        return None


def _own_settings(cls: type, values: Mapping[str, Any]) -> Sequence[object]:
    """The names in an agent's `own_settings`. A value that is no list is refused when it is parsed."""
    own = values.get("own_settings", getattr(cls, "own_settings", ()))
    return own if isinstance(own, list | tuple) else ()


def parse_setting(cls: Any, name: str, value: object, key: str, inherits_bounds: bool = True) -> Any:
    """Convert `value` to the type of the field `name`, and check its bounds. Errors call it `key`."""
    annotation = _annotations(cls)[name]
    try:
        result = _converted(value, annotation, key)
    except SettingError:
        raise
    except (ValueError, TypeError, OverflowError):
        message = f"{key} must be {in_words(annotation)}, but is {value!r:.80}. {_hint(value, annotation)}"
        raise SettingError(key, message.rstrip()) from None

    declared = declaration(cls, name) if inherits_bounds else cls.__dataclass_fields__[name].metadata
    items = result if isinstance(result, list | tuple) else [result]
    for item in items:
        if isinstance(item, numbers.Real):
            _check_bounds(item, declared, annotation, key)
    return result


@functools.lru_cache(maxsize=64)
def _annotations(cls: type) -> dict[str, Annotation]:
    return typing.get_type_hints(cls)


def _check_bounds(number: numbers.Real, declared: Mapping[str, Any], annotation: Annotation, key: str) -> None:
    for bound, holds in BOUNDS.items():
        limit = declared.get(bound)
        if limit is not None and not holds(number, limit):
            message = f"{key} must be {bound.replace('_', ' ')} {limit}, not {number}."
            if number == 0 and NoneType in options_of(annotation):
                message += " Use null to turn it off."
            raise SettingError(key, message)


def _hint(value: object, annotation: Annotation) -> str:
    if isinstance(value, str) and choices_of(annotation):
        advice = suggest(value, map(str, choices_of(annotation)))
        # The message lists the choices already, so only a guess at the right one adds to it.
        return advice if advice.endswith("?") else ""
    # The RL Baselines3 Zoo writes a linear schedule so.
    if isinstance(value, str) and value.startswith("lin_"):
        return f"Write {value[4:]:.20}, and set lr_decay (for clip_range, clip_decay) to linear."
    if isinstance(value, numbers.Number) and str in options_of(annotation):
        return "Put it in quotes."
    return ""


def _converted(value: Any, annotation: Annotation, key: str) -> Any:
    """`value` as the first option of `annotation` that it can be, or else a ValueError. Its own type goes first."""
    options = options_of(annotation)
    if annotation is Any:
        return value
    if isinstance(value, Expanded) and str not in options:
        if message := value.unset_message(key):
            raise SettingError(key, message)
        # A variable holds text, which is read as it would be in an override.
        value = parse_yaml(str(value), key)
    if NoneType in options and isinstance(value, str) and value.lower() in ("none", "null"):
        return None
    for option in sorted(options, key=lambda option: option is not type(value)):
        try:
            return _converted_to(option, value, key)
        except SettingError:
            raise
        except (ValueError, TypeError):
            continue
    raise ValueError(value)


def _converted_to(option: Annotation, value: Any, key: str) -> Any:
    cls, arguments = class_of(option), typing.get_args(option)
    if cls is Any:
        return value
    if cls is Literal:
        return _choice(value, arguments)
    if cls is bool:
        return str2bool(value)
    if cls in (int, float):
        return _number(value, cls)
    if cls in (list, tuple, Sequence) and isinstance(value, list | tuple):
        return _sequence(value, cls, arguments, key)
    if cls in (dict, Mapping) and isinstance(value, Mapping):
        of_values = arguments[1] if arguments else Any
        return {name: _converted(item, of_values, key) for name, item in value.items()}
    if dataclasses.is_dataclass(cls) and isinstance(value, Mapping):
        return parse_settings(option, value, f"{key}.")
    if isinstance(value, cls):
        return value
    raise ValueError(value)


def _choice(value: object, choices: Sequence[object]) -> object:
    if value in choices:
        return value
    for choice in choices:
        # YAML has read a choice such as `off` as false.
        if isinstance(value, bool) and value_of(str(choice)) is value:
            return choice
    raise ValueError(value)


def _number(value: Any, cls: type) -> int | float:
    number = float(value)
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError(value)
    if cls is float:
        return number
    if not number.is_integer():
        raise ValueError(value)
    # A float can't hold every large whole number.
    return int(value) if isinstance(value, numbers.Integral) else int(number)


def _sequence(values: Sequence[object], cls: type, arguments: Sequence[Annotation], key: str) -> Sequence[object]:
    if not arguments:
        arguments = [Any] * len(values)
    elif cls is not tuple or Ellipsis in arguments:
        arguments = [arguments[0]] * len(values)
    items = [_converted(value, argument, key) for value, argument in zip(values, arguments, strict=True)]
    return items if cls is list else tuple(items)

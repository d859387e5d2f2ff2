"""What a function's signature says of its arguments, where YAML can't say it: text or a value, a tuple or a list."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

_EMPTY = inspect.Parameter.empty


@dataclass(frozen=True)
class Declared:
    """An argument's annotation and default. Either may be missing."""

    annotation: Any = _EMPTY
    default: Any = _EMPTY

    @property
    def annotated_types(self) -> set[type]:
        found: set[type] = set()
        for option in _options(self.annotation):
            if typing.get_origin(option) is Literal:
                found |= set(map(type, typing.get_args(option)))
            elif isinstance(kind := typing.get_origin(option) or option, type):
                found.add(str if issubclass(kind, str) else kind)
        return found - {_EMPTY, Any, object}

    @property
    def types(self) -> set[type]:
        if self.default is _EMPTY:
            return self.annotated_types
        return self.annotated_types | {type(self.default)}

    @functools.cached_property
    def is_only_text(self) -> bool:
        """By its annotation. A default such as "auto" often stands beside numbers."""
        return str in self.annotated_types and self.types <= {str, types.NoneType}

    @functools.cached_property
    def is_only_numeric(self) -> bool:
        """By its annotation: a number or a bool."""
        return bool(self.annotated_types) and self.types <= {bool, int, float, types.NoneType}

    @property
    def takes_tuple(self) -> bool:
        annotation = str(self.annotation).lower()
        return (isinstance(self.default, tuple) or "tuple" in annotation) and "list" not in annotation

    @property
    def of_items(self) -> "Declared":
        """What is declared of a list's items, or of a mapping's values."""
        for option in _options(self.annotation):
            arguments = [item for item in typing.get_args(option) if item is not Ellipsis]
            if not arguments or typing.get_origin(option) is Literal:
                continue
            is_mixed_tuple = typing.get_origin(option) is tuple and any(item != arguments[0] for item in arguments)
            if not is_mixed_tuple:
                return Declared(arguments[-1])
        return Declared()

    def has_choice(self, text: str) -> bool:
        literals = [option for option in _options(self.annotation) if typing.get_origin(option) is Literal]
        return any(text in typing.get_args(option) for option in literals)


def declared_arguments(function: Callable[..., Any]) -> dict[str, Declared]:
    """By name. A class that hands `**kwargs` on to its base has that one's arguments too."""
    constructors = [vars(base).get("__init__") for base in getattr(function, "__mro__", ())]
    found: dict[str, Declared] = {}
    for candidate in [function, *filter(None, constructors)]:
        parameters = _parameters(candidate)
        for parameter in parameters:
            found.setdefault(parameter.name, Declared(_evaluated(parameter.annotation), parameter.default))
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # An annotation that is text may name what is imported only for type checkers, and compiled code has no signature.
    for evaluates in True, False:
        try:
            return list(inspect.signature(function, eval_str=evaluates).parameters.values())
        except Exception:
            continue
    return []


def _evaluated(annotation: Any) -> Any:
    if not isinstance(annotation, str):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"argument": annotation})
    try:
        return typing.get_type_hints(holder, dict(vars(typing)))["argument"]
    except Exception:
        return annotation


def _options(annotation: Any) -> Iterator[Any]:
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        yield from _options(typing.get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for option in typing.get_args(annotation):
            yield from _options(option)
    else:
        yield annotation

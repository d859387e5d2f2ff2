"""Rebuilding the containers of a state in their own types, and finding a stored type among the loaded classes."""

import copy
import functools
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from basic_model.support.errors import InputError

SEQUENCES = (list, tuple, deque)
CONTAINERS = (dict, *SEQUENCES)
_BASES = (OrderedDict, defaultdict, dict, deque, list, tuple, set, frozenset)


class UntypedDict(dict[Any, Any]):
    """A stored dict whose type isn't known. It takes the type of the dict that it is restored into."""


def lost_default() -> NoReturn:
    """The factory of a stored defaultdict whose own was a function, until it is restored into one that has that."""
    raise InputError(
        "This defaultdict was restored without its factory, as a checkpoint holds no code. "
        "Make the defaultdict before restoring, or set its default_factory afterwards."
    )


@functools.lru_cache(maxsize=256)
def look_alike(name: str, fields: tuple[str, ...]) -> type:
    """Stands for a namedtuple whose class isn't loaded. Importing that would run code named by a file."""
    return namedtuple(name, fields, rename=True, module=__name__)


def is_stand_in(value: object) -> bool:
    """Whether it was loaded in place of a container of some other type."""
    return type(value).__module__ == __name__ or getattr(value, "default_factory", None) is lost_default


def loaded_subclass(base: type, module: str, name: str, fits: Callable[[type], bool] = lambda _: True) -> type | None:
    """The latest subclass with that qualified name. Its module may have another name, as a script has if imported."""
    found = [cls for cls in _subclasses(base) if cls.__qualname__ == name and cls.__module__ != __name__ and fits(cls)]
    in_module = [cls for cls in found if cls.__module__ == module]
    return next(reversed(in_module or found), None)


def base_of(container: object) -> type:
    """The built-in container that it is, or that its class derives from."""
    return next(base for base in _BASES if isinstance(container, base))


def has_attributes(container: object) -> bool:
    """Whether it holds more than its items, so that only its own class can make another."""
    attributes = getattr(container, "__dict__", None)
    return bool(attributes or attributes is container or getattr(container, "__slots__", None))


def items_of(container: Any) -> Iterable[tuple[Any, Any]]:
    """Its items, each with its key or its position."""
    return container.items() if isinstance(container, dict) else enumerate(container)


def map_items(function: Callable[[Any], Any], container: Any) -> Any:
    """A container of the same type, with the result for each item."""
    return refilled(container, {key: function(item) for key, item in items_of(container)})


def refilled(container: Any, items: dict[Any, Any]) -> Any:
    """A container of the same type that holds `items`, which are by key or by position."""
    if has_attributes(container):
        return refilled_by_its_class(container, items)
    return built_as(type(container), container, items)


def refilled_by_its_class(container: Any, items: dict[Any, Any]) -> Any:
    """As `refilled`, through the container's own methods. It must not be of a class that a file has named."""
    if isinstance(container, tuple):
        return built_as(type(container), container, items)
    result = copy.copy(container)
    result.clear()
    if not isinstance(result, dict):
        result.extend(items.values())
        return result
    for key, item in items.items():
        result[key] = item
    if getattr(container, "__dict__", None) is container:  # a dict whose keys are its attributes
        result.__dict__ = result
    return result


def built_as(cls: type, model: Any, items: dict[Any, Any]) -> Any:
    """An instance of `cls` that holds `items`, with the `maxlen` or factory of `model`. No code of `cls` runs."""
    base: Any = base_of(model)
    if base in (tuple, frozenset):
        try:
            return base.__new__(cls, items.values())
        except TypeError:  # a class written in C, such as that of time.localtime()
            return base(items.values())
    result = base.__new__(cls)
    if base is deque:
        deque.__init__(result, items.values(), model.maxlen)
    elif base in (list, set):
        base.__init__(result, items.values())
    else:
        for key, item in items.items():
            base.__setitem__(result, key, item)
    if base is defaultdict:
        result.default_factory = model.default_factory
    return result


def _subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        yield cls
        yield from _subclasses(cls)

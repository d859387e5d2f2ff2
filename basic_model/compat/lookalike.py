"""Modules that stand in for an old library's, and say what they lack."""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

ADVICE = "docs/porting.md says what works."


class Later:
    """A member that is made when it is first used."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make


def lookalike(name: str, members: Mapping[str, Any], base: Any = None) -> ModuleType:
    """A package with `members`, and after them those of `base`. It is a plain module, so cloudpickle takes it."""
    module = ModuleType(name)

    def get(member: str) -> Any:
        if isinstance(members.get(member), Later):
            setattr(module, member, members[member].make())
            return getattr(module, member)
        if member == "__all__":
            return [item for item in dir(module) if not item.startswith("_")]
        if base is None or member.startswith("_") or not hasattr(base, member):
            raise AttributeError(f"{name.replace('basic_model.compat.', '')}.{member} isn't supported; {ADVICE}")
        return getattr(base, member)

    vars(module).update(__path__=[], __getattr__=get, __dir__=lambda: sorted({*members, *dir(base or ())}))
    vars(module).update({member: value for member, value in members.items() if not isinstance(value, Later)})
    return module


def exports_of(name: str, *sources: str) -> Later:
    """A lookalike `name` of all that some of our modules export."""

    def make() -> ModuleType:
        modules = map(importlib.import_module, sources)
        return lookalike(name, {member: getattr(module, member) for module in modules for member in module.__all__})

    return Later(make)


def lacking(*arguments: str) -> Callable[[Function], Function]:
    """The function keeps these arguments in its signature, but refuses any value other than their defaults."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            for name in arguments:
                default = signature.parameters[name].default
                if name in given and not (type(given[name]) is type(default) and given[name] == default):
                    raise NotImplementedError(f"{function.__name__}'s argument {name} isn't supported; {ADVICE}")
            return function(*args, **kwargs)

        vars(checked)["lacking"] = arguments
        return checked

    return decorate

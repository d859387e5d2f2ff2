"""Modules that stand in for an old library's, and say what they lack."""

import abc
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from basic_model.support.extras import install_advice

Function = TypeVar("Function", bound=Callable[..., Any])

ADVICE = (
    'see "What doesn\'t work" in docs/porting.md for what to use in its place. '
    "`basic-model run --check SCRIPT` lists all such names at once."
)
_IN_THE_EXTRA = ("decorator", "tensorflow_estimator", "scipy", "pygame", "imageio")


class Later:
    """A member of a lookalike that is made when it is first used, or at each use if it `varies`."""

    def __init__(self, make: Callable[[], Any], varies: bool = False) -> None:
        self.make, self.varies = make, varies


class Moved:
    """An object whose attributes are names that have moved. A source is imported only when one of its names is used.

    A key of `sources` is `module` or `module:attribute`. With a dot in front it is in this package, so `.tf:nn` is
    1.15's `tf.nn`. Its value lists names, with spaces between them. Each is `name`, `old=new`, `old=` for the source
    itself, or `*` for all that the source has. The first source that has a name wins.
    """

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.__entries = [(source, entry) for source, entries in sources.items() for entry in entries.split()]

    def __getattr__(self, name: str) -> Any:
        # Copying and pickling ask for these before `__init__` has run.
        if name.startswith(("__", "_Moved__")):
            raise AttributeError(name)
        for source, entry in self.__entries:
            if entry == f"{name}=":
                return load(source)
            if entry.startswith(f"{name}="):
                return getattr(load(source), entry.partition("=")[2])
            if entry == name or (entry == "*" and hasattr(load(source), name)):
                return getattr(load(source), name)
        raise AttributeError(name)

    def __dir__(self) -> list[str]:
        names = []
        for source, entry in self.__entries:
            if entry == "*":
                names += _public_names(load(source))
            else:
                names.append(entry.partition("=")[0])
        return names


class Missing(abc.ABCMeta):
    """Stands for a function or class that isn't supported. It can be imported and subclassed, and raises if used."""

    old_name: str

    @staticmethod
    @functools.cache
    def named(old_name: str) -> "Missing":
        module, _, name = old_name.rpartition(".")
        return Missing(name, (), {"old_name": old_name, "__module__": module})

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(unsupported(cls.old_name))

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(unsupported(f"{cls.old_name}.{name}"))


def load(source: str) -> Any:
    """Import and return `module` or `module:attribute`. With a dot in front, the module is in this package."""
    if source.startswith("."):
        source = f"{__package__}{source}"
    if ":" not in source:
        # Without the colon, a module that fails to import would be looked for as an attribute.
        source += ":"
    try:
        return pkgutil.resolve_name(source)
    except ModuleNotFoundError as error:
        if error.name not in _IN_THE_EXTRA:
            raise
        raise ImportError(f"{error.name} isn't installed. {install_advice('tf1')}") from None


def _public_names(source: Any) -> list[str]:
    return getattr(source, "__all__", None) or [name for name in dir(source) if not name.startswith("_")]


def lookalike(name: str, members: Mapping[str, Any], base: Any = None) -> ModuleType:
    """Make a package that has `members`, and looks up any other name in `base`.

    It is a plain module, so cloudpickle takes it.
    """
    module = ModuleType(name)

    def get(member: str) -> Any:
        later = members.get(member)
        if isinstance(later, Later) and later.varies:
            return later.make()
        if isinstance(later, Later):
            return vars(module).setdefault(member, later.make())
        if member == "__all__":
            return [item for item in dir(module) if not item.startswith("_")]
        if base is None or member.startswith("__") or not hasattr(base, member):
            raise AttributeError(unsupported(f"{name.replace('basic_model.compat.', '')}.{member}"))
        return getattr(base, member)

    def names() -> list[str]:
        inherited = dir(base) if base else []
        return sorted({*members, *inherited})

    vars(module).update(__path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    vars(module).update(__getattr__=get, __dir__=names)
    vars(module).update({member: value for member, value in members.items() if not isinstance(value, Later)})
    return module


def package(name: str, sources: Mapping[str, str], files: str = "", **members: Any) -> ModuleType:
    """Make a lookalike with `members` and the names of `Moved(sources)`, and the modules that it was once split into.

    `files` lists those modules, with spaces between them. Each has all of the package's names, and all of the other
    `files`, so an import by any of the old paths works.
    """
    whole = lookalike(name, {**{file: Later(lambda: part) for file in files.split()}, **members}, Moved(sources))
    vars(whole)["__dir__"] = lambda: sorted({*members, *dir(Moved(sources))})
    # It is a module of its own, as importing `a.b.c` overwrites the `c` of `a.b`.
    part = lookalike(name, {}, whole)
    return whole


def unsupported(what: str) -> str:
    """The message for an error about something that isn't supported."""
    return f"{what} isn't supported; {ADVICE}"


def missing_from_the_wheel(library: str) -> str:
    """The message for a library that the build should have put into our wheel."""
    return (
        f"{library} is missing from this installation of basic-model. pip adds it when it builds the package, unless "
        "it is given --no-build-isolation. In basic-model's folder: pip install '.[tf1]'"
    )


def lacking(*arguments: str) -> Callable[[Function], Function]:
    """A decorator for a function that has these arguments in its signature, but supports only their defaults."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            for name in arguments:
                default = signature.parameters[name].default
                value = given.get(name, default)
                # A tensor or an array is never a default, and `!=` would compare its entries.
                is_plain = isinstance(value, int | float | str | None)
                if not is_plain or value != default:
                    raise NotImplementedError(unsupported(f"{function.__qualname__}'s argument {name}"))
            return function(*args, **kwargs)

        vars(checked)["lacking"] = arguments
        return checked

    return decorate

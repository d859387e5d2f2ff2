"""Finding the environment and the wrappers that a config's `env:` section names, and checking their arguments."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from basic_model.configuration import user_code
from basic_model.configuration.arguments import as_passed
from basic_model.configuration.config import ATARI_ID
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.configuration.settings import Problems, SettingError
from basic_model.envs.compiled import sources
from basic_model.envs.games import registry
from basic_model.support.errors import suggest
from basic_model.support.extras import import_extra, install_advice

Arguments = dict[str, Any]
# An id that Gymnasium knows, or a spec around the user's own class or function.
Target = EnvSpec | str

NEEDS_VECTORIZED = "env.name gives a vector environment. Add env.vectorized: true."
_ARGUMENTS_OF_MAKE = (sources.LIMIT, "disable_env_checker")
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


class Creation(NamedTuple):
    """The arguments of `gymnasium.make`, or of `make_vec`."""

    target: Target
    kwargs: Arguments


def check_references(settings: EnvSettings) -> None:
    """Find the environment and its wrappers, and check their arguments' names, without making any."""
    problems = Problems()
    with problems.gathering():
        if names_graph_env(settings):
            graph_creation(settings)
        else:
            creation(settings)
    for wrapper in settings.wrappers:
        with problems.gathering():
            wrapping(wrapper, settings)
    problems.refuse_any()


def target_of(settings: EnvSettings) -> Target:
    name = settings.name
    if name.endswith(".py"):
        raise SettingError("env.name", f"env.name must also name the class in that file, as in {name}:MyEnv.")
    module, target = None, name
    if ":" in name:
        module, target = user_code.load_module(name, "env.name")
    if callable(getattr(module, target, None)):
        return EnvSpec(target, entry_point=getattr(module, target))
    if target not in gym.registry and (settings.atari or ATARI_ID.search(target)):
        # Importing it registers the games.
        import_extra("ale_py", "atari")
    if any(target in (key, key.rpartition("-v")[0]) for key in gym.registry):
        return target
    if game := registry.spec_of(target):
        return game
    # Gymnasium says why it isn't there.
    with naming_faults(name, target, module):
        gym.spec(target)
    return target


def registered_spec(settings: EnvSettings) -> EnvSpec | None:
    target = target_of(settings)
    return gym.registry.get(target) if isinstance(target, str) else None


def names_graph_env(settings: EnvSettings) -> bool:
    """Whether `env.name` is a compiled environment, as far as can be told without calling a function."""
    if settings.name.startswith(sources.GYMNAX_PREFIX):
        return True
    target = target_of(settings)
    return isinstance(target, EnvSpec) and sources.is_compiled(target.entry_point)


def takes_argument(settings: EnvSettings, name: str) -> bool:
    """Whether `env.name` is a class or function that takes an argument of this name."""
    target = target_of(settings)
    return isinstance(target, EnvSpec) and _takes(cast(Any, target.entry_point), name)


def creation(settings: EnvSettings) -> Creation:
    target = target_of(settings)
    spec = gym.registry.get(target) if isinstance(target, str) else target
    creator: Any = spec and (spec.entry_point or spec.vector_entry_point)
    if isinstance(creator, str):
        with naming_faults(settings.name, target):
            creator = load_env_creator(creator)
    kwargs = as_passed(settings.kwargs, creator)
    if spec is None or not spec.entry_point:
        return Creation(target, kwargs)
    if is_vector(settings):
        if isinstance(target, EnvSpec):
            _check_vector_creator(creator, spec, kwargs)
        return Creation(target, kwargs)

    if isinstance(creator, type) and issubclass(creator, VectorEnv):
        raise SettingError("env.name", NEEDS_VECTORIZED)
    if _needs_the_limit(creator, spec, kwargs):
        # `gymnasium.make` keeps that argument for its own wrapper, but hands on those of a spec.
        with_limit = spec.kwargs | {sources.LIMIT: kwargs[sources.LIMIT]}
        target = spec = dataclasses.replace(spec, entry_point=creator, kwargs=with_limit)
    checked_arguments(creator, 0, spec.kwargs | constructor_arguments(kwargs), "env.kwargs")
    return Creation(target, kwargs)


def graph_creation(settings: EnvSettings) -> tuple[Any, Arguments]:
    """The class or function, or None for an id of Gymnax, and its arguments."""
    if settings.name.startswith(sources.GYMNAX_PREFIX):
        return None, as_passed(settings.kwargs)
    creator: Any = cast(EnvSpec, target_of(settings)).entry_point
    if sources.is_gymnax_class(creator):
        return creator, as_passed(settings.kwargs, creator)
    return creator, creation(dataclasses.replace(settings, vectorized=False)).kwargs


def wrapping(entry: WrapperSettings, settings: EnvSettings) -> tuple[Callable[..., Any], Arguments]:
    """The class or function of one of `env.wrappers`, and its arguments."""
    reference = entry.name
    if ":" not in reference:
        home = "gymnasium.wrappers.vector" if is_vector(settings) else "gymnasium.wrappers"
        reference = f"{home}:{reference.rpartition('.')[2]}"
    wrapper = user_code.load(reference, "env.wrappers")
    if settings.atari and wrapper is gym.wrappers.AtariPreprocessing:
        problem = "env.atari does the preprocessing already, so env.wrappers can't have AtariPreprocessing too"
        raise SettingError("env.wrappers", f"{problem}. To preprocess by your own wrappers, set env.atari: false.")
    if is_vector(settings) and isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper):
        problem = f"With env.vectorized, {wrapper.__name__} must be a gymnasium.vector.VectorWrapper"
        raise SettingError("env.wrappers", f"{problem}. Or wrap each copy in the function that env.name gives.")
    return wrapper, checked_arguments(wrapper, 1, as_passed(entry.kwargs, wrapper), "env.wrappers")


def is_vector(settings: EnvSettings) -> bool:
    return settings.vectorized and not settings.atari


def constructor_arguments(kwargs: Arguments) -> Arguments:
    return {key: value for key, value in kwargs.items() if key not in _ARGUMENTS_OF_MAKE}


def is_shorter(own_limit: object, kwargs: Arguments) -> bool:
    """Whether an environment's own time limit would cut short the one that `kwargs` ask for."""
    wanted = kwargs.get(sources.LIMIT)
    return isinstance(own_limit, int | float) and isinstance(wanted, int | float) and 0 < own_limit < wanted


def checked_arguments(function: Callable[..., Any], leading: int, kwargs: Arguments, key: str) -> Arguments:
    """Check `kwargs` before the call, to tell a misspelt setting from a TypeError inside the user's code.

    Args:
        function: What they are for.
        leading: The number of arguments that come before them.
        kwargs: They are returned as they are.
        key: The setting that holds them.
    """
    signature = inspect.signature(function)
    try:
        signature.bind(*[None] * leading, **kwargs)
    except TypeError as error:
        names = list(signature.parameters)[leading:]
        problem = f"{key} for {getattr(function, '__name__', function)}: {error}."
        unknown = [name for name in kwargs if name not in names]
        if unknown:
            raise SettingError(f"{key}.{unknown[0]}", f"{problem} {suggest(unknown[0], names)}") from None
        raise SettingError(key, f"{problem} Add it to the kwargs.") from None
    return kwargs


@contextmanager
def naming_faults(name: str, target: Target, module: ModuleType | None = None) -> Iterator[None]:
    """Turn Gymnasium's errors into those of the setting `env.name`."""
    try:
        yield
    except (gym.error.NameNotFound, gym.error.NamespaceNotFound):
        raise SettingError("env.name", f"Unknown env.name {target!r}. {_advice_on_name(target, module)}") from None
    except gym.error.DependencyNotInstalled as error:
        home = str(getattr(gym.registry.get(str(target)), "entry_point", ""))
        extras = [extra for package, extra in _EXTRAS.items() if home.startswith(package)]
        advice = install_advice(extras[0]) if extras else str(error)
        raise SettingError("env.name", f"{name} lacks its simulator. {advice}") from None
    except gym.error.Error as error:
        raise SettingError("env.name", f"env.name {name!r} can't be made: {error}") from None


def _advice_on_name(target: Target, module: ModuleType | None) -> str:
    if module:
        own = [key for key, item in vars(module).items() if isinstance(item, type) and issubclass(item, gym.Env)]
        return suggest(target, own or gym.registry)
    advice = f"If a package or a file registers it as it is imported, name that too, as in my_package:{target}."
    nearest = suggest(target, [*gym.registry, *registry.known_ids()])
    if "/" in str(target) and not registry.known_ids():
        advice += f" A game of PettingZoo needs that package. {install_advice('games')}"
    return f"{nearest} {advice}" if nearest.endswith("?") else advice


def _needs_the_limit(creator: Callable[..., Any], spec: EnvSpec, kwargs: Arguments) -> bool:
    """Whether a constructor's own `max_episode_steps` has no value, or one that would cut the wanted limit short."""
    parameter = inspect.signature(creator).parameters.get(sources.LIMIT)
    if parameter is None or sources.LIMIT not in kwargs:
        return False
    own = spec.kwargs.get(sources.LIMIT, parameter.default)
    return own is parameter.empty or is_shorter(own, kwargs)


def _check_vector_creator(creator: Callable[..., Any], spec: EnvSpec, kwargs: Arguments) -> None:
    if "num_envs" in kwargs:
        raise SettingError("env.kwargs.num_envs", "env.kwargs can't have num_envs. Set env.n_envs.")
    if not _takes(creator, "num_envs"):
        problem = f"With env.vectorized, {spec.id} is called with num_envs, which it doesn't take"
        raise SettingError("env.vectorized", f"{problem}. Add that argument; or if it is one environment, remove this.")
    checked_arguments(creator, 0, kwargs | {"num_envs": 1}, "env.kwargs")


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(item.name == name or item.kind is item.VAR_KEYWORD for item in parameters)

"""Making one Gymnasium environment from a config's `env:` section."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from basic_model.configuration import user_code
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.configuration.settings import Problems, SettingError
from basic_model.support.errors import suggest
from basic_model.support.extras import import_extra, install_advice

_ATARI_ID = re.compile("^ALE/|NoFrameskip-v")
_ARGUMENTS_OF_MAKE = ("max_episode_steps", "disable_env_checker")
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def make_env(settings: EnvSettings) -> gym.Env:
    check_references(settings)
    target, kwargs = _creation(settings)
    with _naming_faults(settings.name, target):
        env = gym.make(target, **kwargs)
    try:
        for wrapper, arguments in map(_wrapping, settings.wrappers):
            env = wrapper(env, **arguments)
    except BaseException:
        env.close()
        raise
    return env


def check_references(settings: EnvSettings) -> None:
    """Find the environment and its wrappers, and check their arguments' names, without making any."""
    problems = Problems()
    with problems.gathering():
        _creation(settings)
    for wrapper in settings.wrappers:
        with problems.gathering():
            _wrapping(wrapper)
    problems.refuse_any()


def _creation(settings: EnvSettings) -> tuple[EnvSpec | str, dict[str, Any]]:
    """The arguments of `gymnasium.make`."""
    target = _target(settings.name)
    spec = gym.registry.get(target) if isinstance(target, str) else target
    if spec is None or not spec.entry_point:
        return target, settings.kwargs
    with _naming_faults(settings.name, target):
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    own = {key: value for key, value in settings.kwargs.items() if key not in _ARGUMENTS_OF_MAKE}
    checked = _checked_arguments(creator, 0, {**spec.kwargs, **own}, "env.kwargs")
    return target, settings.kwargs | {key: checked[key] for key in own}


def _target(name: str) -> EnvSpec | str:
    if name.endswith(".py"):
        raise SettingError("env.name", f"env.name must also name the class in that file, as in {name}:MyEnv.")
    module, target = user_code.load_module(name, "env.name") if ":" in name else (None, name)
    if callable(getattr(module, target, None)):
        return EnvSpec(target, entry_point=getattr(module, target))
    if target not in gym.registry and _ATARI_ID.search(target):
        import_extra("ale_py", "atari")  # which registers them
    if target not in gym.registry and not any(key.rpartition("-v")[0] == target for key in gym.registry):
        with _naming_faults(name, target, module):
            gym.spec(target)  # which says why not
    return target


def _wrapping(settings: WrapperSettings) -> tuple[Callable[..., gym.Env], dict[str, Any]]:
    reference = settings.name if ":" in settings.name else f"gymnasium.wrappers:{settings.name.rpartition('.')[2]}"
    wrapper = user_code.load(reference, "env.wrappers")
    return wrapper, _checked_arguments(wrapper, 1, settings.kwargs, "env.wrappers")


@contextmanager
def _naming_faults(name: str, target: EnvSpec | str, module: ModuleType | None = None) -> Iterator[None]:
    try:
        yield
    except gym.error.NameNotFound:
        advice = suggest(target, _likely_names(module))
        raise SettingError("env.name", f"Unknown env.name {target!r}. {advice}") from None
    except gym.error.DependencyNotInstalled as error:
        home = str(getattr(gym.registry.get(str(target)), "entry_point", ""))
        extra = next((extra for package, extra in _EXTRAS.items() if home.startswith(package)), None)
        advice = install_advice(extra) if extra else str(error)
        raise SettingError("env.name", f"{name} lacks its simulator. {advice}") from None
    except gym.error.Error as error:
        raise SettingError("env.name", f"env.name {name!r} can't be made: {error}") from None


def _likely_names(module: ModuleType | None) -> list[str]:
    """The environments of the user's own module, if it has any, or else the registered ones."""
    members = vars(module).items() if module else ()
    return [key for key, item in members if isinstance(item, type) and issubclass(item, gym.Env)] or list(gym.registry)


def _checked_arguments(function: Callable[..., Any], leading: int, kwargs: dict[str, Any], key: str) -> dict[str, Any]:
    """Before the call, to tell a misspelt setting from a TypeError inside the user's code."""
    signature = inspect.signature(function)
    try:
        signature.bind(*[None] * leading, **kwargs)
    except TypeError as error:
        names = list(signature.parameters)[leading:]
        unknown = next((name for name in kwargs if name not in names), None)
        advice = "Add it to the kwargs." if unknown is None else suggest(unknown, names)
        problem = f"{key} for {getattr(function, '__name__', function)}: {error}. {advice}"
        raise SettingError(key if unknown is None else f"{key}.{unknown}", problem) from None
    return {name: _as_declared(value, signature.parameters.get(name)) for name, value in kwargs.items()}


def _as_declared(value: Any, parameter: inspect.Parameter | None) -> Any:
    """YAML has no tuples, so a list stands for one where the function's signature asks for that."""
    if not isinstance(value, list) or parameter is None:
        return value
    annotation = str(parameter.annotation).lower()
    takes_tuple = isinstance(parameter.default, tuple) or "tuple" in annotation
    return tuple(value) if takes_tuple and "list" not in annotation else value

"""Making one environment from a config's `env:` section."""

import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium as gym

from basic_model.configuration import user_code
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.configuration.settings import SettingError
from basic_model.support.errors import suggest
from basic_model.support.extras import import_extra, install_advice

_ATARI_ID = re.compile("^ALE/|NoFrameskip-v")
_ARGUMENTS_OF_MAKE = ("max_episode_steps", "disable_env_checker")


def make_env(settings: EnvSettings) -> gym.Env:
    env = _unwrapped(settings.name, settings.kwargs)
    try:
        for wrapper in settings.wrappers:
            env = _wrapped(env, wrapper)
    except BaseException:
        env.close()
        raise
    return env


def _unwrapped(name: str, kwargs: dict[str, Any]) -> gym.Env:
    target: Any = name
    module = None
    if name.endswith(".py"):
        raise SettingError("env.name", f"env.name must also name the class in that file, as in {name}:MyEnv.")
    if ":" in name:
        module, target = user_code.load_module(name, "env.name")
        if callable(getattr(module, target, None)):
            target = gym.envs.registration.EnvSpec(target, entry_point=getattr(module, target))
    if isinstance(target, str) and target not in gym.registry and _ATARI_ID.search(target):
        import_extra("ale_py", "atari")  # which registers them
    try:
        spec = gym.spec(target) if isinstance(target, str) and target in gym.registry else target
        if not isinstance(spec, str) and spec.entry_point:
            creator = spec.entry_point
            creator = gym.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator
            own = {key: value for key, value in kwargs.items() if key not in _ARGUMENTS_OF_MAKE}
            _check_arguments(creator, (), {**spec.kwargs, **own}, "env.kwargs")
        return gym.make(target, **kwargs)
    except gym.error.NameNotFound:
        raise SettingError(
            "env.name", f"Unknown env.name {target!r}. {suggest(target, _likely_names(module))}"
        ) from None
    except gym.error.DependencyNotInstalled as error:
        extra = next((extra for extra in ("box2d", "mujoco") if extra in str(error).lower()), None)
        raise SettingError(
            "env.name", f"{name} lacks its simulator. {install_advice(extra) if extra else error}"
        ) from None
    except gym.error.Error as error:
        raise SettingError("env.name", f"env.name {name!r} can't be made: {error}") from None


def _likely_names(module: ModuleType | None) -> list[str]:
    """The environments of the user's own module, if it has any, or else the registered ones."""
    members = vars(module).items() if module else ()
    return [key for key, item in members if isinstance(item, type) and issubclass(item, gym.Env)] or list(gym.registry)


def _wrapped(env: gym.Env, settings: WrapperSettings) -> gym.Env:
    reference = settings.name if ":" in settings.name else f"gymnasium.wrappers:{settings.name.rpartition('.')[2]}"
    wrapper = user_code.load(reference, "env.wrappers")
    _check_arguments(wrapper, (env,), settings.kwargs, "env.wrappers")
    return wrapper(env, **settings.kwargs)


def _check_arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], key: str) -> None:
    """Before the call, to tell a misspelt setting from a TypeError inside the user's code."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        names = list(signature.parameters)[len(args) :]
        advice = next((suggest(name, names) for name in kwargs if name not in names), "Add it to the kwargs.")
        raise SettingError(key, f"{key} for {getattr(function, '__name__', function)}: {error}. {advice}") from None

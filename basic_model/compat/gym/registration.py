"""`gym.make`: Gymnasium's environments behind the old API, and those that the script registers itself."""

import dataclasses
import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator, parse_env_id

from basic_model.compat.gym.core import Env, np_random
from basic_model.compat.gym.wrappers import TimeLimit

_registered: dict[str, EnvSpec] = {}
_announced: set[str] = set()


class FromGymnasium(Env):
    """Reading or setting any other attribute, such as `state`, reaches the environment itself."""

    def __init__(self, env: gymnasium.Env, spec: EnvSpec) -> None:
        metadata = {**env.metadata, "render.modes": env.metadata.get("render_modes", [])}
        vars(self).update(_env=env, _seed=None, spec=spec, metadata=metadata, np_random=np_random()[0])
        vars(self).update(action_space=env.action_space, observation_space=env.observation_space)

    def __getattr__(self, name: str) -> Any:
        if name == "_env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._env.unwrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_theirs = name not in vars(self) and not hasattr(Env, name) and hasattr(self._env.unwrapped, name)
        object.__setattr__(self._env.unwrapped if is_theirs else self, name, value)

    def seed(self, seed: int | None = None) -> list[int]:
        """It takes effect at the next `reset`."""
        self.np_random, self._seed = np_random(None if seed is None else int(seed))
        return [self._seed]

    def reset(self) -> Any:
        seed = vars(self)["_seed"]
        vars(self)["_seed"] = None
        return self._env.reset(seed=seed)[0]

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        if truncated:
            info = {**info, "TimeLimit.truncated": not terminated}
        return observation, reward, bool(terminated or truncated), info

    def render(self, mode: str = "human") -> Any:
        inner = self._env.unwrapped
        before, inner.render_mode = inner.render_mode, mode  # left on, it would have every step draw itself
        try:
            return inner.render()
        finally:
            inner.render_mode = before

    def close(self) -> None:
        self._env.close()


def register(
    id: str,
    entry_point: Any = None,
    reward_threshold: float | None = None,
    nondeterministic: bool = False,
    max_episode_steps: int | None = None,
    kwargs: dict[str, Any] | None = None,
) -> None:
    """Register an environment that has the old API."""
    _registered[id] = EnvSpec(
        id, entry_point, reward_threshold, nondeterministic, max_episode_steps, kwargs=kwargs or {}
    )


def spec(id: str) -> EnvSpec:
    return _registered.get(id) or next(_candidates(id))


def make(id: str, **kwargs: Any) -> Env:
    """An id that Gymnasium has dropped gets the next version that works, and the script's user is told."""
    package, _, id = id.rpartition(":")
    if package:
        importlib.import_module(package)
    limit = kwargs.pop("max_episode_steps", None)
    env: Any
    if own := _registered.get(id):
        creator: Any = own.entry_point
        env = (load_env_creator(creator) if isinstance(creator, str) else creator)(**{**own.kwargs, **kwargs})
        env.unwrapped.spec = env.spec = own
    else:
        env = _first_that_works(id, kwargs)
    limit = limit or env.spec.max_episode_steps
    return TimeLimit(env, limit) if limit else env


def _first_that_works(id: str, kwargs: dict[str, Any]) -> Env:
    *older, newest = _candidates(id)
    for candidate in older:
        with suppress(ImportError, gymnasium.error.DependencyNotInstalled):  # as those on mujoco-py raise
            return _adapted(id, candidate, kwargs)
    return _adapted(id, newest, kwargs)


def _adapted(id: str, found: EnvSpec, kwargs: dict[str, Any]) -> Env:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # "out of date" is the point here
        env = gymnasium.make(dataclasses.replace(found, max_episode_steps=None), disable_env_checker=True, **kwargs)
    if found.id != id and id not in _announced:
        _announced.add(id)
        print(f"basic-model: Gymnasium has no working {id}, so this is {found.id}.", file=sys.stderr)
    return FromGymnasium(env, found)


def _candidates(id: str) -> Iterator[EnvSpec]:
    """The environment of this id and its later versions, in order."""
    if id not in gymnasium.registry:
        with suppress(ModuleNotFoundError):
            importlib.import_module("ale_py")  # Atari's ids used to be there from the start
    namespace, name, version = parse_env_id(id)
    family = [item for item in gymnasium.registry.values() if (item.namespace, item.name) == (namespace, name)]
    later = sorted(
        (item for item in family if (item.version or 0) >= (version or 0)), key=lambda item: item.version or 0
    )
    yield from later or [gymnasium.spec(id)]  # which raises, and says why

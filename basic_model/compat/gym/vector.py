"""`gym.vector`, on Gymnasium's. `step` gives four values, with an `info` for each environment, and resets at once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from basic_model.compat.gym import registration
from basic_model.compat.gym.core import Env

__all__ = ["AsyncVectorEnv", "SyncVectorEnv", "VectorEnv", "make"]


class _Endless(gymnasium.Env):
    """An old environment as a Gymnasium one that never ends, since it resets itself.

    Its `done` and `info` travel together under one key of the new `info`, which Gymnasium leaves alone.
    """

    def __init__(self, make_env: Callable[[], Any]) -> None:
        self._env = make_env()
        self.observation_space, self.action_space = self._env.observation_space, self._env.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._env.seed(seed)
        return self._env.reset(), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, done, info = self._env.step(action)
        if done:
            observation = self._env.reset()
        return observation, reward, False, False, {"rest": (done, info)}

    def close(self) -> None:
        self._env.close()


class VectorEnv(Env):
    def __init__(self, envs: gymnasium.vector.VectorEnv) -> None:
        self._envs, self.num_envs = envs, envs.num_envs
        self._seeds: Any = None
        self.single_observation_space = envs.single_observation_space
        self.single_action_space = envs.single_action_space
        self.observation_space = envs.observation_space
        self.action_space = gymnasium.spaces.Tuple([envs.single_action_space] * envs.num_envs)

    def seed(self, seeds: Any = None) -> None:
        """Seed the environments at the next `reset`, from a list of seeds, or from the first of seeds that count up."""
        self._seeds = seeds

    def reset(self) -> Any:
        seeds, self._seeds = self._seeds, None
        return self._envs.reset(seed=seeds)[0]

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        space = self.single_action_space
        batch: Any = gymnasium.vector.utils.create_empty_array(space, self.num_envs)
        batch = gymnasium.vector.utils.concatenate(space, list(actions), batch)
        observations, rewards, _, _, info = self._envs.step(batch)
        dones, infos = zip(*info["rest"], strict=True)
        return observations, rewards, np.array(dones, bool), list(infos)

    def close(self) -> None:
        self._envs.close()


class SyncVectorEnv(VectorEnv):
    def __init__(self, env_fns: Sequence[Callable[[], Any]], *, copy: bool = True) -> None:
        super().__init__(gymnasium.vector.SyncVectorEnv(_endless(env_fns), copy))


class AsyncVectorEnv(VectorEnv):
    def __init__(self, env_fns: Sequence[Callable[[], Any]], **options: Any) -> None:
        super().__init__(gymnasium.vector.AsyncVectorEnv(_endless(env_fns), **options))


def make(id: str, num_envs: int = 1, asynchronous: bool = True, wrappers: Any = None, **kwargs: Any) -> VectorEnv:
    def make_one() -> Any:
        env = registration.make(id, **kwargs)
        for wrap in wrappers or ():
            env = wrap(env)
        return env

    if callable(wrappers):
        wrappers = [wrappers]
    kind = AsyncVectorEnv if asynchronous else SyncVectorEnv
    return kind([make_one] * num_envs)


def _endless(makers: Sequence[Callable[[], Any]]) -> list[Callable[[], gymnasium.Env]]:
    return [functools.partial(_Endless, maker) for maker in makers]

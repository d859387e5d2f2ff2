"""The wrappers of Gym 0.9 to 0.21."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from basic_model.compat.gym.core import ActionWrapper, ObservationWrapper, RewardWrapper, Wrapper
from basic_model.compat.lookalike import lacking

__all__ = [
    "ClipAction",
    "FilterObservation",
    "FlattenDictWrapper",
    "FlattenObservation",
    "RecordEpisodeStatistics",
    "RescaleAction",
    "SkipWrapper",
    "TimeAwareObservation",
    "TimeLimit",
    "TransformObservation",
    "TransformReward",
]


class TimeLimit(Wrapper):
    @lacking("max_episode_seconds")
    def __init__(self, env: Any, max_episode_steps: int | None = None, max_episode_seconds: None = None) -> None:
        super().__init__(env)
        self._max_episode_steps = env.spec.max_episode_steps if max_episode_steps is None else max_episode_steps
        self._elapsed_steps = 0

    def reset(self, **kwargs: Any) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        self._elapsed_steps += 1
        if self._elapsed_steps < self._max_episode_steps:
            return observation, reward, done, info
        return observation, reward, True, {**info, "TimeLimit.truncated": info.get("TimeLimit.truncated", not done)}


class FlattenObservation(ObservationWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = spaces.flatten_space(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return spaces.flatten(self.env.observation_space, observation)


class FilterObservation(ObservationWrapper):
    def __init__(self, env: Any, filter_keys: Sequence[str] | None = None) -> None:
        super().__init__(env)
        parts = env.observation_space.spaces
        if missing := set(filter_keys or ()) - set(parts):
            raise ValueError(f"The observation has {list(parts)}, and not {sorted(missing)}.")
        self.observation_space = spaces.Dict([item for item in parts.items() if item[0] in (filter_keys or parts)])

    def observation(self, observation: Any) -> Any:
        return {name: observation[name] for name in self.observation_space}


class FlattenDictWrapper(ObservationWrapper):
    def __init__(self, env: Any, dict_keys: Sequence[str]) -> None:
        super().__init__(env)
        self.dict_keys = dict_keys
        size = sum(int(np.prod(env.observation_space[name].shape)) for name in dict_keys)
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))

    def observation(self, observation: Any) -> np.ndarray:
        return np.concatenate([np.ravel(observation[name]) for name in self.dict_keys])


class TimeAwareObservation(ObservationWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        box, self.t = env.observation_space, 0
        self.observation_space = spaces.Box(np.append(box.low, np.float32(0)), np.append(box.high, np.float32("inf")))

    def reset(self, **kwargs: Any) -> Any:
        self.t = 0
        return super().reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        self.t += 1
        return super().step(action)

    def observation(self, observation: Any) -> np.ndarray:
        return np.append(observation, self.t)


class TransformObservation(ObservationWrapper):
    def __init__(self, env: Any, f: Callable[[Any], Any]) -> None:
        super().__init__(env)
        self.f = f

    def observation(self, observation: Any) -> Any:
        return self.f(observation)


class TransformReward(RewardWrapper):
    def __init__(self, env: Any, f: Callable[[Any], Any]) -> None:
        super().__init__(env)
        self.f = f

    def reward(self, reward: Any) -> Any:
        return self.f(reward)


class ClipAction(ActionWrapper):
    def action(self, action: Any) -> np.ndarray:
        return np.clip(action, self.action_space.low, self.action_space.high)


class RescaleAction(ActionWrapper):
    """Takes actions between `a` and `b`, and maps them linearly to the environment's own bounds."""

    def __init__(self, env: Any, a: Any, b: Any) -> None:
        super().__init__(env)
        self.action_space = spaces.Box(a, b, env.action_space.shape, env.action_space.dtype)

    def action(self, action: Any) -> np.ndarray:
        outer, inner = self.action_space, self.env.action_space
        share = (action - outer.low) / (outer.high - outer.low)
        return np.clip(inner.low + share * (inner.high - inner.low), inner.low, inner.high)


class RecordEpisodeStatistics(Wrapper):
    def __init__(self, env: Any, deque_size: int = 100) -> None:
        super().__init__(env)
        self.t0, self.episode_return, self.episode_length = time.time(), 0.0, 0
        self.return_queue: deque[float] = deque(maxlen=deque_size)
        self.length_queue: deque[int] = deque(maxlen=deque_size)

    def reset(self, **kwargs: Any) -> Any:
        self.episode_return, self.episode_length = 0.0, 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        self.episode_return, self.episode_length = self.episode_return + reward, self.episode_length + 1
        if done:
            info = {**info, "episode": {"r": self.episode_return, "l": self.episode_length, "t": time.time() - self.t0}}
            self.return_queue.append(self.episode_return)
            self.length_queue.append(self.episode_length)
        return observation, reward, done, info


def SkipWrapper(repeat_count: int) -> type:
    """Make a wrapper class that takes each action `repeat_count` more times."""

    class Skipping(Wrapper):
        def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
            total = 0
            for _ in range(repeat_count + 1):
                observation, reward, done, info = self.env.step(action)
                total += reward
                if done:
                    break
            return observation, total, done, info

    return Skipping

"""The wrappers that old programs use most."""

from typing import Any

from gymnasium import spaces

from basic_model.compat.gym.core import ObservationWrapper, Wrapper
from basic_model.compat.lookalike import ADVICE


class TimeLimit(Wrapper):
    def __init__(self, env: Any, max_episode_steps: int | None = None) -> None:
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


class VideoRecorder:
    """Stable-Baselines imports its module whether it records or not."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"gym's VideoRecorder isn't supported; {ADVICE}")

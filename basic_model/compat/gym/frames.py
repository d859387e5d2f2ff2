"""Gym's wrappers for observations that are pictures."""

from collections import deque
from typing import Any

import numpy as np
from gymnasium import spaces

from basic_model.compat.gym.core import ObservationWrapper, Wrapper
from basic_model.support.extras import import_extra

__all__ = ["AtariPreprocessing", "FrameStack", "GrayScaleObservation", "ResizeObservation"]


class GrayScaleObservation(ObservationWrapper):
    def __init__(self, env: Any, keep_dim: bool = False) -> None:
        super().__init__(env)
        channels = [1] if keep_dim else []
        self.observation_space = _bytes(*env.observation_space.shape[:2], *channels)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        cv2 = import_extra("cv2", "atari")
        return cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY).reshape(self.observation_space.shape)


class ResizeObservation(ObservationWrapper):
    def __init__(self, env: Any, shape: Any) -> None:
        super().__init__(env)
        self.shape = (shape, shape) if isinstance(shape, int) else tuple(shape)
        self.observation_space = _bytes(*self.shape, *env.observation_space.shape[2:])

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.atleast_3d(_shrunk(observation, *self.shape))


class FrameStack(ObservationWrapper):
    """Stacks the last frames along a new first axis. They are a plain array, so `lz4_compress` saves no memory."""

    def __init__(self, env: Any, num_stack: int, lz4_compress: bool = False) -> None:
        super().__init__(env)
        self.num_stack = num_stack
        self.frames: deque[np.ndarray] = deque(maxlen=num_stack)
        box = env.observation_space
        low, high = np.stack([box.low] * num_stack), np.stack([box.high] * num_stack)
        self.observation_space = spaces.Box(low, high, dtype=box.dtype)

    def reset(self, **kwargs: Any) -> np.ndarray:
        self.frames.extend([self.env.reset(**kwargs)] * self.num_stack)
        return np.stack(self.frames)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.frames.append(observation)
        return np.stack(self.frames)


class AtariPreprocessing(Wrapper):
    """The usual preprocessing of Atari games (Machado et al. 2018).

    An episode starts with no-ops. Each step repeats its action, takes the maximum of the last two frames, and shrinks
    it.
    """

    def __init__(
        self,
        env: Any,
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = False,
        grayscale_obs: bool = True,
        grayscale_newaxis: bool = False,
        scale_obs: bool = False,
    ) -> None:
        super().__init__(env)
        if frame_skip > 1 and env.unwrapped.frameskip != 1:
            raise ValueError("This environment skips frames itself. Use a NoFrameskip id, or frame_skip=1.")
        self.noop_max, self.frame_skip, self.screen_size = noop_max, frame_skip, screen_size
        self.terminal_on_life_loss, self.grayscale_obs, self.scale_obs = terminal_on_life_loss, grayscale_obs, scale_obs
        self.ale, self.lives, self.game_over = env.unwrapped.ale, 0, False
        shape: tuple[int, ...] = screen_size, screen_size
        if not grayscale_obs:
            shape += (3,)
        elif grayscale_newaxis:
            shape += (1,)
        self.observation_space = spaces.Box(0, 1, shape) if scale_obs else _bytes(*shape)

    def reset(self, **kwargs: Any) -> np.ndarray:
        self.env.reset(**kwargs)
        noops = self.env.unwrapped.np_random.randint(1, self.noop_max + 1) if self.noop_max else 0
        for _ in range(noops):
            _, _, done, _ = self.env.step(0)
            if done:
                self.env.reset(**kwargs)
        self.lives = self.ale.lives()
        self._screens = deque([self._screen()], maxlen=min(self.frame_skip, 2))
        return self._observation_now()

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        total = 0.0
        for left in reversed(range(self.frame_skip)):
            _, reward, self.game_over, info = self.env.step(action)
            total += reward
            done = self.game_over or (self.terminal_on_life_loss and self.ale.lives() < self.lives)
            self.lives = self.ale.lives()
            if done:
                break
            if left < 2:
                self._screens.append(self._screen())
        return self._observation_now(), total, done, info

    def _screen(self) -> np.ndarray:
        return self.ale.getScreenGrayscale() if self.grayscale_obs else self.ale.getScreenRGB()

    def _observation_now(self) -> np.ndarray:
        small = _shrunk(np.max(self._screens, 0), self.screen_size, self.screen_size)
        if self.scale_obs:
            small = small / np.float32(255)
        return small.reshape(self.observation_space.shape)


def _shrunk(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    cv2 = import_extra("cv2", "atari")
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def _bytes(*shape: int) -> spaces.Box:
    return spaces.Box(0, 255, shape, np.uint8)

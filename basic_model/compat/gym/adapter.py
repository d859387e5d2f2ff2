"""The old API on Gymnasium's environments."""

from typing import Any

import gymnasium

from basic_model.compat.gym.core import Env
from basic_model.compat.gym.seeding import NP_RANDOM, seed_generator
from basic_model.compat.lookalike import load

# For mypy: the class that follows in the order of bases.
_Next: Any = object


class OldApi(_Next):
    """A mixin that gives a Gymnasium environment the old API.

    It goes before the Gymnasium class among the bases, so that a program's subclass can override any of its methods.
    """

    np_random: Any = NP_RANDOM
    viewer: Any = None

    def seed(self, seed: int | None = None) -> list[int]:
        return seed_generator(self, seed)

    def reset(self) -> Any:
        return super().reset()[0]

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        if truncated:
            info = {**info, "TimeLimit.truncated": not terminated}
        return observation, reward, bool(terminated or truncated), info

    def render(self, mode: str = "human", close: bool = False) -> Any:
        if close:
            return self._close_viewer()
        modes = self.metadata.get("render_modes", ())
        if mode == "human" and "ansi" in modes:
            print(self._drawn("ansi"))
            return None
        if mode != "human" or "rgb_array" not in modes or self.render_mode == "human":
            return self._drawn(mode)
        # Gymnasium's own window would hold the program to the environment's frame rate.
        self.viewer = self.viewer or load(".gym.rendering").SimpleImageViewer()
        self.viewer.imshow(self._drawn("rgb_array"))
        return self.viewer.isopen

    def close(self) -> None:
        self._close_viewer()
        super().close()

    def _drawn(self, mode: str) -> Any:
        before: Any = self.render_mode
        # The mode is set only for this call, or every step would draw a frame.
        self.render_mode: Any = mode
        try:
            return super().render()
        finally:
            self.render_mode = before

    def _close_viewer(self) -> None:
        if self.viewer:
            self.viewer.close()
        self.viewer = None

    # A subclass for Gym 0.9.5 or earlier calls `super()._step`.
    _step, _reset = step, reset


def with_old_api(kind: type[gymnasium.Env], module: str, *mixins: type) -> type:
    """A subclass of a Gymnasium environment that has the old API, and counts as a member of `module`."""
    members = {"__module__": module, "metadata": _old_metadata(kind.metadata)}
    return type(kind.__name__, (*mixins, OldApi, kind, Env), members)


def alias(name: str) -> property:
    """A property that is a second name for the attribute `name`."""
    return property(lambda env: getattr(env, name), lambda env, value: setattr(env, name, value))


def _old_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    rate = {"video.frames_per_second": metadata["render_fps"]} if "render_fps" in metadata else {}
    return {**metadata, **rate, "render.modes": metadata.get("render_modes", [])}


class _Delegate:
    """Holds a Gymnasium environment, and passes the reading and setting of attributes such as `state` on to it."""

    def __init__(self, env: gymnasium.Env) -> None:
        vars(self).update(_env=env, _next_seed=None, metadata=_old_metadata(env.metadata))
        vars(self).update(action_space=env.action_space, observation_space=env.observation_space)

    def __getattr__(self, name: str) -> Any:
        if name == "_env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._env.unwrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_theirs = name not in vars(self) and not hasattr(type(self), name) and hasattr(self._env.unwrapped, name)
        object.__setattr__(self._env.unwrapped if is_theirs else self, name, value)

    def reset(self) -> Any:
        seed: int | None = self._next_seed
        self._next_seed: int | None = None
        return self._env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self._env.step(action)

    def render(self) -> Any:
        return self._env.unwrapped.render()

    def close(self) -> None:
        self._env.close()


class FromGymnasium(OldApi, _Delegate, Env):
    """The old API on another package's environment, wrapped or not. A seed takes effect at the next `reset`."""

    def seed(self, seed: int | None = None) -> list[int]:
        seeds = super().seed(seed)
        self._next_seed = seeds[0]
        return seeds

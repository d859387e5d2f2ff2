"""The base classes of environments and wrappers: `step` gives four values, and `reset` just the observation."""

import math
from collections.abc import Callable
from typing import Any, Self

# Up to Gym 0.9.5 a subclass wrote each of these with an underscore in front.
_ONCE_UNDERSCORED = ("step", "reset", "render", "close", "seed", "observation", "reward", "action", "reverse_action")
# Such a subclass reaches these methods of its base class as `super()._step`, and so on.
_CALLED_THROUGH_SUPER = ("step", "reset", "close")


class Env:
    metadata: Any = {"render.modes": []}  # noqa: RUF012
    reward_range: Any = (-math.inf, math.inf)
    spec: Any = None
    action_space: Any = None
    observation_space: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Have `step` call `_step`, and so on, in a program's class that defines only the underscored method."""
        super().__init_subclass__(**kwargs)
        if _is_ours(cls):
            for name in vars(cls).keys() & _CALLED_THROUGH_SUPER:
                setattr(cls, f"_{name}", vars(cls)[name])
            return
        for name in _ONCE_UNDERSCORED:
            has_underscored = callable(vars(cls).get(f"_{name}"))
            if has_underscored and _is_ours(getattr(cls, name, None)):
                setattr(cls, name, _calling_underscored(name))

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        raise NotImplementedError

    def reset(self) -> Any:
        raise NotImplementedError

    def render(self, mode: str = "human") -> Any:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def seed(self, seed: int | None = None) -> list[int] | None:
        return None

    @property
    def unwrapped(self) -> "Env":
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self.spec:
            return f"<{type(self).__name__}<{self.spec.id}>>"
        return f"<{type(self).__name__} instance>"


def _is_ours(class_or_method: object) -> bool:
    return getattr(class_or_method, "__module__", "").startswith(str(__package__))


def _calling_underscored(name: str) -> Callable[..., Any]:
    """Make the method `name`, which calls the same name with an underscore in front."""

    def render(self: Any, mode: str = "human", close: bool = False) -> Any:
        return self._render(mode=mode, close=close)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, f"_{name}")(*args, **kwargs)

    return render if name == "render" else call


class GoalEnv(Env):
    def reset(self) -> Any:
        """Do nothing. Subclasses call this, and return the observation themselves."""

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        raise NotImplementedError


class Wrapper(Env):
    def __init__(self, env: Any) -> None:
        self.env = env
        for name in "action_space", "observation_space", "reward_range", "metadata", "spec":
            if not isinstance(getattr(type(self), name), property):
                setattr(self, name, getattr(env, name, getattr(Env, name)))

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for these before there is an `env`.
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    @classmethod
    def class_name(cls) -> str:
        return cls.__name__

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        return self.env.step(action)

    def reset(self, **kwargs: Any) -> Any:
        return self.env.reset(**kwargs)

    def render(self, mode: str = "human", **kwargs: Any) -> Any:
        # Only the earliest environments take `close`.
        if not kwargs.get("close"):
            kwargs.pop("close", None)
        return self.env.render(mode, **kwargs)

    def close(self) -> None:
        self.env.close()

    def seed(self, seed: int | None = None) -> list[int] | None:
        return self.env.seed(seed)

    @property
    def unwrapped(self) -> Env:
        return self.env.unwrapped

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"


class ObservationWrapper(Wrapper):
    def reset(self, **kwargs: Any) -> Any:
        return self.observation(self.env.reset(**kwargs))

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        return self.observation(observation), reward, done, info

    def observation(self, observation: Any) -> Any:
        raise NotImplementedError


class RewardWrapper(Wrapper):
    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        return observation, self.reward(reward), done, info

    def reward(self, reward: Any) -> Any:
        raise NotImplementedError


class ActionWrapper(Wrapper):
    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        return self.env.step(self.action(action))

    def action(self, action: Any) -> Any:
        raise NotImplementedError

"""The wrappers around an environment."""

from typing import Any

import gymnasium as gym


def layers_of(env: Any) -> list[Any]:
    """Its wrappers from the outermost, and then the environment itself. It also sees through PettingZoo's."""
    layers, innermost = [env], getattr(env, "unwrapped", env)
    while isinstance(last := layers[-1], gym.Wrapper | gym.vector.VectorWrapper) or (
        last is not innermost and "env" in vars(last)
    ):
        layers.append(last.env)
    return layers if any(layer is innermost for layer in layers) else [*layers, innermost]


def is_gymnasiums(layer: object) -> bool:
    return type(layer).__module__.startswith("gymnasium.")

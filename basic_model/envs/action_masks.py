"""Finding the legal actions, by any of the three conventions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym

from basic_model.envs.infos import Info
from basic_model.envs.wrapper_stack import layers_of
from basic_model.support.errors import InputError
from basic_model.support.nests import parts_of

METHOD = "action_masks"
KEY = "action_mask"
WITHOUT_MASKS = "To train without masks, set env.action_mask to false."


def setting_for(action_space: Any, setting: bool | None) -> bool | None:
    """`env.action_mask` as far as the action space decides it. None leaves it to the first reset."""
    if setting is None and not _has_choices(action_space):
        return False
    return setting


def method_of(env: Any) -> Callable[[], Any] | None:
    """A function that asks for its `action_masks`, or those of an environment that it wraps. None if it has none."""
    while not hasattr(env, METHOD):
        if not isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
            return None
        env = env.env

    def ask() -> Any:
        # It may be a property or a plain attribute.
        found = getattr(env, METHOD)
        return found() if callable(found) else found

    return ask


def if_wanted(method: Callable[..., Any] | None, setting: bool | None) -> Callable[..., Any] | None:
    """An environment's `action_masks`, unless `env.action_mask` is false."""
    return None if setting is False else method


def given_mask(observation: Any, info: Info | None, asked: Any) -> Any:
    """The first mask that exists, or None. `asked` is what `action_masks()` gave, if anything."""
    if asked is not None:
        return asked
    if info and info.get(KEY) is not None:
        return info[KEY]
    return observation.get(KEY) if isinstance(observation, Mapping) else None


def with_mask(observation: Any, info: Info | None, asked: Any, is_final: bool) -> tuple[Any, Any, bool]:
    """An observation with its mask, in the form that `MaskedObservations.stack` takes."""
    return observation, required(given_mask(observation, info, asked), is_final), is_final


def required(mask: Any, is_final: bool) -> Any:
    """The mask, or an error if it is missing. Only an episode's final observation may lack one."""
    if mask is None and not is_final:
        raise InputError(
            f"Action masks are in use, but the environment gave no mask. Give it a method {METHOD}(), or put {KEY!r} "
            f"in the `info` of both reset and step, or in a Dict observation. {WITHOUT_MASKS}"
        )
    return mask


def refuse_masks_of_steps_only(infos: Iterable[Info]) -> None:
    """For the first step of a run whose first reset gave no mask, so that its policy has none."""
    if any(info and info.get(KEY) is not None for info in infos):
        raise InputError(
            f"The environment has {KEY!r} in the `info` of its step, but not of its reset, so an episode's first "
            f"action can't be masked. Put it in both. {WITHOUT_MASKS}"
        )


def keep_mask_of_observation(env: Any) -> None:
    """Where a wrapper flattens, stacks or drops the mask of a Dict observation, have `info` carry it past."""
    layers = layers_of(env)
    masks = [mask_space(getattr(layer, "observation_space", None)) for layer in layers]
    shapes = [mask.shape for mask in masks if mask is not None]
    if not shapes:
        return
    outermost = next(index for index, mask in enumerate(masks) if mask is not None and mask.shape == shapes[-1])
    if outermost > 0 and isinstance(layers[outermost], gym.Env):
        layers[outermost - 1].env = _MaskInInfo(layers[outermost])


def keep_masks_of_vector(env: gym.vector.VectorEnv) -> None:
    """Have `info` carry the masks of Dict observations past the wrappers around a vector environment."""
    *wrappers, inner = layers_of(env)
    is_hidden = mask_space(env.single_observation_space) != mask_space(inner.single_observation_space)
    if is_hidden and mask_space(inner.single_observation_space) is not None:
        wrappers[-1].env = _MasksInInfos(inner)


def mask_space(observation_space: gym.Space | None) -> gym.Space | None:
    return observation_space.get(KEY) if isinstance(observation_space, gym.spaces.Dict) else None


def _has_choices(action_space: gym.Space) -> bool:
    if isinstance(action_space, gym.spaces.Discrete | gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
        return True
    return any(_has_choices(part) for part in parts_of(action_space).values())


class _MaskInInfo(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {KEY: observation[KEY], **info}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {KEY: observation[KEY], **info}


class _MasksInInfos(gym.vector.VectorWrapper):
    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, {KEY: observations[KEY], **infos}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return observations, rewards, terminated, truncated, {KEY: observations[KEY], **infos}

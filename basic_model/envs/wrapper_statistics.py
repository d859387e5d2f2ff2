"""The running statistics that an environment's wrappers keep, which a new copy of it would lack."""

import copy
import re
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, vector

from basic_model.envs.environments import Statistics
from basic_model.envs.wrapper_stack import is_gymnasiums, layers_of
from basic_model.support.errors import InputError

_DISCOUNTED = "discounted_reward"  # only the statistics of rewards have it
# Among the statistics of a NormalizeObservation whose results reach the policy unchanged, which can so do its work.
EPSILON = "epsilon"
_LIKE_A_MEAN = re.compile("mean|avg|average|^_?mu$", re.IGNORECASE)
_OF_ACTIONS_OR_REWARDS = (
    gym.ActionWrapper | gym.RewardWrapper | gym.vector.VectorActionWrapper | gym.vector.VectorRewardWrapper
)
_ADVICE = "Use env.normalize in its place, which is part of the policy."


class WrapperStatistics:
    """Those of Gymnasium's two wrappers can be handed on. Those of a user's own can only be noticed."""

    def __init__(self, *envs: gym.Env | gym.vector.VectorEnv) -> None:
        wrappers = [wrapper for env in envs for wrapper in layers_of(env)[:-1]]
        normalizing = NormalizeObservation | vector.NormalizeObservation
        self._of_observations: list[Any] = [item for item in wrappers if isinstance(item, normalizing)]
        self._of_rewards: list[Any] = [
            item for item in wrappers if isinstance(item, NormalizeReward | vector.NormalizeReward)
        ]
        others = [item for item in wrappers if not is_gymnasiums(item)]
        self._watched = [
            (item, means) for item in others if item not in self._of_observations and (means := _means(item))
        ]
        # Of the wrappers that may change observations, the one nearest to the policy.
        self._last_change: Any = next(filter(_may_change_observations, wrappers), None)
        if self._of_observations and self._of_observations != [self._last_change]:
            warn_of_exports()

    @property
    def leaves_observations_alone(self) -> bool:
        return self._last_change is None

    def current(self) -> Statistics:
        self._warn_of_moving_means()
        found = [dict(vars(item.obs_rms)) for item in self._of_observations]
        if self._of_observations == [self._last_change]:
            found[0][EPSILON] = self._last_change.epsilon
        found += [{**vars(item.return_rms), _DISCOUNTED: getattr(item, _returns_of(item))} for item in self._of_rewards]
        return copy.deepcopy(found) if found else []

    def adopt(self, statistics: Statistics, frozen: bool = False) -> None:
        """The policy doesn't see rewards, so an evaluation may leave out the wrapper for those."""
        statistics = copy.deepcopy(statistics)
        of_observations = those_of_observations(statistics)
        if statistics and len(of_observations) != len(self._of_observations):
            raise InputError("The run was trained with other wrappers that normalise. Keep those as they were.")
        for wrapper, values in zip(self._of_observations, of_observations, strict=False):
            values.pop(EPSILON, None)
            vars(wrapper.obs_rms).update(values)
        for item, values in zip(self._of_rewards, [one for one in statistics if _DISCOUNTED in one], strict=False):
            returns = values.pop(_DISCOUNTED)
            if np.shape(returns) == np.shape(getattr(item, _returns_of(item))):  # evaluation may have fewer copies
                setattr(item, _returns_of(item), returns)
            vars(item.return_rms).update(values)
        wrappers: list[NormalizeObservation | NormalizeReward] = [*self._of_observations, *self._of_rewards]
        for wrapper in wrappers if statistics and frozen else ():
            wrapper.update_running_mean = False

    def own_and_others(self, statistics: Statistics) -> tuple[Statistics, Statistics]:
        """`statistics` divided between these wrappers and those further inside."""
        seen, paid = those_of_observations(statistics), [one for one in statistics if _DISCOUNTED in one]
        of_seen, of_paid = len(self._of_observations), len(self._of_rewards)
        return seen[:of_seen] + paid[:of_paid], seen[of_seen:] + paid[of_paid:]

    def _warn_of_moving_means(self) -> None:
        for wrapper in [wrapper for wrapper, first in self._watched if _means(wrapper) != first]:
            self._watched = []
            warnings.warn(
                f"The wrapper {type(wrapper).__name__} seems to keep running statistics of the observations. "
                f"Evaluation, a resumed run and exports start without them. {_ADVICE}",
                stacklevel=1,
            )


def warn_of_exports() -> None:
    warnings.warn(
        "Evaluation gets the statistics of the wrapper NormalizeObservation, but as another wrapper follows it, "
        f"`load_policy` doesn't, and the policy can't be exported. {_ADVICE}",
        stacklevel=1,
    )


def those_of_observations(statistics: Statistics) -> Statistics:
    return [values for values in statistics if _DISCOUNTED not in values]


def are_same(current: Statistics, saved: Statistics) -> bool:
    pairs = zip(current, saved, strict=False)
    return len(current) == len(saved) and all(np.array_equal(a.get(key, ()), b[key]) for a, b in pairs for key in b)


def reward_scale(statistics: Statistics) -> float | None:
    """What the wrappers divide rewards by, if any does."""
    variances = [values["var"] for values in statistics if _DISCOUNTED in values]
    return float(np.sqrt(np.prod(variances))) if variances else None


def _may_change_observations(wrapper: Any) -> bool:
    if isinstance(wrapper, _OF_ACTIONS_OR_REWARDS):
        return False
    if isinstance(wrapper, gym.ObservationWrapper | gym.vector.VectorObservationWrapper) or not is_gymnasiums(wrapper):
        return True
    return bool(wrapper.observation_space != wrapper.env.observation_space)


def _returns_of(wrapper: Any) -> str:
    return _DISCOUNTED if isinstance(wrapper, NormalizeReward) else "accumulated_reward"


def _means(wrapper: gym.Wrapper) -> list[bytes]:
    """What it, or an object that it holds, calls a mean, unless that is plainly not of observations."""
    held = [item for item in vars(wrapper).values() if hasattr(item, "__dict__") and not isinstance(item, gym.Env)]
    named: list[Any] = [
        item for one in [wrapper, *held] for name, item in vars(one).items() if _LIKE_A_MEAN.search(name)
    ]
    arrays = [np.asarray(item) for item in named if isinstance(item, np.ndarray | np.generic | float | int)]
    is_for_observations = isinstance(wrapper, gym.ObservationWrapper)
    return [item.tobytes() for item in arrays if is_for_observations or item.shape == wrapper.observation_space.shape]

"""Running one wrapper on given observations, apart from its environment."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import utils

from basic_model.envs.attributes import Attributes
from basic_model.envs.wrapper_stack import is_gymnasiums, takes_turns
from basic_model.envs.wrapper_state import Wrapper
from basic_model.support.nests import leaves_of
from basic_model.support.seeds import global_random_state

Transform = Callable[[Any], Any]

# Gymnasium's wrappers that keep nothing of an episode. Most of its stateless ones derive from the first.
_MEMORYLESS = (
    wrappers.TransformObservation,
    wrappers.vector.TransformObservation,
    wrappers.vector.VectorizeTransformObservation,
)
# A wrapper that learns may do so in `step` alone. This share of a result's size is put down to that.
_TOLERANCE = 0.1
# Likewise between players, as it may learn from each before it gets to the next.
_TOLERANCE_BETWEEN_PLAYERS = 0.02
# A wrapper may read these of its environment, besides the spaces.
_CONSTANTS = ("num_envs", "agents", "possible_agents", "metadata", "spec", "render_mode", "close")


class IsolatedWrapper:
    """A wrapper as a pure function: each call starts from the state that it was saved in, as at an episode's start.

    It cuts the wrapper off from its environment, so isolate those of one stack from the outermost.

    Attributes:
        taken: The space of the single observations that it takes.
        given: The space of those that it gives.
    """

    def __init__(self, wrapper: Wrapper, changes: dict[str, Any]) -> None:
        self._wrapper = wrapper
        self._changes = changes
        self.taken = self._space_of(wrapper.inner)
        self.given = self._space_of(wrapper.layer)
        # It is a real observation, as one drawn from the space may lie where the wrapper clips everything.
        self._sample = self._singles(wrapper.inner.reset(seed=0)[0], wrapper.inner)[0]
        self._feeder = wrapper.layer.env = _Feeder(wrapper.inner)

    def __call__(self, observation: Any) -> Any:
        return self._shown(observation, self._changes)[0]

    def has_learned(self) -> bool:
        """Whether its saved state makes it show something else than a new one would."""
        return not np.array_equal(self._trial(self._changes), self._trial({}), equal_nan=True)

    def depends_only_on_its_input(self) -> bool:
        """Whether it reads neither the environment nor earlier observations, and treats all players alike."""
        if is_gymnasiums(self._wrapper.layer) and not isinstance(self._wrapper.layer, _MEMORYLESS):
            return False
        self._feeder.has_been_read = False
        at_start = self._trial(self._changes)
        later = self._trial(self._changes, is_a_step=True)
        size = np.abs(at_start).max()
        is_steady = np.abs(at_start - later).max() <= _TOLERANCE * size
        is_the_same_for_all = np.abs(at_start - at_start[0]).max() <= _TOLERANCE_BETWEEN_PLAYERS * size
        return bool(is_steady and is_the_same_for_all) and not self._feeder.has_been_read

    def _trial(self, changes: dict[str, Any], is_a_step: bool = False) -> np.ndarray:
        """The numbers that it shows for the sample, in a row for each player."""
        with global_random_state(0):
            return np.array([_numbers(shown) for shown in self._shown(self._sample, changes, is_a_step)])

    def _shown(self, observation: Any, changes: dict[str, Any], is_a_step: bool = False) -> list[Any]:
        layer = self._wrapper.layer
        self._wrapper.restore(changes, frozen=True)
        self._feeder.begin(self._as_a_step(copy.deepcopy(observation)))
        shown, *_ = layer.step(self._any_action()) if is_a_step else layer.reset()
        return copy.deepcopy(self._singles(shown, layer))

    # What differs for a vector and for a game.

    def _space_of(self, env: Any) -> gym.Space:
        return env.observation_space

    def _any_action(self) -> Any:
        return copy.deepcopy(self._wrapper.layer.action_space).sample()

    def _as_a_step(self, observation: Any) -> tuple[Any, ...]:
        """The result of a step that shows this observation."""
        return observation, 0.0, False, False, {}

    def _singles(self, observations: Any, env: Any) -> list[Any]:
        """The single observations among those that `env` has given."""
        return [observations]


class _IsolatedVectorWrapper(IsolatedWrapper):
    """A wrapper of a vector environment that has one copy."""

    def _space_of(self, env: Any) -> gym.Space:
        return env.single_observation_space

    def _as_a_step(self, observation: Any) -> tuple[Any, ...]:
        return _batch_of_one(observation), np.zeros(1), np.zeros(1, bool), np.zeros(1, bool), {}

    def _singles(self, observations: Any, env: Any) -> list[Any]:
        return list(utils.iterate(env.observation_space, observations))


class _IsolatedGameWrapper(IsolatedWrapper):
    """A wrapper of a parallel game, all of whose players are given the same observation."""

    def _space_of(self, env: Any) -> gym.Space:
        return env.observation_space(env.possible_agents[0])

    def _any_action(self) -> Any:
        layer = self._wrapper.layer
        return {player: copy.deepcopy(layer.action_space(player)).sample() for player in self._feeder.agents}

    def _as_a_step(self, observation: Any) -> tuple[Any, ...]:
        parts = super()._as_a_step(observation)
        return tuple({player: copy.deepcopy(part) for player in self._feeder.agents} for part in parts)

    def _singles(self, observations: Any, env: Any) -> list[Any]:
        return list(observations.values())


class _IsolatedTurnsWrapper(_IsolatedGameWrapper):
    """A wrapper of a turn-based game, or one that makes a parallel game of it. It can't be cut off from that."""

    def __init__(self, wrapper: Wrapper, changes: dict[str, Any]) -> None:
        self._wrapper = wrapper
        self._changes = changes
        self._sample = None
        self._game = Attributes([wrapper.inner])

    def has_learned(self) -> bool:
        """It can't be told if the game doesn't start the same way twice."""
        return np.array_equal(self._trial({}), self._trial({})) and super().has_learned()

    def depends_only_on_its_input(self) -> bool:
        return False

    def _shown(self, observation: Any, changes: dict[str, Any], is_a_step: bool = False) -> list[Any]:
        self._game.restore({})
        self._wrapper.restore(changes, frozen=True)
        layer = self._wrapper.layer
        started = layer.reset(seed=0)
        return [layer.observe(layer.agent_selection) if takes_turns(layer) else started[0]]


def isolate(wrapper: Wrapper, changes: dict[str, Any]) -> IsolatedWrapper:
    if isinstance(wrapper.layer, gym.Env):
        return IsolatedWrapper(wrapper, changes)
    if isinstance(wrapper.layer, gym.vector.VectorWrapper):
        return _IsolatedVectorWrapper(wrapper, changes)
    if vars(wrapper.layer).get("env") is wrapper.inner and not takes_turns(wrapper.layer):
        return _IsolatedGameWrapper(wrapper, changes)
    return _IsolatedTurnsWrapper(wrapper, changes)


class _Feeder:
    """Takes the place of a wrapper's environment, and gives it the step that it is told to."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.has_been_read = False

    def begin(self, step: tuple[Any, ...]) -> None:
        self._step = step
        self.np_random = np.random.default_rng(0)

    def reset(self, *_: Any, **__: Any) -> tuple[Any, Any]:
        return self._step[0], self._step[-1]

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._step

    def __getattr__(self, name: str) -> Any:
        self.has_been_read |= not (name.endswith("_space") or name in _CONSTANTS)
        return getattr(self._env, name)


def _numbers(value: Any) -> np.ndarray:
    arrays = [np.asarray(leaf, float).ravel() for leaf in leaves_of(value) if not isinstance(leaf, str)]
    return np.concatenate([np.zeros(0), *arrays])


def _batch_of_one(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _batch_of_one(part) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_batch_of_one, observation))
    return np.asarray(observation)[None]

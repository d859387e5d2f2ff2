"""One Gymnasium environment, held to its interface. It loads no TensorFlow, so a subprocess starts quickly."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import PassiveEnvChecker

from basic_model.configuration.sections import EnvSettings
from basic_model.envs import action_masks
from basic_model.envs.attributes import Attributes
from basic_model.envs.calls import Call
from basic_model.envs.games.seating import Seating
from basic_model.envs.games.table import Table
from basic_model.envs.gymnasium import own_process
from basic_model.envs.gymnasium.checks import checked_frame, checked_reward
from basic_model.envs.history import Simulation
from basic_model.envs.in_use import Claim
from basic_model.envs.infos import Info
from basic_model.envs.make_env import make_env
from basic_model.envs.wrapper_stack import CHECKS, is_gymnasiums, layers_of
from basic_model.support.errors import InputError, not_exiting, refuse_exit
from basic_model.support.nests import parts_of, unpacked

# The observation, the reward, terminated, truncated and info.
Outcome = tuple[Any, float, bool, bool, Info]

_FIVE_VALUES = (
    "The environment's step must return (observation, reward, terminated, truncated, info). "
    "Gymnasium has those two flags in place of the old `done`."
)


class Description(NamedTuple):
    """What a run must know of an environment before it steps it. Only a PettingZoo game has a `seating`."""

    observation_space: gym.Space
    action_space: gym.Space
    has_time_limit: bool
    seating: Seating | None


class Restored(NamedTuple):
    """Why the episode is `lost`, if it is; its `info`; and its `observation`, if that has been reached by a replay."""

    lost: str | None
    info: Info
    observation: Any = None


class Simulator(Simulation):
    """Makes the environment that a config names. Its observations come with their action masks, if there are any.

    Attributes:
        env: The environment in its wrappers, or a `Table`.
    """

    def __init__(self, settings: EnvSettings, owns_process: bool = False) -> None:
        with not_exiting():
            self.env = env = make_env(settings)
        self._game = env if isinstance(env, Table) else None
        users_env = self._game.pettingzoo_env if self._game else env
        self._claim = Claim(users_env)
        self._has_stepped = False
        # A user's wrapper may count the layers below it, as in `self.env.env.env.state`.
        self._may_drop_checks = all(map(is_gymnasiums, layers_of(env)[:-1]))

        # A game sees to masks and nested actions itself.
        self._is_nested = not self._game and bool(parts_of(env.action_space))
        self._adds_masks = False if self._game else action_masks.setting_for(env.action_space, settings.action_mask)
        self._ask_mask = action_masks.method_of(env) or (lambda: None)
        if self._adds_masks is not False:
            action_masks.keep_mask_of_observation(env)

        layers = layers_of(users_env)
        super().__init__(layers, Attributes([env, *layers] if self._game else layers), owns_process)

    def description(self) -> Description:
        env = self.env
        if self._game:
            limit, seating = self._game.max_episode_steps, self._game.seating
        else:
            limit, seating = getattr(env.spec, "max_episode_steps", None), None
        return Description(env.observation_space, env.action_space, bool(limit), seating)

    def has_masks(self) -> bool:
        """If `env.action_mask` is unset, this is known after the first reset."""
        return bool(self._game.adds_masks if self._game else self._adds_masks)

    def render(self) -> tuple[np.ndarray, float]:
        return checked_frame(self.env.render, self.env.metadata)

    def close(self) -> None:
        self._claim.release()
        # Games often quit there, which mustn't cut the run's own ending short.
        with suppress(SystemExit):
            self.env.close()

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> Restored:
        lost = self.bring_back(state, calls)
        if lost or not state["episode"]:
            return Restored(lost, {})
        return Restored(None, self.outcome()["info"], self.latest[0] if self.latest else None)

    def do_reset(self, seed: int | None) -> tuple[Any, Info]:
        if self._may_drop_checks and self._has_stepped:
            self._drop_spent_checks()
        observation, info = self._checked_reset(seed)
        if self._adds_masks is False:
            return observation, info
        asked = self._ask_mask()
        if self._adds_masks is None:
            self._adds_masks = action_masks.given_mask(observation, info, asked) is not None
        if self._adds_masks:
            observation = action_masks.with_mask(observation, info, asked, is_final=False)
        return observation, info

    def do_step(self, action: Any) -> Outcome:
        if self._is_nested:
            action = unpacked(self.env.action_space, action)
        try:
            result = self.env.step(action)
        except SystemExit as stop:
            refuse_exit(stop)
        except (ValueError, TypeError, AssertionError, gym.error.Error) as error:
            if not self._has_stepped and not self._game and self._is_of_the_old_gym(action):
                raise InputError(_FIVE_VALUES) from error
            raise
        try:
            observation, reward, terminated, truncated, info = result
        except (ValueError, TypeError):
            raise InputError(_FIVE_VALUES) from None
        self._has_stepped = True

        if type(reward) is not float:
            reward = float(reward) if isinstance(reward, float) else checked_reward(reward)
        try:
            terminated, truncated = bool(terminated), bool(truncated)
        except ValueError:
            raise InputError(
                f"A step's terminated and truncated must each be one flag, not {(terminated, truncated)!r:.80}."
            ) from None
        if self._adds_masks:
            # A finished game may have no answer.
            asked = None if terminated else self._ask_mask()
            observation = action_masks.with_mask(observation, info, asked, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _checked_reset(self, seed: int | None) -> tuple[Any, Info]:
        arguments: dict[str, Any] = {}
        if seed is not None:
            arguments["seed"] = seed
            self.env.action_space.seed(seed)
            if self._owns_process:
                own_process.seed_global_generators(seed)
        try:
            result = self.env.reset(**arguments)
        except SystemExit as stop:
            refuse_exit(stop)
        except TypeError as error:
            if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
                raise InputError(f"{error}. Define it as `def reset(self, *, seed=None, options=None)`.") from error
            raise
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(f"The environment's reset must return (observation, info), not {result!r:.80}.")
        return result

    def _is_of_the_old_gym(self, action: Any) -> bool:
        """Gymnasium's wrappers fail to unpack such an environment's four values, so ask the innermost."""
        with suppress(Exception):
            return len(self.env.unwrapped.step(action)) != 5
        return False

    def _drop_spent_checks(self) -> None:
        """Two wrappers of `gymnasium.make` check the first steps, and then only hand each one on, in three calls."""
        wrappers = layers_of(self.env)[:-1]
        if any(type(item) is PassiveEnvChecker and not item.checked_data_reuse for item in wrappers):
            return
        self._may_drop_checks = False
        for wrapper in wrappers:
            while type(wrapper.env) in CHECKS:
                wrapper.env = wrapper.env.env

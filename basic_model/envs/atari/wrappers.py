"""The preprocessing of Mnih et al. 2015 for one Atari game, from Gymnasium's wrappers."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from basic_model.configuration.settings import SettingError
from basic_model.support.extras import import_extra

ENTRY_POINT = "ale_py.env:AtariEnv"
FRAME_SKIP = 4
STACK_SIZE = 4


def arguments(spec: EnvSpec | None) -> dict[str, Any]:
    """Arguments for `gymnasium.make`. They leave frame skipping to the wrapper, which needs the last two frames."""
    return {"frameskip": 1} if spec and spec.entry_point == ENTRY_POINT else {}


def preprocessed(env: Any, kwargs: Mapping[str, Any]) -> gym.Env:
    game = getattr(env, "unwrapped", None)
    is_atari = hasattr(game, "ale") and isinstance(env, gym.Env)
    if not is_atari or len(env.observation_space.shape or ()) < 2 or getattr(game, "_frameskip", 1) != 1:
        problem = "env.atari needs the unprocessed screens of one of ale_py's games, with frameskip=1"
        raise SettingError("env.atari", f"{problem}. Name one such as ALE/Pong-v5, or remove that setting.")
    import_extra("cv2", "atari")
    env = gym.wrappers.AtariPreprocessing(env, frame_skip=kwargs.get("frameskip", FRAME_SKIP))
    meanings = env.unwrapped.get_action_meanings()
    if "FIRE" in meanings and isinstance(env.action_space, gym.spaces.Discrete):
        env = _Firing(env, meanings.index("FIRE"))
    return gym.wrappers.FrameStackObservation(env, STACK_SIZE)


class _Firing(gym.Wrapper):
    """Presses FIRE to begin each life, as some games stand still until then.

    After a lost life that takes the place of the next action, as it must in `AleVector`, whose games step together.
    """

    def __init__(self, env: gym.Env, fire: int) -> None:
        super().__init__(env)
        self._fire = fire
        self._lives = 0
        self._has_lost_life = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        observation, *_, info = self.env.step(self._fire)
        self._lives = info["lives"]
        self._has_lost_life = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = self.env.step(self._fire if self._has_lost_life else action)
        lives = outcome[-1]["lives"]
        self._has_lost_life = lives < self._lives
        self._lives = lives
        return outcome

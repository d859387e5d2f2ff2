"""Gym's `MujocoEnv`, on which programs build environments of their own. It is Gymnasium's, with mujoco-py's `sim`."""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import mujoco_env

from basic_model.compat import mujoco_py
from basic_model.compat.gym.adapter import OldApi
from basic_model.compat.gym.core import Env

__all__ = ["MujocoEnv", "convert_observation_to_space"]

# For mypy: the class that follows in the order of bases.
_Next: Any = object
_RENDER_MODES = ["human", "rgb_array", "depth_array"]


def convert_observation_to_space(observation: Any) -> gymnasium.Space:
    if isinstance(observation, dict):
        return gymnasium.spaces.Dict([(key, convert_observation_to_space(part)) for key, part in observation.items()])
    array = np.asarray(observation)
    return gymnasium.spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)


class _OnMujocoPy(_Next):
    """A mixin that gives Gymnasium's `MujocoEnv` a `sim` of mujoco-py. It goes before that class among the bases."""

    def do_simulation(self, ctrl: Any, n_frames: int) -> None:
        """Step the simulator. `ctrl` is whatever can be assigned to the controls, such as a batch of one action."""
        self._step_mujoco_simulation(ctrl, n_frames)

    def _measure_observations(self) -> None:
        observation = self.step(np.zeros(self.model.nu))[0]
        self.observation_space = convert_observation_to_space(observation)

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = mujoco_py.load_model_from_path(self.fullpath)
        frame = model.vis.global_
        frame.offwidth = max(frame.offwidth, self.width)
        frame.offheight = max(frame.offheight, self.height)
        self.sim = mujoco_py.MjSim(model)
        return model, self.sim.data


class MujocoEnv(_OnMujocoPy, OldApi, mujoco_env.MujocoEnv, Env):  # type: ignore[misc]
    """The base of a program's own environment, which writes `step` and `reset_model`.

    Its observation space is taken from a first step.
    """

    def __init__(self, model_path: str, frame_skip: int) -> None:
        self.metadata = {"render_modes": _RENDER_MODES, "render.modes": _RENDER_MODES}
        mujoco_env.MujocoEnv.__init__(self, model_path, frame_skip, None)
        self.metadata["video.frames_per_second"] = round(1 / self.dt)
        self._measure_observations()


class BuiltIn(_OnMujocoPy):
    """A mixin for Gymnasium's own tasks, which programs subclass to change the reward or the observation."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        is_subclassed = BuiltIn not in type(self).__bases__
        if is_subclassed:
            self._measure_observations()

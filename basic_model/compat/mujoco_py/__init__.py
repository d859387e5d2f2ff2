"""mujoco-py's simulator, on MuJoCo's own bindings. It has no viewers."""

import mujoco

from basic_model.compat.lookalike import Missing
from basic_model.compat.mujoco_py import names
from basic_model.compat.mujoco_py.model_files import load_model_from_path, load_model_from_xml
from basic_model.compat.mujoco_py.simulator import MjSim, MjSimState

__all__ = ["MjSim", "MjSimState", "MujocoException", "load_model_from_path", "load_model_from_xml"]

MujocoException = mujoco.FatalError
# Programs import these at the top, and often use them only on request.
MjViewer = Missing.named("mujoco_py.MjViewer")
MjViewerBasic = Missing.named("mujoco_py.MjViewerBasic")

names.add_to_mujoco()

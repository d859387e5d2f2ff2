"""Environments of a program's own on Gym's `MujocoEnv`. Its argument is a folder. Expected values are by geometry."""

import pickle
import sys
from pathlib import Path

import mujoco_py
import numpy as np
from gym import utils
from gym.envs.mujoco import HalfCheetahEnv, mujoco_env
from numpy.testing import assert_allclose

FOLDER = Path(sys.argv[1])
(FOLDER / "motor.xml").write_text(
    '<mujoco><actuator><motor joint="elbow" ctrllimited="true" ctrlrange="-2 2"/></actuator></mujoco>'
)
# An arm that hangs from a height of 3, in the world's coordinates. Its elbow is at 2 and its hand at 1.
(FOLDER / "arm.xml").write_text("""
<mujoco>
  <compiler coordinate="global"/>
  <option collision="predefined" apirate="200" gravity="0 0 0" timestep="0.01"/>
  <include file="motor.xml"/>
  <worldbody>
    <geom type="plane" pos="0 0 1.5" size="1 1 1"/>
    <body name="upper" pos="0 0 3">
      <geom type="capsule" fromto="0 0 3 0 0 2" size="0.05"/>
      <body name="lower" pos="0 0 1.5">
        <joint name="elbow" pos="0 0 2" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 2 0 0 1" size="0.05"/>
        <site name="hand" pos="0 0 1"/>
        <site name="cut_short" pos="0.5/2 7 7"/>
      </body>
    </body>
  </worldbody>
</mujoco>""")


class Arm(mujoco_env.MujocoEnv, utils.EzPickle):
    """As one was written for Gym 0.9 and mujoco-py 0.5."""

    def __init__(self):
        utils.EzPickle.__init__(self)
        mujoco_env.MujocoEnv.__init__(self, str(FOLDER / "arm.xml"), 2)

    def _step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self._get_obs(), self.model.data.qpos[0, 0], False, {}

    def _get_obs(self):
        return np.concatenate([self.model.data.qpos, self.model.data.qvel]).ravel()

    def reset_model(self):
        self.set_state(self.init_qpos + self.np_random.rand(1), self.init_qvel)
        return self._get_obs()


env = pickle.loads(pickle.dumps(Arm()))
assert (env.observation_space.shape, env.action_space.high, env.dt) == ((2,), [2], 0.02)
env.seed(1)
first = env.reset()
assert env.step(np.ones((1, 1)))[1] > first[0]
env.seed(1)
assert_allclose(env.reset(), first)

sim = env.sim
sim.reset(), sim.forward()
assert sim.data.ncon == 0, "no pairs are listed, so the arm passes through the plane"
assert_allclose(sim.data.get_site_xpos("hand"), [0, 0, 1])
assert_allclose(sim.data.get_site_xpos("cut_short"), [0.5, 0, 0])
sim.data.set_joint_qpos("elbow", np.pi / 2), sim.data.set_joint_qvel("elbow", 3), sim.forward()
assert_allclose(sim.data.get_site_xpos("hand"), [-1, 0, 2], atol=1e-12)
assert_allclose(sim.data.get_site_xvelp("hand"), [0, 0, 3], atol=1e-12)
assert_allclose(sim.data.get_body_xvelr("lower"), [0, 3, 0], atol=1e-12)
assert_allclose(sim.data.body_xpos[env.model.body_name2id("lower")], [-0.5, 0, 2], atol=1e-12)
assert env.model.body_names == ("world", "upper", "lower")

other = mujoco_py.MjSim(mujoco_py.load_model_from_path(str(FOLDER / "arm.xml")), nsubsteps=10)
other.set_state_from_flattened(sim.get_state().flatten())
other.step()
assert_allclose(other.data.get_joint_qpos("elbow"), np.pi / 2 + 3 * 0.1)


class CheetahThatSeesWhereItIs(HalfCheetahEnv):
    def _get_obs(self):
        return np.concatenate([self.sim.data.qpos.flat, self.sim.data.qvel.flat, self.get_body_com("torso")])


cheetah = CheetahThatSeesWhereItIs()
assert cheetah.observation_space.shape == cheetah.reset().shape == (21,)

try:
    mujoco_py.MjViewer(cheetah.sim)
except NotImplementedError as error:
    assert "docs/porting.md" in str(error)
else:
    raise AssertionError("there is no viewer")

"""mujoco-py's `MjSim`: a model together with its state."""

from typing import Any, NamedTuple, Self

import mujoco
import numpy as np

from basic_model.compat.mujoco_py import names


class MjSimState(NamedTuple):
    time: float
    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray | None
    udd_state: dict[str, Any]

    def flatten(self) -> np.ndarray:
        return np.concatenate([[self.time], self.qpos, self.qvel, [] if self.act is None else self.act])

    @classmethod
    def from_flattened(cls, array: np.ndarray, sim: "MjSim") -> Self:
        time, qpos, qvel, act = np.split(array, np.cumsum([1, sim.model.nq, sim.model.nv]))
        return cls(float(time[0]), qpos, qvel, act if sim.model.na else None, {})


class MjSim:
    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData | None = None, nsubsteps: int = 1) -> None:
        self.model = model
        self.data = mujoco.MjData(model) if data is None else data
        self.nsubsteps = nsubsteps
        names.attach(model, self.data)

    def step(self) -> None:
        mujoco.mj_step(self.model, self.data, self.nsubsteps)

    def forward(self) -> None:
        mujoco.mj_forward(self.model, self.data)

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)

    def set_constants(self) -> None:
        mujoco.mj_setConst(self.model, self.data)

    def get_state(self) -> MjSimState:
        act = self.data.act.copy() if self.model.na else None
        return MjSimState(self.data.time, self.data.qpos.copy(), self.data.qvel.copy(), act, {})

    def set_state(self, value: MjSimState) -> None:
        self.data.time = value.time
        self.data.qpos[:] = value.qpos
        self.data.qvel[:] = value.qvel
        if self.model.na:
            self.data.act[:] = value.act

    def set_state_from_flattened(self, value: np.ndarray) -> None:
        self.set_state(MjSimState.from_flattened(value, self))

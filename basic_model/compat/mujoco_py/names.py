"""mujoco-py's names for the parts of a model and of its state, such as `body_name2id` and `get_site_xpos`.

MuJoCo's own classes gain them, as Gymnasium's environments make those too.
"""

import weakref
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

# For each kind of named object, the model's attribute that counts them.
_COUNTS = {
    "actuator": "nu",
    "body": "nbody",
    "camera": "ncam",
    "geom": "ngeom",
    "joint": "njnt",
    "light": "nlight",
    "sensor": "nsensor",
    "site": "nsite",
    "tendon": "ntendon",
}
_RENAMED_ARRAYS = {"body_xmat": "xmat", "body_xpos": "xpos", "body_xquat": "xquat", "com_subtree": "subtree_com"}
# Each model's state, by the model's `id`. A state keeps its model alive, so no other model can get that `id`.
_STATES: weakref.WeakValueDictionary[int, mujoco.MjData] = weakref.WeakValueDictionary()


def add_to_mujoco() -> None:
    for kind in _COUNTS:
        _add_look_ups(kind)
    for kind in "body", "geom", "site":
        _add_poses(kind)
    for old, new in _RENAMED_ARRAYS.items():
        setattr(mujoco.MjData, old, getattr(mujoco.MjData, new))
    for name in "qpos", "qvel":
        _add_joint_access(name)
    _add(mujoco.MjData, get_body_xquat=lambda data, name: data.body(name).xquat)
    _add(mujoco.MjData, get_body_xipos=lambda data, name: data.body(name).xipos)
    _add(mujoco.MjData, get_sensor=lambda data, name: data.sensor(name).data[0])
    _add(mujoco.MjModel, data=property(lambda model: _Columns(_STATES[id(model)])))


def attach(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Make `data` the model's own state. Before mujoco-py 1.0 each model had one."""
    _STATES[id(model)] = data


class _Columns:
    """A state as `model.data` gave it before mujoco-py 1.0, with each vector as a column."""

    def __init__(self, data: mujoco.MjData) -> None:
        vars(self)["_data"] = data

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._data, name)
        if not isinstance(value, np.ndarray):
            return value
        return (value[:, None] if value.ndim == 1 else value).copy()

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._data, name, np.reshape(value, np.shape(getattr(self._data, name))))


def _add(owner: type, **members: object) -> None:
    for name, member in members.items():
        setattr(owner, name, member)


def _add_look_ups(kind: str) -> None:
    def names(model: mujoco.MjModel) -> tuple[str, ...]:
        every = [getattr(model, kind)(index).name for index in range(getattr(model, _COUNTS[kind]))]
        return tuple(filter(None, every))

    def name2id(model: mujoco.MjModel, name: str) -> int:
        try:
            return getattr(model, kind)(name).id
        except KeyError as error:
            raise ValueError(*error.args) from None

    def id2name(model: mujoco.MjModel, index: int) -> str | None:
        return getattr(model, kind)(index).name or None

    _add(mujoco.MjModel, **{f"{kind}_names": property(names), f"{kind}_name2id": name2id, f"{kind}_id2name": id2name})


def _add_poses(kind: str) -> None:
    # For a body, that is its frame and not its centre of mass.
    code = getattr(mujoco.mjtObj, "mjOBJ_XBODY" if kind == "body" else f"mjOBJ_{kind.upper()}")

    def velocity(data: mujoco.MjData, name: str) -> np.ndarray:
        angular_and_linear = np.empty(6)
        mujoco.mj_objectVelocity(data.model, data, code, getattr(data, kind)(name).id, angular_and_linear, False)
        return angular_and_linear

    getters: dict[str, Callable[..., Any]] = {
        "xpos": lambda data, name: getattr(data, kind)(name).xpos,
        "xmat": lambda data, name: getattr(data, kind)(name).xmat.reshape(3, 3),
        "xvelr": lambda data, name: velocity(data, name)[:3],
        "xvelp": lambda data, name: velocity(data, name)[3:],
    }
    _add(mujoco.MjData, **{f"get_{kind}_{quantity}": getter for quantity, getter in getters.items()})


def _add_joint_access(quantity: str) -> None:
    def read(data: mujoco.MjData, name: str) -> Any:
        values = getattr(data.joint(name), quantity)
        return values[0] if len(values) == 1 else values

    def write(data: mujoco.MjData, name: str, value: Any) -> None:
        getattr(data.joint(name), quantity)[:] = value

    _add(mujoco.MjData, **{f"get_joint_{quantity}": read, f"set_joint_{quantity}": write})

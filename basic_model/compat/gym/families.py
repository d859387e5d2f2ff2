"""`gym.envs.classic_control` and the like: Gymnasium's classes, each made when it is first used."""

import functools
import importlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from basic_model.compat.gym.adapter import alias, with_old_api
from basic_model.compat.gym.core import Env
from basic_model.compat.gym.seeding import seed_generator
from basic_model.compat.lookalike import Later, Moved, load, lookalike

ENTRY_POINT = re.compile(r"gymnasium\.envs\.(box2d|classic_control|mujoco|toy_text)\.(\w+):(\w+)")


class _RenamedAttributes:
    steps_beyond_done = alias("steps_beyond_terminated")
    isd = alias("initial_state_distrib")


class _TakingLists(_RenamedAttributes):
    """A mixin for Box2D's environments, whose continuous actions may be lists."""

    def step(self: Any, action: Any) -> Any:
        if isinstance(action, list | tuple):
            action = np.asarray(action, float)
        return super().step(action)  # type: ignore[misc]


class _Tabular(_RenamedAttributes):
    """A mixin for the `toy_text` environments, which gives those with a table `P` the attributes of `DiscreteEnv`."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if hasattr(self, "P"):
            self.nS, self.nA = int(self.observation_space.n), int(self.action_space.n)
            # Programs look at `s`, or draw the board, before their first reset.
            # A subclass's own `reset` can't run yet, as its constructor hasn't finished.
            super().reset()  # type: ignore[misc]


def _mixin(family: str) -> type:
    if family == "mujoco":
        return load(".gym.mujoco_env:BuiltIn")
    return {"toy_text": _Tabular, "box2d": _TakingLists}.get(family, _RenamedAttributes)


class DiscreteEnv(Env):
    """An environment that is given by tables.

    `P[state][action]` lists (probability, next state, reward, done), and `isd` is the first state's distribution.
    """

    np_random: np.random.RandomState

    def __init__(self, nS: int, nA: int, P: Mapping[Any, Any], isd: Sequence[float]) -> None:
        self.nS, self.nA, self.P, self.isd = nS, nA, P, isd
        self.observation_space, self.action_space = gymnasium.spaces.Discrete(nS), gymnasium.spaces.Discrete(nA)
        self.seed()
        DiscreteEnv.reset(self)

    def seed(self, seed: int | None = None) -> list[int]:
        return seed_generator(self, seed)

    def reset(self) -> int:
        self.s, self.lastaction = self._draw(self.isd), None
        return self.s

    def step(self, a: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        outcomes = self.P[self.s][a]
        probability, self.s, reward, done = outcomes[self._draw([outcome[0] for outcome in outcomes])]
        self.lastaction = a
        return self.s, reward, done, {"prob": probability}

    def _draw(self, probabilities: Sequence[float]) -> int:
        return int(load("gymnasium.envs.toy_text.utils").categorical_sample(probabilities, self.np_random))


def families() -> dict[str, Any]:
    """The modules inside `gym.envs`, such as `classic_control`, by their names."""
    members: dict[str, dict[str, Any]] = defaultdict(dict)
    for spec in gymnasium.registry.values():
        if match := ENTRY_POINT.fullmatch(str(spec.entry_point)):
            family, file, name = match.groups()
            module = Later(functools.partial(_file, family, file, name))
            stem = re.sub(r"_v\d$", "", file)
            # Of MuJoCo's tasks, the oldest version that works comes first.
            for old_file in file, stem, f"{stem}_v3":
                members[family].setdefault(old_file, module)
            members[family].setdefault(name, Later(functools.partial(_class, family, file, name)))
    members["classic_control"]["rendering"] = Later(lambda: load(".gym.rendering"))
    members["mujoco"]["mujoco_env"] = Later(lambda: load(".gym.mujoco_env"))
    members["mujoco"]["MujocoEnv"] = Later(lambda: load(".gym.mujoco_env:MujocoEnv"))
    tables = Moved({".gym.families": "DiscreteEnv", "gymnasium.envs.toy_text.utils": "categorical_sample"})
    members["toy_text"] |= dict.fromkeys(["discrete", "utils"], lookalike("gym.envs.toy_text.discrete", {}, tables))
    atari = lookalike("gym.envs.atari.atari_env", {}, Moved({".gym.atari": "*"}))
    modules = {family: lookalike(f"gym.envs.{family}", contents) for family, contents in members.items()}
    return modules | {"atari": lookalike("gym.envs.atari", {"atari_env": atari}, atari)}


@functools.cache
def _file(family: str, file: str, name: str) -> ModuleType:
    module = importlib.import_module(f"gymnasium.envs.{family}.{file}")
    path = f"gym.envs.{family}.{file}"
    old = with_old_api(getattr(module, name), path, _mixin(family))
    return lookalike(path, {name: old}, module)


def _class(family: str, file: str, name: str) -> type:
    return getattr(_file(family, file, name), name)

"""Gym's registry: the ids that it came with, those that the program adds, and any others that Gymnasium knows."""

import copy
import dataclasses
import functools
import importlib
import itertools
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium

from basic_model.compat.gym.adapter import FromGymnasium, alias
from basic_model.compat.gym.core import Env
from basic_model.compat.gym.families import ENTRY_POINT
from basic_model.compat.gym.wrappers import TimeLimit
from basic_model.support.errors import suggest
from basic_model.support.extras import install_advice

__all__ = ["EnvRegistry", "EnvSpec", "load", "make", "register", "registry", "spec"]

_LIMIT_TAG = "wrapper_config.TimeLimit.max_episode_steps"
_DROPPED = re.compile(
    "Copy$|CubeCrash|DuplicatedInput|GuessingGame|HotterColder|KellyCoinflip|MemorizeDigits|NChain|RepeatCopy|Reverse|Roulette"
)
_ATARI_STEPS, _ATARI_V0_STEPS = 100_000, 10_000


load = pkgutil.resolve_name


class EnvSpec(gymnasium.envs.registration.EnvSpec):
    # The id that is made in place of this one, if Gymnasium has dropped this one.
    replacement: str | None = None

    def __init__(
        self,
        id: str,
        entry_point: Any = None,
        reward_threshold: float | None = None,
        nondeterministic: bool = False,
        max_episode_steps: int | None = None,
        kwargs: dict[str, Any] | None = None,
        *,
        trials: int = 100,
        tags: dict[str, Any] | None = None,
        timestep_limit: int | None = None,
        local_only: bool = False,
        order_enforce: bool = True,
    ) -> None:
        limit = timestep_limit or (tags or {}).get(_LIMIT_TAG) or max_episode_steps
        super().__init__(id, entry_point, reward_threshold, nondeterministic, limit, order_enforce, kwargs=kwargs or {})
        self.trials = trials
        self.tags = {**(tags or {}), _LIMIT_TAG: limit}
        self._env_name = self.name

    _entry_point = alias("entry_point")
    _kwargs = alias("kwargs")
    timestep_limit = alias("max_episode_steps")

    def make(self, **kwargs: Any) -> Any:
        """Make the environment, without its time limit."""
        if self.replacement:
            _announce(self.id, self.replacement)
        creator: Any = load(self.entry_point) if isinstance(self.entry_point, str) else self.entry_point
        made = copy.copy(self)
        made.kwargs = {**self.kwargs, **kwargs}
        env = creator(**made.kwargs)
        env.unwrapped.spec = env.spec = made
        return env


class EnvRegistry:
    def __init__(self) -> None:
        self.env_specs: dict[str, EnvSpec] = {}

    def register(self, id: str, *args: Any, **kwargs: Any) -> None:
        """Register an environment that has the old API."""
        self.env_specs[id] = EnvSpec(id, *args, **kwargs)

    def all(self) -> Any:
        return self.env_specs.values()

    def spec(self, id: str) -> EnvSpec:
        package, _, id = id.rpartition(":")
        if package:
            importlib.import_module(package)
        return self.env_specs.get(id) or self._gymnasiums(id)

    def make(self, id: str, **kwargs: Any) -> Env:
        """Make an environment. An id that Gymnasium has dropped gets the next version that works, with a notice."""
        found = self.spec(id)
        limit = kwargs.pop("max_episode_steps", None) or found.max_episode_steps
        env = found.make(**kwargs)
        return TimeLimit(env, limit) if limit else env

    def _gymnasiums(self, id: str) -> EnvSpec:
        """The spec for an id that this registry lacks, from the same or the next version in Gymnasium's."""
        namespace, name, version = gymnasium.envs.registration.parse_env_id(id)
        later = [item for item in _versions(namespace, name) if (item.version or 0) >= (version or 0)]
        if not later and _DROPPED.match(name):
            raise gymnasium.error.NameNotFound(f"Gymnasium has dropped {id}. Copy its class from Gym, and register it.")
        if not later:
            atari = "" if "ale_py" in sys.modules else f" Is it an Atari game? {install_advice('atari')}"
            raise gymnasium.error.NameNotFound(
                f"No environment has the id {id!r}. {suggest(id, self.env_specs)}{atari}"
            )
        if known := self.env_specs.get(later[0].id):
            return _standing_for(id, known)
        unlimited = dataclasses.replace(later[0], max_episode_steps=None)
        return _standing_for(id, _like(later[0], functools.partial(_from_gymnasium, unlimited)))


def _from_gymnasium(found: gymnasium.envs.registration.EnvSpec, **kwargs: Any) -> Env:
    return FromGymnasium(gymnasium.make(found, disable_env_checker=True, **kwargs))


def _versions(namespace: str | None, name: str) -> list[Any]:
    """Gymnasium's specs of one environment, oldest first. Those on mujoco-py are left out, as they only raise."""
    family = [item for item in gymnasium.registry.values() if (item.namespace, item.name) == (namespace, name)]
    working = [item for item in family if getattr(item.entry_point, "__module__", "") != "gymnasium.envs"]
    return sorted(working, key=lambda item: item.version or 0)


def _like(model: Any, entry_point: Any) -> EnvSpec:
    """A spec with the id and the options of `model`, and another entry point."""
    options = model.reward_threshold, model.nondeterministic, model.max_episode_steps, dict(model.kwargs)
    return EnvSpec(model.id, entry_point, *options)


def _standing_for(id: str, today: EnvSpec) -> EnvSpec:
    """A spec for the old `id` that makes the environment of `today`."""
    old = _like(today, today.entry_point)
    if id != today.id:
        old.id, old.replacement = id, today.id
    if old.replacement == "Ant-v4":
        # The earlier versions had the contact forces in their observation, and as a cost in their reward.
        old.kwargs["use_contact_forces"] = True
    return old


@functools.cache
def _announce(id: str, replacement: str) -> None:
    is_mujoco = "mujoco" in str(getattr(gymnasium.registry.get(replacement), "entry_point", ""))
    more = " Its physics differ a little, so a trained policy may score less." if is_mujoco else ""
    print(f"basic-model: Gymnasium has no working {id}, so this is {replacement}.{more}", file=sys.stderr)


def _built_in() -> Iterator[EnvSpec]:
    """The specs of the ids that Gym came with."""
    for today in list(gymnasium.registry.values()):
        if match := ENTRY_POINT.fullmatch(str(today.entry_point)):
            family, file, name = match.groups()
            first = _versions(None, today.name)[0]
            module = family if today.entry_point == first.entry_point else f"{family}.{file}"
            found = _like(today, f"gym.envs.{module}:{name}")
            yield found
            if today is first:
                yield from (_standing_for(f"{today.name}-v{version}", found) for version in range(today.version or 0))
        elif today.entry_point == "ale_py.env:AtariEnv" and today.id.endswith("NoFrameskip-v4"):
            yield from _atari(today.name.removesuffix("NoFrameskip"), today.kwargs["game"])


def _atari(name: str, game: str) -> Iterator[EnvSpec]:
    """The specs of one Atari game: each version, with each kind of observation and each frame skip."""
    # With a skip of 4, the lasers of Space Invaders can't be seen.
    skip = 3 if game == "space_invaders" else 4
    observations = {"": "image", "-ram": "ram"}
    for version, stickiness, usual_limit in ("v0", 0.25, _ATARI_V0_STEPS), ("v4", 0.0, _ATARI_STEPS):
        frameskips = {"": (2, 5), "Deterministic": skip, "NoFrameskip": 1}
        limits = {"": usual_limit, "Deterministic": _ATARI_STEPS, "NoFrameskip": skip * _ATARI_STEPS}
        for suffix, kind in itertools.product(observations, frameskips):
            kwargs = {
                "game": game,
                "obs_type": observations[suffix],
                "frameskip": frameskips[kind],
                "repeat_action_probability": stickiness,
            }
            id = f"{name}{suffix}{kind}-{version}"
            yield EnvSpec(id, "gym.envs.atari:AtariEnv", max_episode_steps=limits[kind], kwargs=kwargs)


with suppress(ModuleNotFoundError):
    # Importing it registers its games.
    importlib.import_module("ale_py")

registry = EnvRegistry()
registry.env_specs.update({found.id: found for found in _built_in()})
# Gymnasium's Blackjack-v1 is registered with other rules.
registry.register("Blackjack-v0", "gym.envs.toy_text:BlackjackEnv")
register, make, spec = registry.register, registry.make, registry.spec

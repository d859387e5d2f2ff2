"""The modules of the old `gym`."""

import functools
import logging
import sys
from types import ModuleType
from typing import Any

import gymnasium

from basic_model.compat.gym import core, registration, wrappers
from basic_model.compat.lookalike import lookalike
from basic_model.support.text import colorize

VERSION = "0.21.0"  # the last with this API


@functools.cache
def old_gym() -> ModuleType:
    classes = _members(core, "Env", "GoalEnv", "Wrapper", "ObservationWrapper", "RewardWrapper", "ActionWrapper")
    making = _members(registration, "make", "register", "spec")
    seeding = lookalike("gym.utils.seeding", {"np_random": core.np_random})
    recorder = lookalike("gym.wrappers.monitoring.video_recorder", _members(wrappers, "VideoRecorder"))
    wrapping = {
        **_members(wrappers, "TimeLimit", "FlattenObservation"),
        "time_limit": lookalike("gym.wrappers.time_limit", _members(wrappers, "TimeLimit")),
        "monitoring": lookalike("gym.wrappers.monitoring", {"video_recorder": recorder}),
    }
    packages: dict[str, dict[str, Any]] = {
        "core": classes,
        "envs": {**making, "registration": lookalike("gym.envs.registration", making)},
        "utils": {"seeding": seeding, "colorize": colorize, "EzPickle": gymnasium.utils.EzPickle},
        "wrappers": wrapping,
    }
    members = {
        **classes,
        **making,
        **{name: lookalike(f"gym.{name}", contents) for name, contents in packages.items()},
        "error": lookalike("gym.error", {"UnregisteredEnv": gymnasium.error.UnregisteredEnv}, gymnasium.error),
        "spaces": lookalike("gym.spaces", {}, gymnasium.spaces),
        "logger": _logger(),
        "Space": gymnasium.Space,
        "__version__": VERSION,
    }
    return lookalike("gym", members)


def _members(module: ModuleType, *names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names}


def _logger() -> ModuleType:
    levels = {"DEBUG": logging.DEBUG, "INFO": logging.INFO, "WARN": logging.WARNING, "ERROR": logging.ERROR}

    def log(level: str, message: str, *args: Any) -> None:
        if levels[level] >= module.MIN_LEVEL:
            print(f"{level}: {message % args if args else message}", file=sys.stderr)

    def set_level(level: int) -> None:
        vars(module)["MIN_LEVEL"] = level

    members = {**levels, **{level.lower(): functools.partial(log, level) for level in levels}}
    members |= {
        "DISABLED": logging.CRITICAL,
        "MIN_LEVEL": logging.WARNING,
        "set_level": set_level,
        "setLevel": set_level,
    }
    module = lookalike("gym.logger", members)
    return module

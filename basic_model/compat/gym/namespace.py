"""The modules of the old `gym`."""

import functools
import logging
import sys
from types import ModuleType
from typing import Any

import gymnasium

from basic_model.compat.gym import families, spaces
from basic_model.compat.lookalike import Later, Moved, load, lookalike, package
from basic_model.support.text import colorize as colorize

# The last release with this API.
VERSION = "0.21.0"
_CLASSES = {".gym.core": "ActionWrapper Env GoalEnv ObservationWrapper RewardWrapper Wrapper"}
_REGISTRY = {".gym.registration": "*"}
_WRAPPERS = {".gym.wrappers": "*", ".gym.frames": "*", ".gym.monitor": "*"}
_WRAPPER_FILES = (
    "atari_preprocessing clip_action dict filter_observation flatten_observation frame_skipping frame_stack "
    "gray_scale_observation monitor monitoring record_episode_statistics rescale_action resize_observation "
    "time_aware_observation time_limit transform_observation transform_reward video_recorder"
)
_UTILITIES = {".gym.seeding": "seeding=", ".gym.namespace": "colorize", "gymnasium.utils": "EzPickle ezpickle"}


@functools.cache
def old_gym() -> ModuleType:
    members = {
        "spaces": spaces.old_spaces(),
        "core": package("gym.core", _CLASSES | {"gymnasium": "Space"}),
        "envs": package("gym.envs", _REGISTRY, "registration", **families.families()),
        "error": lookalike("gym.error", {}, gymnasium.error),
        "logger": _logger(),
        "monitoring": package("gym.monitoring", {".gym.monitor": "*"}, "video_recorder"),
        "undo_logger_setup": lambda: None,  # there is none to undo
        "utils": package("gym.utils", _UTILITIES),
        "vector": Later(lambda: load(".gym.vector")),
        "version": lookalike("gym.version", {"VERSION": VERSION}),
        "wrappers": package("gym.wrappers", _WRAPPERS, _WRAPPER_FILES),
        "Space": gymnasium.Space,
        "__version__": VERSION,
    }
    return lookalike("gym", members, Moved(_CLASSES | {".gym.registration": "make register spec"}))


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

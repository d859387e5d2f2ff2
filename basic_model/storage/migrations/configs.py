"""A run's `config.yaml` and `run.json`, and the settings in its checkpoints, from formats 1 to 3."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

Sections = dict[str, Any]

# A `run.json` states its format from this one on.
_FIRST_STATED_FORMAT = 4
# Each with the value that a stored config has if the user never set it.
_DROPPED_SETTINGS = {"train.compatibility": None, "train.act_in_numpy": True}
_MOVED_MODULES = {"basic_model.rl.agents": "basic_model.agents"}


def run_record(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `run.json` with today's keys.

    Earlier releases left no fingerprint of the user's own runs, and took `${NAME}` in a config for plain text.
    """
    if "format" in stored:
        return dict(stored)
    return {**stored, "format": _FIRST_STATED_FORMAT - 1, "is_fingerprinted": False, "expands_variables": False}


def without_unset_leftovers(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """A section of any config, less the dropped settings that were never set. Users train from stored configs."""
    leftovers = _DROPPED_SETTINGS.items()
    return {name: value for name, value in values.items() if (f"{section}.{name}", value) not in leftovers}


def sweep_overrides(folder: Path) -> dict[str, Any]:
    """What a setting that a new trial leaves unset must be, for it to compare with the trials that are in `folder`."""
    for path in folder.glob("*/run.json"):
        with suppress(OSError, ValueError, TypeError):
            if run_record(json.loads(path.read_bytes()))["format"] < _FIRST_STATED_FORMAT:
                return {"env.action_mask": False}
    return {}


def sweep_description(description: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `sweep.json` in today's settings. Each entry is a config's sections, or a search's grid."""
    return {name: dotted_settings(_with_todays_names(entry)) for name, entry in description.items()}


def dotted_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a checkpoint records, without those that are gone."""
    return {key: value for key, value in stored.items() if key not in _DROPPED_SETTINGS}


def run_config(sections: Sections) -> Sections:
    """The sections of a run's `config.yaml`, changed in place to today's settings.

    It leaves those of the newest format as they are, so it needs no `run.json` to tell the format.
    """
    # Unset, it would use any masks that the environment gives.
    _section(sections, "env").setdefault("action_mask", False)
    return _with_todays_names(sections)


def _with_todays_names(sections: Sections) -> Sections:
    for key in _DROPPED_SETTINGS:
        section, name = key.split(".")
        _section(sections, section).pop(name, None)
    agent = _section(sections, "agent")
    if isinstance(agent.get("algorithm"), str):
        agent["algorithm"] = _with_moved_module(agent["algorithm"])
    return sections


def _section(sections: Sections, name: str) -> dict[str, Any]:
    """A section of a config. One that an edit has spoilt counts as empty, and the config's own checks refuse it."""
    section = sections.get(name)
    if isinstance(section, dict):
        return section
    return {}


def _with_moved_module(reference: str) -> str:
    for old, new in _MOVED_MODULES.items():
        if reference.startswith((f"{old}.", f"{old}:")):
            return new + reference.removeprefix(old)
    return reference

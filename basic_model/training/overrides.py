"""Which overrides a started run can take."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from basic_model.configuration import user_code
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import declaration, setting_names
from basic_model.configuration.yaml_writer import plain_data
from basic_model.support.errors import InputError
from basic_model.training.config import Config

FREE_IN_EVALUATION = ("env.name", "env.kwargs", "env.wrappers", "env.n_envs")


def resolved(config: Config, agent_settings: type) -> dict[str, Any]:
    """The config with every default written out, so that a later change of a default doesn't reach the run."""
    classes = _classes(agent_settings)
    sections = {name: plain_data(_values(config.parse(cls, name))) for name, cls in classes.items()}
    return {**sections, "agent": {"algorithm": config.algorithm, **sections["agent"]}}


def refuse_other_agent(stored: Config, wanted: Config) -> None:
    old, new = (config.algorithm.rpartition(":")[2] for config in (stored, wanted))
    if old != new:
        raise InputError(f"agent.algorithm can't change from {old} to {new} in a started run. Train a new one.")


def refuse_fixed_changes(stored: Config, wanted: Config, agent_settings: type, free: tuple[str, ...] = ()) -> None:
    """The user's code may have moved, and what is declared `adjustable` or named in `free` may differ."""
    old, new = (resolved(config, agent_settings) for config in (stored, wanted))
    before, after = user_code.without_locations(old), user_code.without_locations(new)
    for section, cls in _classes(agent_settings).items():
        adjustable = [name for name in setting_names(cls) if declaration(cls, name).get("adjustable")]
        for name in setting_names(cls):
            if (
                before[section][name] != after[section][name]
                and name not in adjustable
                and f"{section}.{name}" not in free
            ):
                raise InputError(
                    f"{section}.{name} can't change in a started run, where it is {old[section][name]!r:.80}. Train a "
                    f"new one. Of the {section} settings, these can: {', '.join(adjustable) or 'none'}."
                )


def keeping_horizon(stored: Config, wanted: Config) -> Config:
    """More steps must not stretch the schedules, or the rate would jump."""
    if wanted.train.steps == stored.train.steps or wanted.is_overridden("train.schedule_steps"):
        return wanted
    return wanted.overridden({"train.schedule_steps": stored.train.horizon})


def _classes(agent_settings: type) -> Mapping[str, type]:
    return {"env": EnvSettings, "agent": agent_settings, "train": TrainSettings}


def _values(settings: Any) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(settings).items() if name in setting_names(settings)}

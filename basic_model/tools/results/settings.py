"""The settings that tell runs apart, by dotted keys such as `env.kwargs.size`."""

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration import user_code
from basic_model.configuration.arguments import as_comparable
from basic_model.configuration.config import Config
from basic_model.configuration.nested import joined, map_leaves
from basic_model.configuration.sections import EnvSettings, TrainSettings
from basic_model.configuration.settings import default_of, former_values, neutral_settings, setting_names
from basic_model.configuration.variables import Expanded
from basic_model.configuration.yaml_reader import parse_yaml
from basic_model.support.quiet_import import import_tensorflow
from basic_model.training.run_record import RunRecord

# Values by their dotted keys.
Settings = dict[str, Any]
# The values of a config's `env`, `agent` and `train`.
Sections = dict[str, dict[str, Any]]

ENVIRONMENT = "env.name"
ALGORITHM = "agent.algorithm"
# What stands in place of the algorithm for a plain Model.
MODEL = "model"

# A plain Model's args are free-form, so only their names can tell that they don't affect learning.
_NEUTRAL_ARG = re.compile(
    r"(.*\.)?("
    r"(\w+_)?seed|(model|run|exp|experiment)_name|keep|env_stats\..*|device|verbose|(\w+_)?threads"
    r"|(log|logs|model|save|out|output|run|results?|checkpoint|ckpt|tensorboard)(_root)?_?(dir|folder)"
    r"|(log|save|out|output)_(path|file)"
    r"|(log|print|save|checkpoint|eval)_(every|interval|freq|frequency|period|episodes)"
    r")"
)
# Python's description of an object says where it was in memory.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def run_sections(config: Config) -> Sections:
    """A stored config as plain data, with the defaults of `env` and `train` that it lacks."""
    sections = as_comparable(map_leaves(_recorded_value, config.data))
    for name, cls in ("env", EnvSettings), ("train", TrainSettings):
        sections[name] = _stored_defaults(cls) | sections[name]

    algorithm = str(sections["agent"].get("algorithm"))
    for short, reference in AGENTS.items():
        if algorithm == reference or algorithm.lower() == short:
            algorithm = short
    sections["agent"]["algorithm"] = algorithm
    sections["env"]["name"] = str(sections["env"].get("name"))
    # Unset, it is the run's length.
    if sections["train"]["schedule_steps"] == sections["train"]["steps"]:
        sections["train"]["schedule_steps"] = None
    return sections


def unify_moved_code(runs: Sequence[tuple[Sections, RunRecord]]) -> None:
    """Name identical files of code by one path in all runs. Each seed may have run in its own copy of the project."""
    first_places: dict[tuple[str, str], str] = {}
    for sections, record in runs:
        for entry in user_code.named_entries(sections):
            if source := record.code.get(entry.key):
                place, _, name = entry.name.rpartition(":")
                content = re.split(r"[/\\]", place)[-1], str(source.sha256)
                entry.holder[entry.field] = f"{first_places.setdefault(content, place)}:{name}"


def complete_agents(runs: Sequence[Sections]) -> None:
    """Fill in each setting that a run lacks though another of its agent has it, as after a release that added it.

    The shipped agents' classes, and with them TensorFlow, are imported only if a setting is lacking.
    """
    by_algorithm = defaultdict(list)
    for sections in runs:
        by_algorithm[sections["agent"]["algorithm"]].append(sections["agent"])
    for algorithm, agents in by_algorithm.items():
        names = dict.fromkeys(name for agent in agents for name in agent)
        if all(len(agent) == len(names) for agent in agents):
            continue
        defaults = _agent_defaults(algorithm)
        for agent in agents:
            agent.update({name: defaults.get(name) for name in names if name not in agent})


def run_settings(sections: Sections, neutral_in_agent: Sequence[str], is_evaluated: bool) -> Settings:
    """A run's settings that affect learning. `train.eval_env` counts too if the scores are evaluations'."""
    neutral = {"env": neutral_settings(EnvSettings), "train": neutral_settings(TrainSettings)}
    neutral["agent"] = [name for name in neutral_in_agent if name != "algorithm"]
    if is_evaluated:
        neutral["train"].remove("eval_env")
    settings: Settings = {}
    for section, values in sections.items():
        settings |= _flattened({name: value for name, value in values.items() if name not in neutral[section]}, section)
    return settings


def model_settings(args: Mapping[str, Any]) -> Settings:
    """Those of a plain Model's `args` that may affect learning."""
    plain = map_leaves(lambda value: _ADDRESS.sub("", value) if isinstance(value, str) else value, dict(args))
    return {key: value for key, value in _flattened(plain).items() if not _NEUTRAL_ARG.fullmatch(key)}


def identity(value: object) -> str:
    """A text that is the same for equal settings, such as 1 and 1.0, or NaN and NaN."""
    if isinstance(value, dict):
        return json.dumps(sorted((str(key), identity(item)) for key, item in value.items()))
    if isinstance(value, list):
        return json.dumps([identity(item) for item in value])
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    return repr(value)


def differing(groups: Sequence[Settings]) -> list[Settings]:
    """For each group, the settings in which it differs from those that it can be compared with.

    Two agents differ in nearly everything, and so do the configs for two environments. So an agent's settings are
    compared among the groups of that agent, and all settings among the groups of one environment.
    """
    values = defaultdict(set)
    keys = dict.fromkeys(key for settings in groups for key in settings)
    for settings in groups:
        for key in keys:
            values[key, _peers(settings, key)].add(identity(settings[key]) if key in settings else None)
    return [
        {key: value for key, value in settings.items() if len(values[key, _peers(settings, key)]) > 1}
        for settings in groups
    ]


def _peers(settings: Settings, key: str) -> str:
    """A text that is the same for the groups among which `key` is compared."""
    if key in (ENVIRONMENT, ALGORITHM):
        return ""
    if key.startswith("agent."):
        return identity([settings.get(ENVIRONMENT), settings.get(ALGORITHM)])
    return identity(settings.get(ENVIRONMENT))


def _flattened(data: object, key: str = "") -> Settings:
    """Each argument under a dotted key of its own, so that only those that differ are shown."""
    if isinstance(data, list) and any(isinstance(item, dict) for item in data):
        data = dict(enumerate(data))
    if not isinstance(data, dict):
        return {key: data}
    flat: Settings = {}
    for name, value in data.items():
        flat |= _flattened(value, joined(key, name))
    return flat


def _recorded_value(value: object) -> object:
    """The number or choice that a `${NAME}` gave the run. Text may be secret, so a run records none."""
    if not isinstance(value, Expanded) or not value.variables or None in value.variables.values():
        return value
    try:
        return parse_yaml(str(value), value.written)
    except ValueError:
        return str(value)


def _stored_defaults(cls: type) -> dict[str, Any]:
    """The value that each setting has in a stored config that lacks it."""
    defaults = {name: default_of(cls, name) for name in setting_names(cls)} | former_values(cls)
    known = {name: value for name, value in defaults.items() if value is not dataclasses.MISSING}
    return json.loads(json.dumps(known))


def _agent_defaults(algorithm: str) -> dict[str, Any]:
    """An agent's defaults. A user's agent isn't imported, so it gets those on which all shipped agents agree."""
    import_tensorflow()
    references = [AGENTS[algorithm]] if algorithm in AGENTS else AGENTS.values()
    candidates = defaultdict(list)
    for reference in references:
        for name, value in _stored_defaults(user_code.load(reference, ALGORITHM).Settings).items():
            candidates[name].append(value)
    return {name: values[0] for name, values in candidates.items() if values.count(values[0]) == len(values)}

"""`train --resume`: taking the user's own config for a run that has started.

The run's stored config is only compared with it. None of the code that it names is called, so this needs no trust.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from basic_model.configuration import variables
from basic_model.configuration.config import Config, Origin, dotted
from basic_model.configuration.yaml_writer import plain_data
from basic_model.training import changes, run_folder
from basic_model.training.config import RunConfig
from basic_model.training.run_record import RunRecord

# A run fills these in itself where a config has null.
_FILLED_IN = ("env.action_mask", "train.schedule_steps")
# These may name code or its arguments, or say where results go, so they never come from the run's folder.
_NEVER_FROM_THE_RUN = (
    "env.kwargs",
    "env.wrappers",
    "env.opponents",
    "agent.network",
    "train.eval_env",
    "train.callbacks",
    "train.trackers",
    "train.time_limit",
)


def given_settings(written: Config) -> list[str]:
    """The dotted keys of the settings that a config sets."""
    return sorted(key for key, value in dotted(written.data).items() if value is not None or key not in _FILLED_IN)


def stored_and_wanted(own: RunConfig, folder: Path) -> tuple[RunConfig, RunConfig]:
    """The config of the run in `folder`, and the user's `own` with each difference from that as an override."""
    written = run_folder.stored_config(folder)
    changes.refuse_other_agent(written, own.written)
    stored = RunConfig.checked(written, is_stored=True, agent_class=own.agent_class)

    data = {section: dict(values) for section, values in own.written.data.items()}
    for key, value in _kept_from_the_run(stored, own, RunRecord.read(folder)).items():
        section, name = key.split(".")
        data[section][name] = value
    wanted = RunConfig.checked(replace(own.written, data=data), agent_class=own.agent_class)

    before = changes.comparable(stored)
    changed = [key for key, value in changes.comparable(wanted).items() if not changes.is_same(before[key], value)]
    return stored, replace(wanted, written=_with_overridden(wanted.written, changed))


def has_moved(old: object, new: object) -> bool:
    """Whether the run or weights that a setting named are gone from one folder, and are now looked for in another."""
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    return Path(old).name == Path(new).name and not (Path(old).exists() or Path(f"{old}.index").exists())


def _kept_from_the_run(stored: RunConfig, own: RunConfig, record: RunRecord) -> dict[str, Any]:
    """The stored values of the settings that the user has set neither now nor before.

    They are what the run has found out, and the defaults that it was begun with. A setting that the user has taken
    out of the config goes back to its default, which is a change like any other.
    """
    not_kept = {*given_settings(own.written), *record.given_settings, *_NEVER_FROM_THE_RUN}
    as_stored = dotted(stored.written.data)
    kept = {}
    for key, value in dotted(stored.sections).items():
        if key not in not_kept and not any(variables.references_in(as_stored.get(key))):
            kept[key] = as_stored.get(key, plain_data(value))
    if has_moved(stored.train.init_from, own.train.init_from):
        kept["train.init_from"] = stored.train.init_from
    return kept


def _with_overridden(written: Config, settings: list[str]) -> Config:
    """The same config, in which just these settings count as overrides."""
    origins = dict.fromkeys(settings, Origin("", layer=0)) | written.origins
    for key, origin in origins.items():
        setting = ".".join(key.split(".")[:2])
        origins[key] = origin._replace(is_override=setting in settings)
    return replace(written, origins=origins)

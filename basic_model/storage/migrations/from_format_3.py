"""From format 3 to 4. One flag stood for all the rules of release 0.1, and each becomes a stored fact of its own."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from basic_model.storage import state_codec
from basic_model.storage.migrations import agents, blueprints, configs, environments
from basic_model.storage.migrations.from_format_1 import RELEASE_0_1
from basic_model.storage.migrations.from_format_2 import local_collectors

# Resuming compares these with the checkpoint that it goes on from.
_OF_ONE_CHECKPOINT = ("train.steps", "train.schedule_steps", "train.eval_env")


def migrate(state: dict[str, Any]) -> None:
    has_0_1_weights = bool(state.get("framework_variables", {}).pop(RELEASE_0_1, False))
    run = state.get("run", {})
    settings = run.get("settings") or {}
    # A new run could start from such weights without being built by those rules.
    is_0_1_run = settings.get("train.compatibility", has_0_1_weights) not in (None, False)
    state["blueprint"] = blueprints.unrecorded(has_0_1_weights, is_0_1_run, settings, run.get("spaces"))
    if "model" in state:
        agents.migrate(state["model"], settings)
    if run:
        run["settings"] = configs.dotted_settings(settings)
        run["ranks_by_raw_rewards"] = not is_0_1_run
        _migrate_run(run)


def _migrate_run(run: dict[str, Any]) -> None:
    run["metrics"] = run.pop("tally")
    run["evaluator"] = {"count": 0, "environments": None}
    run["wrapper_state"] = environments.wrapper_state_from(run.pop("environment_statistics"))
    callbacks = run["callbacks"]
    callbacks["states"] = {name: state or {} for name, state in callbacks["states"].items()}
    callbacks["steering"] = []
    for collector in local_collectors(run):
        if "fingerprint" in collector:
            collector["fingerprint"] = {"actions_and_rewards": collector["fingerprint"]}
        elif "position" in collector["environments"]:
            _migrate_compiled_collector(collector)
        environments.migrate_collector(collector)


def _migrate_compiled_collector(collector: dict[str, Any]) -> None:
    """A compiled collector stores no unfinished rollout, so its next rollout begins after any stored steps."""
    starts = np.array(collector.pop("first_starts"), bool)
    if steps := collector.pop("steps_taken"):
        starts = np.logical_or(steps[-1]["terminated"], steps[-1]["truncated"])
    collector["episodes"] = {
        "returns": np.array(collector["episodes"]["returns"], float),
        "starts": starts,
        "policy_state": collector.pop("policy_state"),
    }


def adopt_newest_settings(state: dict[str, Any], prefix: Path) -> None:
    """Give an older checkpoint the settings that its run last trained with.

    Release 0.2 went on training after an edit of `config.yaml`, so only the newest checkpoint agrees with the file.
    """
    settings = state.get("run", {}).get("settings")
    if not settings:
        return
    newest = _newest_settings(prefix)
    for key in (settings.keys() & newest.keys()).difference(_OF_ONE_CHECKPOINT):
        settings[key] = newest[key]


def _newest_settings(prefix: Path) -> dict[str, Any]:
    """The settings of the newest readable checkpoint after this one. They are empty if there is none."""
    name, _, number = prefix.name.rpartition("-")
    later = {}
    for path in prefix.parent.glob("*.state.json"):
        other_name, _, other_number = path.name.removesuffix(".state.json").rpartition("-")
        if other_name == name and number.isdigit() and other_number.isdigit() and int(other_number) > int(number):
            later[int(other_number)] = path
    for _, path in sorted(later.items(), reverse=True):
        try:
            run = dict(json.loads(path.read_bytes())["dict"])["run"]
            return state_codec.decode(dict(run["dict"])["settings"], lambda _: None)
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return {}
